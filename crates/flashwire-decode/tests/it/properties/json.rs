use flashwire_decode::partial_json::{Error, Growth, Kind, Parser, Value};
use serde_json::value::RawValue;

use super::chunkings;

/// At any chunking the verdict and the value are serde_json's, and the preview only grows, by
/// exactly the changes that are reported.
pub fn matches_serde_json(json: &[u8]) {
    let whole = parse(&[json]);
    for chunks in chunkings(json) {
        let result = parse(&chunks);
        assert_eq!(result.as_ref().ok(), whole.as_ref().ok());
    }
    // `RawValue` checks the grammar alone, where `Value` also refuses huge numbers and lone halves.
    let is_json = str::from_utf8(json).is_ok() && serde_json::from_slice::<&RawValue>(json).is_ok();
    match whole {
        Ok(text) => {
            assert!(is_json);
            if let Ok(wanted) = serde_json::from_slice::<serde_json::Value>(json) {
                assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), wanted);
            }
        }
        Err(error) if error.is_limit() => {
            assert!(serde_json::from_slice::<serde_json::Value>(json).is_err());
        }
        Err(_) => assert!(!is_json),
    }
}

/// A string of any bytes gives valid text, and serde_json's if that takes it.
pub fn unescapes_as_serde_json(inside: &[u8]) {
    let json = [b"\"", inside, b"\""].concat();
    let wanted = serde_json::from_slice::<String>(&json);
    for chunks in chunkings(&json) {
        let mut parser = Parser::new();
        let pushed = chunks.iter().try_for_each(|chunk| parser.push(chunk));
        let text = parser.preview().and_then(Value::as_str).unwrap().to_owned();
        assert!(str::from_utf8(text.as_bytes()).is_ok());
        match (&wanted, pushed.and(parser.finish())) {
            (Ok(wanted), result) => assert_eq!((&text, result.is_ok()), (wanted, true)),
            (Err(_), Ok(_)) => assert!(text.contains('\u{fffd}')),
            (Err(_), Err(_)) => {}
        }
    }

    let line: Vec<u8> = inside.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
    let mut frames = flashwire_decode::sse::Parser::new();
    frames.push([b"data: ", &line[..], b"\n\n"].concat().into());
    assert_eq!(frames.advance(), Ok(true));
    assert_eq!(
        frames.frame().data().unwrap().as_bytes(),
        String::from_utf8_lossy(&line).as_bytes()
    );
}

fn parse(chunks: &[&[u8]]) -> Result<String, Error> {
    let mut parser = Parser::new();
    let mut applied: Vec<Leaf> = Vec::new();
    for (number, chunk) in chunks.iter().enumerate() {
        let pushed = parser.push(chunk);
        for change in parser.changes() {
            let path = change.path.to_string();
            assert!(change.path == path.as_str());
            let (kind, text) = match change.growth {
                Growth::Object => (Kind::Object, String::new()),
                Growth::Array => (Kind::Array, String::new()),
                Growth::Text(text) => (Kind::String, text.to_owned()),
                Growth::Number(number) => (Kind::Number, number.to_owned()),
                Growth::Bool(bool) => (Kind::Bool, bool.to_string()),
                Growth::Null => (Kind::Null, "null".to_owned()),
            };
            if change.begins {
                applied.push(Leaf { path, kind, text });
            } else {
                let last = applied.last_mut().unwrap();
                assert_eq!((&last.path, last.kind, kind), (&path, Kind::String, Kind::String));
                last.text.push_str(&text);
            }
        }
        // Walking the whole preview after every byte of a long input would be too slow.
        if number < 64 || number + 1 == chunks.len() || pushed.is_err() {
            let mut shown = Vec::new();
            parser.preview().into_iter().for_each(|root| walk(root, &mut shown));
            assert_eq!(shown, applied);
        }
        pushed?;
    }
    parser.finish().map(|document| document.to_string())
}

/// One value of a preview, without its children.
#[derive(Debug, PartialEq)]
struct Leaf {
    path: String,
    kind: Kind,
    text: String,
}

fn walk(value: Value<'_>, leaves: &mut Vec<Leaf>) {
    let text = match value.kind() {
        Kind::Array | Kind::Object => String::new(),
        _ => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
    };
    leaves.push(Leaf { path: value.path().to_string(), kind: value.kind(), text });
    value.children().for_each(|child| walk(child, leaves));
}
