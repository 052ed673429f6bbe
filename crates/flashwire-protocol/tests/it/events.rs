use std::borrow::Cow;

use flashwire_protocol::internal::read_event;
use flashwire_protocol::{Delta, ErrorKind, Event, Message, Usage};

use crate::value;

#[test]
fn every_event_keeps_its_unknown_members() {
    for text in [
        r#"{"type":"message_start","message":{"id":"m","content":null,"stop_reason":null},"x":1}"#,
        r#"{"type":"content_block_start","index":9007199254740993,"content_block":{"type":"tool_use","id":"c","name":"t"}}"#,
        r#"{"delta":{"thinking":"a","estimated_tokens":2,"type":"thinking_delta"},"replayed":true,"index":0,"type":"content_block_delta"}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"citations_delta","citation":{"type":"x","title":null}}}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"compaction_delta","content":"a"}}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"future_delta","text":7}}"#,
        r#"{"type":"content_block_stop","index":0,"incomplete":true}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"x","container":{}},"usage":{"cost":0.5},"error":null}"#,
        r#"{"type":"content_block_stop"}"#,
        r#"{"type":"message_stop","x":[]}"#,
        r#"{"type":"future_event","index":"a"}"#,
        r#"{"type":"error","error":{"type":"overloaded_error","message":"busy"},"request_id":"r"}"#,
        r#"{"choices":[]}"#,
    ] {
        assert_eq!(value(&Event::from_json(text).unwrap().to_json()), value(text));
    }
}

