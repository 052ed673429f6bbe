//! The JSON core, through its public API.

mod properties;

use std::{env, fs, path::Path};

use flashwire_json::{MAX_DEPTH, Reader, to_str};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use crate::properties::{agrees_with_serde_json, reads_as_serde_json};

#[test]
fn faults_are_named_with_their_place() {
    let cases: &[(&[u8], &str)] = &[
        (b"[1 2]", "expected `,` or `]` at byte 3"),
        (br#"{"a":1]"#, "expected `,` or `}` at byte 6"),
        (br#"{"a":1,}"#, "expected a key at byte 7"),
        (br#"{"a" 1}"#, "expected `:` at byte 5"),
        (b"[1,]", "expected a value at byte 3"),
        (b"[01]", "expected `,` or `]` at byte 2"),
        (b"[1.]", "expected a digit at byte 3"),
        (b"[nul]", "expected `true`, `false` or `null` at byte 4"),
        (b"{} {}", "expected nothing after the value at byte 3"),
        (b"\"a\nb\"", "a raw control character in a string at byte 2"),
        (br#""a\d""#, "an invalid escape in a string at byte 2"),
        (br#""\u12g4""#, "an invalid escape in a string at byte 1"),
        (b"\"a\xff\"", "invalid UTF-8 in a string at byte 2"),
        (b"[\"\xe4\xb8", "the JSON ends too soon at byte 4"),
        (b"[1e", "the JSON ends too soon at byte 3"),
        (b"", "the JSON ends too soon at byte 0"),
    ];
    for &(json, message) in cases {
        let mut reader = Reader::new(json);
        assert_eq!(reader.skip().and_then(|_| reader.end()).unwrap_err().to_string(), message);
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Reader::new(&nested(MAX_DEPTH)).compact(MAX_DEPTH).is_ok());
    assert!(Reader::new(&nested(MAX_DEPTH + 1)).compact(MAX_DEPTH).unwrap_err().is_limit());
    assert!(Reader::new(&nested(2 * MAX_DEPTH)).skip().is_ok());
    assert!(Reader::new(&nested(1_000_000)).skip().unwrap_err().is_limit());
}

#[test]
fn each_oddity_is_read_alike_at_each_place_in_a_window() {
    let invalid: [&[u8]; 6] = [b"\xe4\xb8", b"\x80", b"\x1f", br"\x", br"\u12", b"\\\n"];
    for oddity in STRING_TOKENS.iter().map(|token| token.as_bytes()).chain(invalid) {
        for (lead, before, after) in (0..200).flat_map(|at| [("", at, 0), (r"\n", at, 150)]) {
            let (before, after) = ("a".repeat(before), "b".repeat(after));
            agrees_with_serde_json(
                &[lead.as_bytes(), before.as_bytes(), oddity, after.as_bytes()].concat(),
            );
        }
    }
}

#[test]
fn utf8_is_judged_as_the_standard_library_does() {
    const EDGES: &[u8] =
        b"\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff";
    let is_string = |json: &&str| !json.contains('\0');
    for code in 0..EDGES.len().pow(4) {
        let four = [0, 1, 2, 3].map(|place| EDGES[code / EDGES.len().pow(place) % EDGES.len()]);
        // At the start, across the edges of the windows, and at the end.
        let at = [0, 1, 62, 63, 64, 65, 66, 72, 128, 135, 136][code % 11];
        let mut bytes = [b'a'; 140];
        bytes[at..at + 4].copy_from_slice(&four);
        assert_eq!(to_str(&bytes), str::from_utf8(&bytes).ok(), "{four:x?} at {at}");

        // A short string, at each end of a longer document and in its middle.
        let string = [&b"\""[..], &b"abc"[..code % 4], &four, b"\""].concat();
        let (mut json, at) = ([b' '; 140], [0, 2, 60, 100, 140 - string.len()][code % 5]);
        json[at..at + string.len()].copy_from_slice(&string);
        assert_eq!(Reader::new(&json).skip().ok(), str::from_utf8(&string).ok().filter(is_string));
    }
}

#[test]
fn every_character_is_read_from_its_escape() {
    let text: String = ('\0'..='\u{10fff}').collect();
    let escapes: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    assert!(Reader::new(&format!("\"{escapes}\"")).string().is_ok_and(|read| read == text));
}

/// JSONTestSuite's parsing cases, if `FLASHWIRE_CORPUS` names a folder with them in `json-suite/`.
#[test]
fn json_test_suite() {
    let Some(corpus) = env::var_os("FLASHWIRE_CORPUS") else {
        return eprintln!("skipped: FLASHWIRE_CORPUS is not set");
    };
    let mut judged = 0;
    for entry in fs::read_dir(Path::new(&corpus).join("json-suite")).unwrap() {
        let path = entry.unwrap().path();
        let is_json = reads_as_serde_json(&fs::read(&path).unwrap());
        if let [verdict @ (b'y' | b'n'), b'_', ..] = path.file_name().unwrap().as_encoded_bytes() {
            assert_eq!(is_json, *verdict == b'y', "{}", path.display());
            judged += 1;
        }
    }
    assert_ne!(judged, 0);
}

fn inside_of_string(most_tokens: usize) -> impl Strategy<Value = String> {
    vec(select(STRING_TOKENS), 0..most_tokens).prop_map(|tokens| tokens.concat())
}

fn json_text() -> impl Strategy<Value = String> {
    let string = || inside_of_string(9).prop_map(|inside| format!("\"{inside}\""));
    let scalars = ["null", "true", "false", "0", "17", "-1.5e+3", "18446744073709551616"];
    let scalars = select(scalars.map(String::from).to_vec());
    prop_oneof![scalars, string()].prop_recursive(4, 24, 4, move |value| {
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
    fn documents_agree_with_serde_json(json in json_text(), at: usize, byte in select(&b"\",:]}0e-\\ x\xff"[..])) {
        let mut json = json.into_bytes();
        prop_assert!(reads_as_serde_json(&json));
        let at = at % json.len();
        json[at] = byte;
        agrees_with_serde_json(&json);
    }

    #[test]
    fn long_strings_agree_with_serde_json(inside in inside_of_string(200)) {
        agrees_with_serde_json(inside.as_bytes());
    }

    #[test]
    fn any_text_is_written_as_serde_json_writes_it(text in "[a-c\"\\\\\u{0}-\u{20}\u{7f}é🦀]{0,300}") {
        agrees_with_serde_json(text.as_bytes());
    }
}

const STRING_TOKENS: &[&str] = &[
    "a",
    " ",
    "é",
    "世",
    "🦀",
    "fifteen bytes .",
    r"\n",
    r"\r",
    r"\/",
    r#"\""#,
    r"\\",
    r#"\\\\\""#,
    r"\u4e16",
    r"\u0436",
    r"\u0000",
    r"\ud83e\udd80",
    r"\ud83e",
    r"\uDD80",
];

#[test]
fn an_unescaper_can_be_run_after_a_fault() {
    let (mut unescaper, mut out) = (flashwire_json::Unescaper::default(), String::new());
    let verdicts = [&b"\\u123"[..], b"x", b"y"].map(|it| unescaper.run(it, 0, &mut out).is_ok());
    assert_eq!((verdicts, &*out), ([true, false, true], "y"));
}
