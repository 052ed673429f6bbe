use flashwire_protocol::{Event, Message, Place};

fn hide(text: &str, _: Place) -> Option<String> {
    text.contains("k/1").then(|| text.replace("k/1", "\"*"))
}

/// Each `@` is a secret that must go, and each `$` one in the model's content, which must stay.
const MESSAGE: &str = r#"{"id":"@","type":"@","role":"@","model":"@","stop_reason":"@","stop_sequence":"@",
    "usage":{"@":1,"output_tokens_details":{"x":"@"}},"base_resp":{"status_msg":"@","x":"@"},"x":[{"@":"a @"}],
    "content":[{"type":"text","text":"$","citations":[{"cited_text":"$","url":"@"}],"x":"@"},
    {"type":"thinking","thinking":"$","signature":"$"},{"type":"tool_use","id":"@","name":"n","input":{"$":"$"}},
    {"type":"@","x":"@"}]}"#;

#[test]
fn every_string_but_the_content_is_scrubbed() {
    let events = [
        &format!(r#"{{"type":"message_start","message":{MESSAGE},"x":"@"}}"#),
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"$","x":"@"},"x":"@"}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"$","x":"@"}}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"$"},"x":"@"}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"@","x":"@"}}"#,
        r#"{"type":"content_block_stop","index":0,"x":"@"}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"@","x":"@"},"usage":{"x":"@"},"x":"@"}"#,
        r#"{"type":"ping","x":"@"}"#,
        r#"{"type":"@"}"#,
        r#"{"error":{"type":"@","code":"@","message":"no @"},"request_id":"@"}"#,
    ];
    let with = |text: &str, secret| text.replace('@', secret).replace('$', "k/1");
    for secret in ["k/1", r"k\/\u0031"] {
        let mut message = Message::from_json(&with(MESSAGE, secret)).unwrap();
        message.scrub(hide);
        assert_eq!(message, Message::from_json(&with(MESSAGE, r#"\"*"#)).unwrap());
        for text in events {
            let (given, wanted) = (with(text, secret), with(text, r#"\"*"#));
            let mut event = Event::from_json(&given).unwrap();
            event.scrub(hide);
            assert_eq!(event, Event::from_json(&wanted).unwrap());
        }
    }
}