#[test]
fn a_failure_is_an_error_event_whatever_its_type_says() {
    let base = r#""base_resp":{"status_code":1008,"status_msg":"no credit"}"#;
    for text in [
        format!("{{{base}}}"),
        format!(r#"{{"type":"ping",{base}}}"#),
        format!(r#"{{"type":"message_start","message":{{{base}}}}}"#),
        format!(r#"{{"type":"message_delta","delta":{{{base}}}}}"#),
        format!(r#"{{"type":"content_block_delta",{base}}}"#),
        r#"{"type":"message_stop","error":{"message":"no credit (1008)"}}"#.to_owned(),
    ] {
        let event = Event::from_json(&text).unwrap();
        assert!(
            matches!(&event, Event::Error(error) if error.kind() == ErrorKind::Quota),
            "{event:?}"
        );
    }
    let fine = r#"{"type":"ping","error":null,"base_resp":{"status_code":0}}"#;
    assert_eq!(Event::from_json(fine).unwrap().kind(), "ping");
}

#[test]
fn a_frames_name_only_stands_in_for_a_missing_type() {
    let kind = |name: &str, data: &str| {
        let mut event = None;
        read_event(name.as_bytes(), data.as_bytes(), 0, 0, &mut event).unwrap();
        event.unwrap().kind().to_owned()
    };
    assert_eq!(kind("message_stop", "{}"), "message_stop");
    assert_eq!(kind("error", r#"{"type":"ping"}"#), "ping");
    assert_eq!(kind("error", r#"{"message":"busy"}"#), "error");
}

#[test]
fn text_that_comes_in_a_start_is_not_missed() {
    let blocks = r#"[{"type":"thinking","thinking":"t"},{"type":"text","text":"a"},{"type":"text","text":"b"}]"#;
    let data = format!(r#"{{"type":"message_start","message":{{"content":{blocks}}}}}"#);
    let mut event = Event::from_json(&data).unwrap();
    assert_eq!((event.text(), event.thinking()), (Some("ab"), Some("t")));

    let Event::MessageStart(start) = &mut event else { panic!() };
    std::sync::Arc::make_mut(start).message.content[0] = "c".into();
    assert_eq!((event.text(), event.thinking()), (Some("cab"), None));
}

#[test]
fn delta_text_borrows_and_must_be_whole() {
    let data =
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"é"}}"#;
    let Event::BlockDelta(event) = Event::from_json(data).unwrap() else { panic!() };
    assert!(matches!(event.delta, Delta::Text(piece) if matches!(piece.text, Cow::Borrowed("é"))));
    assert!(Event::from_json(&data.replace('é', r"\ud83e")).is_err());
}

#[test]
fn an_unknown_type_cannot_break_out_of_its_frame() {
    let frame = Event::from_json(r#"{"type":"a\ndata: {}"}"#).unwrap().to_frame();
    assert_eq!(frame, "data: {\"type\":\"a\\ndata: {}\"}\n\n");
    let ping = Event::from_json(r#"{"type": "ping"}"#).unwrap().to_frame();
    assert_eq!(ping, "event: ping\ndata: {\"type\":\"ping\"}\n\n");
}

#[test]
fn a_message_delta_is_laid_over_the_message() {
    let overlaid = |delta: &str| {
        let mut message =
            Message::from_json(r#"{"model":"a","content":[{"type":"x"}],"stop_reason":"r","k":1}"#)
                .unwrap();
        let Event::MessageDelta(delta) = Event::from_json(delta).unwrap() else { panic!() };
        message.overlay(&delta).map(|()| message.to_json()).map_err(|error| error.to_string())
    };
    assert_eq!(
        overlaid(r#"{"type":"message_delta","model":"b","delta":{"stop_reason":null,"k":null,"content":[],"l":2}}"#).unwrap(),
        r#"{"model":"b","content":[{"type":"x"}],"stop_reason":"r","k":1,"l":2}"#
    );
    assert!(overlaid(r#"{"type":"message_delta","role":7}"#).unwrap_err().starts_with("`role`"));
}

#[test]
fn usage_is_overlaid_within_a_reply_and_added_across_replies() {
    let usage = |text| Usage::from_json(text).unwrap();
    let first = usage(r#"{"input_tokens":5,"output_tokens":9,"cost":1}"#);
    let second = usage(
        r#"{"input_tokens":null,"output_tokens":2,"output_tokens_details":{"thinking_tokens":1},"cost":null}"#,
    );
    let (mut overlaid, mut added) = (first.clone(), first);
    overlaid.overlay(&second);
    added += &second;
    assert_eq!((overlaid.total_tokens(), overlaid.thinking_tokens()), (7, Some(1)));
    assert_eq!(overlaid.extra.get("cost").unwrap().as_str(), "1");
    assert_eq!(added.total_tokens(), 16);
}

#[test]
fn totals_count_every_pass_once() {
    let passes = r#"[{"type":"compaction","input_tokens":170,"output_tokens":"30"},7,
        {"type":"message","input_tokens":21,"cache_read_input_tokens":4,"output_tokens":9}]"#;
    for (passes, prompt, output) in
        [(passes, 195, 39), ("[]", 21, 9), ("[{}]", 21, 9), ("null", 21, 9)]
    {
        let text = format!(r#"{{"input_tokens":21,"output_tokens":9,"iterations":{passes}}}"#);
        let usage = Usage::from_json(&text).unwrap();
        assert_eq!((usage.prompt_tokens(), usage.totals().output_tokens), (prompt, Some(output)));
        let mut sum = usage.clone();
        sum += &usage;
        assert_eq!(
            (sum.total_tokens(), sum.output_tokens),
            (2 * (prompt + output), Some(2 * output))
        );
    }
}

#[test]
fn usage_that_is_not_final_says_so_everywhere() {
    let mut cut = Usage::new(0, 0);
    cut.set_final(false);
    let (mut before, mut after) = (cut.clone(), Usage::new(5, 7));
    before += &Usage::new(5, 7);
    after += &cut;
    for usage in [Usage::from_json(&cut.to_json()).unwrap(), cut.totals(), before, after] {
        assert!(!usage.is_final() && format!("{usage:?}").contains("is_final: Some(false)"));
    }
    cut.set_final(true);
    assert_eq!(cut.to_json(), r#"{"input_tokens":0,"output_tokens":0}"#);
}
