//! The fuzz targets' properties, on seeded input.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::properties::{json, messages, script, sse};

/// Runs of `tokens`, with a stray byte now and then.
fn soup(tokens: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    let token = select(tokens).prop_map(|token| token.as_bytes().to_vec());
    vec(prop_oneof![30 => token, 1 => vec(any::<u8>(), 1)], 0..24).prop_map(|parts| parts.concat())
}

fn json_text() -> impl Strategy<Value = String> {
    let string = || vec(select(STRING_TOKENS), 0..5).prop_map(|s| format!("\"{}\"", s.concat()));
    let scalars = select(&["null", "true", "false", "0", "-1.5e+3", "12345678901234567890123"][..]);
    prop_oneof![scalars.prop_map(String::from), string()].prop_recursive(4, 24, 4, move |value| {
        let member = (string(), value.clone()).prop_map(|(key, value)| format!("{key} : {value}"));
        prop_oneof![
            vec(value, 0..4).prop_map(|items| format!("[{}]", items.join(","))),
            vec(member, 0..4).prop_map(|members| format!("{{ {}\n}}", members.join(", "))),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn sse_matches_the_standard(wire in soup(SSE_TOKENS)) {
        sse::matches_the_standard(&wire);
    }

    #[test]
    fn valid_json_matches_serde_json(json in json_text()) {
        json::matches_serde_json(json.as_bytes());
    }

    #[test]
    fn damaged_json_matches_serde_json(json in json_text(), at: usize, byte in select(&b"\",:]}0e-\\ x"[..])) {
        let mut json = json.into_bytes();
        let at = at % json.len();
        json::matches_serde_json(&json[..at]);
        json[at] = byte;
        json::matches_serde_json(&json);
    }

    #[test]
    fn strings_unescape_as_in_serde_json(inside in soup(STRING_TOKENS)) {
        json::unescapes_as_serde_json(&inside);
    }

    #[test]
    fn fast_path_matches_general(recipe in vec(any::<u8>(), 0..100)) {
        messages::fast_path_matches_general(&script::body(&recipe));
    }

    #[test]
    fn streams_accumulate_consistently(recipe in vec(any::<u8>(), 0..100)) {
        messages::accumulates_consistently(&script::body(&recipe));
    }
}

const SSE_TOKENS: &[&str] = &[
    "data", "data: ", "data:", "event: ", "id: ", "retry: ", ":", " ", "12", "é", "\0", "\u{feff}",
    "\n", "\n", "\n\n", "\r", "\r\n", "\r\n\r\n",
];

const STRING_TOKENS: &[&str] = &[
    "a",
    "~/",
    "é",
    "世",
    "🦀",
    "fifteen bytes .",
    r"\n",
    r#"\""#,
    r"\\",
    r"\u0041",
    r"\u0000",
    r"\ud83e\udd80",
    r"\ud83e",
    r"\uDD80",
];
