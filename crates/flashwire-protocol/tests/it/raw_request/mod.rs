mod property;

use bytes::Bytes;
use flashwire_protocol::RawRequest;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

#[test]
fn an_edit_changes_its_member_and_copies_no_other() {
    let body = Bytes::from(
        "{ \"a\":[1, \"\\\"model\\\":2\"] ,\n\"mod\\u0065l\" : \"m\\u0031\", \"stream\":true }\n",
    );
    let parsed = RawRequest::parse(body.clone()).unwrap();
    assert_eq!((parsed.model(), parsed.stream()), ("m1", true));

    type Edit = fn(&mut RawRequest);
    let cases: [(Edit, &str, &str); 4] = [
        (|it| it.set("model", "x\""), r#""m\u0031""#, r#""x\"""#),
        (|it| it.set("top_k", 5), "true }", r#"true ,"top_k":5}"#),
        (|it| _ = it.remove("STREAM"), r#", "stream":true "#, ""),
        (|it| it.set("Stream", false), r#" "stream":true "#, r#""Stream":false"#),
    ];
    for (edit, old, new) in cases {
        let mut request = parsed.clone();
        edit(&mut request);
        let pieces = request.pieces();
        assert_eq!(pieces.concat(), str::from_utf8(&body).unwrap().replace(old, new).as_bytes());
        assert_eq!(pieces[0].as_ptr(), body.as_ptr());
    }
}

#[test]
fn what_a_server_could_read_otherwise_is_refused() {
    let many: String = (0..RawRequest::MAX_MEMBERS).map(|n| format!("\"{n}\":0,")).collect();
    let (many, deep) = (format!("{{{many}\"\":0}}"), format!("{{\"a\":{}", "[".repeat(255)));
    let cases: [(&[u8], &str); 11] = [
        (br#"{"model":"a","mod\u0065l":"b"}"#, "`model`: the name comes twice"),
        (br#"{"model":"a","x":1,"MODEL":"b"}"#, "`MODEL`: the name must be in lower case"),
        ("{\"max_tokens\":1,\"max_to\u{212a}en\u{17f}\":9}".as_bytes(), "the name comes twice"),
        (br#"{"model":7}"#, "`model`: invalid type: number, expected a string"),
        (br#"{"stream":"true"}"#, "`stream`: invalid type: string"),
        (b"[]", "invalid type: array, expected an object"),
        (b"{} {}", "expected nothing after the value"),
        (br#"{"messages":[{"role""#, "`messages`: the JSON ends too soon"),
        (b"{\"system\":\n\"\xff\"}", "`system`: invalid UTF-8 in a string at line 2 column 2"),
        (many.as_bytes(), "more than 1024 top-level members"),
        (deep.as_bytes(), "levels deep"),
    ];
    for (body, wanted) in cases {
        let error = RawRequest::parse(body.to_vec()).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn members_and_edits_agree_with_serde_json(
        members in prop::collection::vec((select(NAMES), select(VALUES), select(&["", " ", "\r\n"][..])), 0..5),
        edits in prop::collection::vec(any::<u8>(), 0..5),
        cut: usize,
    ) {
        let members = members.iter().map(|(name, value, gap)| format!("{gap}\"{name}\"{gap}:{gap}{value}{gap}"));
        let body = format!(" {{{} }}\n", members.collect::<Vec<_>>().join(","));
        property::agrees_with_serde_json(body.as_bytes(), &edits);
        property::agrees_with_serde_json(&body.as_bytes()[..cut % body.len()], &edits);
    }
}

const NAMES: &[&str] = &["model", r"mod\u0065l", "stream", "a", "A", "b", "c", "d", "", "é", r"\n"];
const VALUES: &[&str] =
    &["null", "true", "1.50", r#""m""#, r#""\u00e9,}""#, r#"[{"model": 1}, 2]"#];
