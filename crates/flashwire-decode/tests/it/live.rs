//! Watching tool input.

use flashwire_decode::{MessageDecoder, ToolWatcher};
use serde_json::json;

use crate::wire::*;

#[test]
fn interleaved_calls_are_followed_apart() {
    let steps = [
        (start(), None),
        (begin(0, call("a", json!({}))), Some("a write None []")),
        (begin(1, call("b", json!({"n": 1}))), Some(r#"b write Some(Value({"n":1})) ["", "/n"]"#)),
        (args(0, "{\"s\":\"x\n"), Some(r#"a write Some(Value({"s":"x\n"})) ["", "/s"]"#)),
        (args(1, ""), None),
        (say(2, "text"), None),
        (args(1, "{\"m\":[1,2"), Some(r#"b write Some(Value({"m":[1]})) ["", "/m", "/m/0"]"#)),
        (args(0, "y\\d"), Some(r#"a write Some(Value({"s":"x\ny"})) ["/s"] broken"#)),
        (args(0, "z"), Some(r#"a write Some(Value({"s":"x\ny"})) [] broken"#)),
    ];
    let (mut decoder, mut watcher) = (MessageDecoder::new(), ToolWatcher::new());
    for (frame, wanted) in steps {
        decoder.push(frame.into());
        assert!(decoder.advance().unwrap());
        let seen = watcher.observe(&decoder.event()).map(|call| {
            let paths: Vec<_> = call.changes().map(|change| change.path.to_string()).collect();
            let broken = if call.error().is_some() { " broken" } else { "" };
            format!("{} {} {:?} {paths:?}{broken}", call.id(), call.name(), call.input())
        });
        assert_eq!(seen.as_deref(), wanted);
    }
}
