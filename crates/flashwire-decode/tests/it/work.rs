//! Whether a failed reply shows that the model worked.

use flashwire_decode::{Limits, MessageDecoder};
use flashwire_protocol::ErrorKind;
use serde_json::{Value, json};

use crate::{properties::messages::decode, wire::*};

#[test]
fn content_or_counted_output_is_work_wherever_it_stands() {
    let counted =
        |kind: &str, tokens| frame(json!({"type": kind, "usage": {"output_tokens": tokens}}));
    let failing = |mut body: Value| {
        body["error"] = json!({"message": "late"});
        body
    };
    let opening = start_with(json!({"usage": {"output_tokens": 4}}));
    let cases = [
        (String::new(), false),
        ("<html>{}</html>".to_owned(), false),
        (opening.clone() + &overloaded(), false),
        (opening.clone() + &counted("message_delta", 0) + &overloaded(), false),
        (
            frame(failing(
                json!({"type": "message_start", "message": {"usage": {"output_tokens": 4}}}),
            )),
            false,
        ),
        (failing(json!({"content": [], "usage": {"input_tokens": 9}})).to_string(), false),
        (json!({"detail": [{"input": {"content": [text("a")]}}]}).to_string(), false),
        (opening.clone() + &begin(0, text("")), true),
        (opening.clone() + &counted("message_delta", 9) + &overloaded(), true),
        (opening.clone() + &counted("message_stop", 9) + &overloaded(), true),
        (opening.clone() + &counted("error", 9), true),
        (opening.clone() + &say_raw(0, r"\x"), true),
        (opening + &say(0, "cut")[..40], true),
        (counted("message_delta", 9), true),
        (start() + &frame(json!({"type": "thinking_delta", "thinking": "a"})), true),
        (say(0, "a"), true),
        (
            frame(failing(json!({"type": "message_start", "message": {"content": [text("a")]}}))),
            true,
        ),
        (failing(json!({"content": [text("a")]})).to_string(), true),
        (failing(json!({"content": "a"})).to_string(), true),
        (failing(json!({"usage": {"output_tokens": "9"}})).to_string(), true),
        (r#"{"id":"m","content":[{"type":"te"#.to_owned(), true),
        (json!({"choices": [{"message": {"content": "a"}}]}).to_string(), true),
    ];
    for (body, wanted) in cases {
        let mut decoder = MessageDecoder::new();
        decoder.push_slice(body.as_bytes());
        while let Ok(true) = decoder.advance() {}
        assert_eq!(decoder.shows_work(), wanted, "{body}");
        assert_eq!(decoder.finish().unwrap_err().shows_work(), wanted, "{body}");
    }
}

#[test]
fn a_json_body_keeps_its_content_beside_a_failure() {
    let mut body = json!({"type": "message", "content": [text("a")], "stop_reason": "end_turn"});
    body["usage"] = json!({"output_tokens": 900});
    body["base_resp"] = json!({"status_code": 200, "status_msg": "success"});
    let fine = json!({"code": 0, "message": "success"});
    for nothing in [json!(null), json!(""), json!(false), json!({"type": "", "message": ""}), fine]
    {
        body["error"] = nothing;
        let streamed = start_with(body.clone()) + &stop();
        for checked in [check(body.to_string()), check(streamed)] {
            assert_eq!((checked.failure, checked.message.get("error")), (None, None));
        }
    }
    body["base_resp"] = json!({"status_code": 1013, "status_msg": "internal"});
    assert_eq!(check(body.to_string()).failure, Some(ErrorKind::Server));
    let error = decode(&[body.to_string().as_bytes()], Limits::default()).unwrap_err();
    let partial = error.partial().unwrap();
    assert_eq!((&*partial.text(), partial.usage.output_tokens), ("a", Some(900)));
}
