//! Partial JSON alone.

use std::{env, fs, path::Path};

use flashwire_decode::partial_json::{Growth, MAX_DEPTH, Parser, Segment, Value};

use crate::properties::json::matches_serde_json;

fn parsed(json: impl AsRef<[u8]>) -> Parser {
    let mut parser = Parser::new();
    let _ = parser.push(json);
    parser
}

#[test]
fn a_preview_holds_back_what_could_still_change() {
    let cases: &[(&[u8], &str)] = &[
        (b"{\"ke", "{}"),
        (b"{\"key\": ", "{}"),
        (b"{\"key\": \"", r#"{"key":""}"#),
        (b"[12", "[]"),
        (b"[12 ", "[12]"),
        (b"[tru", "[]"),
        (b"[true", "[true]"),
        (br#"[{"a":["x\"#, r#"[{"a":["x"]}]"#),
        (br#""x\u00e"#, r#""x""#),
        (br#""x\ud83e\udd"#, r#""x""#),
        (br#""x\ud83ey"#, "\"x\u{fffd}y\""),
        (b"\"x\xf0\x9f\xa6", r#""x""#),
    ];
    for &(json, shown) in cases {
        let parser = parsed(json);
        assert_eq!(parser.preview().unwrap().to_string(), shown);
        assert!(parser.finish().unwrap_err().is_incomplete());
    }
}

#[test]
fn faults_are_named_with_their_place() {
    let cases = [
        ("[1 2]", "expected `,` or `]` at byte 3"),
        (r#"{"a":1,}"#, "expected a key at byte 7"),
        ("[01]", "expected `,` or `]` at byte 2"),
        ("[1.]", "expected a digit at byte 3"),
        ("{} {}", "expected nothing after the value at byte 3"),
        ("\"a\nb\"", "a raw control character in a string at byte 2"),
        (r#""\d""#, "an invalid escape in a string at byte 1"),
        ("", "the JSON ends too soon at byte 0"),
    ];
    for (json, message) in cases {
        assert_eq!(parsed(json).finish().unwrap_err().to_string(), message);
    }
}

#[test]
fn nesting_is_limited() {
    assert!(parsed("[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH)).finish().is_ok());
    let error = parsed("[".repeat(1_000_000)).error().unwrap();
    assert_eq!((error.is_limit(), error.offset()), (true, MAX_DEPTH));
}

#[test]
fn values_are_found_by_key_and_pointer() {
    let parser = parsed(r#"{"k":0,"k":1.50,"a/b":[false,{"~":"x"#);
    let root = parser.preview().unwrap();
    assert_eq!(root.get("k").and_then(Value::as_number), Some("1.50"));
    assert_eq!(root.pointer("/a~1b/0").and_then(Value::as_bool), Some(false));
    assert!(["k", "/a~1b/01", "/a~1b/2", "/k/0"].iter().all(|bad| root.pointer(bad).is_none()));

    let change = parser.changes().last().unwrap();
    assert_eq!(
        (change.path.to_string().as_str(), change.growth),
        ("/a~1b/1/~0", Growth::Text("x"))
    );
    assert_eq!(change.path.segments(), [Segment::Key("a/b"), Segment::Index(1), Segment::Key("~")]);
    assert!(change.path != "/1/~0" && !change.path.value().is_complete());
}

#[test]
fn the_end_of_a_string_is_a_change() {
    let mut parser = parsed(r#"["a"#);
    for (fragment, wanted) in [("\\", None), ("n", Some("\n")), ("\"", Some("")), (",", None)] {
        parser.push(fragment).unwrap();
        assert_eq!(parser.changes().next().map(|change| change.growth), wanted.map(Growth::Text));
    }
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
        let json = fs::read(&path).unwrap();
        // This also checks that a byte at a time gives the same as the whole.
        matches_serde_json(&json);
        let must_parse = match path.file_name().unwrap().as_encoded_bytes() {
            [b'y', b'_', ..] => true,
            [b'n', b'_', ..] => false,
            _ => continue,
        };
        assert_eq!(parsed(json).finish().is_ok(), must_parse, "{}", path.display());
        judged += 1;
    }
    assert_ne!(judged, 0);
}
