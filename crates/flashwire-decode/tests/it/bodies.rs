//! Frames, bodies and endings.

use flashwire_decode::{Anomaly, Decoder, Error, Limits};
use flashwire_protocol::{ErrorKind, Message};
use serde_json::{Value, json};

use crate::{properties::messages::decode, wire::*};

fn open() -> String {
    [start(), begin(0, text("")), say(0, "He"), say(0, "l"), say(0, "lo")].concat()
}

fn hello() -> String {
    [open(), end(0), reason("end_turn"), stop()].concat()
}

const JSON: &str = r#"{"type":"message","id":"m1","content":[{"type":"text","text":"Hello"}]}"#;

#[test]
fn every_spelling_of_a_reply_gives_its_text() {
    let whole = JSON.replacen('{', r#"{"stop_reason":"end_turn","#, 1);
    let cases = [
        hello(),
        hello().replace('\n', "\r\n"),
        hello().replace('\n', "\r"),
        hello().replace(": ", ":"),
        hello().replace("\n\n", "\n\n: hi\n\ndata:\n\ndata: [DONE]\n\n"),
        hello().replace("event: content_block_delta", "event: message_stop"),
        hello().replace("event:", "id: 1\nignored:"),
        hello().replace(",\"", ",\ndata: \""),
        hello().replace("}\n", "   }\n"),
        hello().trim_end().to_owned(),
        format!("\u{feff}{}", hello()),
        format!("{}{}{}", frame(json!({"type": "ping"})), start(), hello()),
        format!("{}data: {{\"ind\n\n<html>\n\n{}data: {{", hello(), say(0, "")),
        [open(), reason("end_turn")].concat(),
        open() + &frame(json!({"type": "message_delta", "stop_reason": "end_turn"})),
        [open(), reason("end_turn"), "data: [DONE]".into()].concat(),
        [open(), end(0), "event: message_stop\ndata: {}\n\n".into()].concat(),
        JSON.to_owned(),
        format!("{JSON}\n\ndata: [DONE]\n\n"),
        format!(": PROCESSING\n\n{whole}"),
        format!(
            "{}{}\n\ndata: [DONE]\n\n",
            frame(json!({"type": "ping"})),
            whole.replace(',', ",\n")
        ),
        format!("data: {whole}\n\n"),
        format!("event: message\ndata: {whole}\n\ndata: [DONE]\n\n"),
        hello().replace(r#""index":0"#, r#""index":"0""#),
        hello().replace(
            r#""id":"m1""#,
            r#""id":123,"model":{},"stop_sequence":false,"base_resp":"ok""#,
        ),
        hello().replace(r#""stop_reason""#, r#""stop_sequence":false,"stop_reason""#),
        format!("\u{feff}\r\n\n  {JSON}\n"),
    ];
    for body in cases {
        let got = check(&body);
        assert_eq!((got.failure, &got.anomalies[..]), (None, &[][..]), "{body}");
        assert_eq!(got.message["content"], json!([text("Hello")]), "{body}");
    }
}

#[test]
fn a_failure_keeps_what_came_before_it() {
    use ErrorKind::*;
    let not_utf8 = say(0, "@").bytes().map(|byte| if byte == b'@' { 0xff } else { byte }).collect();
    let cases: [(Vec<u8>, _); 16] = [
        (reason("").into(), Truncated),
        (vec![], Truncated),
        (end(0).into(), Truncated),
        ("data: [DONE]\n\n".into(), Truncated),
        (say(0, "more")[..60].into(), Truncated),
        ((reason("end_turn") + "event: err").into(), Truncated),
        (
            (reason("end_turn") + r#"data: {"type":"message_delta","usage":{"cost":1."#).into(),
            Truncated,
        ),
        (not_utf8, Malformed),
        (say_raw(0, r"\x").into(), Malformed),
        (say_raw(0, "\t").into(), Malformed),
        ("data: text\n\n".into(), Malformed),
        (delta(0, json!({"type": "text_delta", "text": 7})).trim_end().into(), Malformed),
        (start().into(), Malformed),
        (args(0, "{}").into(), Malformed),
        (overloaded().into(), Overloaded),
        ((stop() + "data: junk\n\n" + overloaded().trim_end()).into(), Overloaded),
    ];
    for (tail, kind) in cases {
        let got = check([open().as_bytes(), &tail].concat());
        let tail = String::from_utf8_lossy(&tail);
        assert_eq!(got.failure, Some(kind), "{tail}");
        assert_eq!(got.message["content"], json!([text("Hello")]), "{tail}");
    }
}

#[test]
fn a_body_without_a_message_names_its_fault() {
    use ErrorKind::*;
    let cases = [
        ("", Truncated, "before a message began"),
        (": waiting\n\n \n", Truncated, "before a message began"),
        ("eve", Truncated, "before a message began"),
        (&JSON[..40], Truncated, "middle of its JSON"),
        ("<html>\n\n<h1>Bad\u{1b} gateway</h1>", Malformed, r"<html> <h1>Bad\u{1b} gateway"),
        (&format!("<{} sk-0123456789", "x".repeat(190)), Malformed, "x…"),
        ("OK", Malformed, "OK"),
        (&format!(": PROCESSING\n\n{}", &JSON[..40]), Malformed, "neither"),
        (r#"{"type":"message","base_resp":"failed"}"#, Malformed, "`base_resp`"),
        ("[1]", Malformed, "[1]"),
        ("{}", Malformed, "not a message"),
        (r#"{"id":"c","choices":[]}"#, Malformed, "OpenAI"),
        ("data: {\"object\":\"chat.completion.chunk\"}\n\n", Malformed, "OpenAI"),
        (&begin(1, text("")), Malformed, "content_block_start came before message_start"),
        (r#"{"type":"message","content":7}"#, Malformed, "`content`"),
        (&say(0, "a"), Malformed, "content_block_delta came before message_start"),
        (&stop(), Malformed, "message_stop came before message_start"),
        (
            r#"{"type":"error","error":{"type":"overloaded_error","message":"busy"}}"#,
            Overloaded,
            "busy",
        ),
        (
            r#"{"type":"message","base_resp":{"status_code":1008,"status_msg":"broke"}}"#,
            Quota,
            "broke",
        ),
    ];
    for (body, kind, words) in cases {
        assert_eq!(check(body).message, Value::Null, "{body}");
        let error = decode(&[body.as_bytes()], Limits::default()).unwrap_err();
        assert_eq!(
            (error.kind(), error.api().is_some()),
            (kind, matches!(kind, Overloaded | Quota))
        );
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_reply_cut_at_any_byte_is_whole_or_truncated() {
    let middle = [say(0, "é🦀"), begin(1, call("a", json!({}))), args(1, r#"{"x":-1.5}"#), end(1)];
    let stream = reply(&middle);
    let whole = decode(&[stream.as_bytes()], Limits::default()).unwrap().message;
    for body in [stream, whole.to_json().replacen('{', r#"{"type":"message","#, 1)] {
        for len in 0..body.len() {
            match decode(&[&body.as_bytes()[..len]], Limits::default()) {
                Ok(decoded) => assert_eq!(decoded.message, whole),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Truncated, "{len}: {error}"),
            }
        }
    }
}

#[test]
fn surrogates_are_joined_or_replaced() {
    let (high, low) = (r"\ud83e", r"\udd80");
    let cases = [
        (vec![say_raw(0, high), say(0, ""), say_raw(0, low)], vec!["🦀"]),
        (vec![say_raw(0, high), say(1, "b"), say_raw(0, low)], vec!["🦀", "b"]),
        (vec![say_raw(0, high), say(0, "a")], vec!["\u{fffd}a"]),
        (vec![say(0, "a"), say_raw(0, low)], vec!["a\u{fffd}"]),
        (vec![say(0, "a"), say_raw(0, high), end(0)], vec!["a\u{fffd}"]),
        (vec![say_raw(0, high), begin(0, text("b"))], vec!["\u{fffd}", "b"]),
        (vec![say_raw(0, &high.repeat(2))], vec!["\u{fffd}\u{fffd}"]),
        (vec![begin(0, text("@")).replace('@', low)], vec!["\u{fffd}"]),
    ];
    for (middle, texts) in cases {
        let got = check(reply(&middle));
        assert_eq!(got.message["content"], texts.iter().copied().map(text).collect::<Value>());
        assert_eq!(got.anomalies.contains(&Anomaly::LoneSurrogate), texts[0].contains('\u{fffd}'));
    }
}

#[test]
fn a_call_with_no_input_is_incomplete_wherever_the_reply_may_have_been_cut() {
    let body =
        json!({"type": "message", "content": [call("a", json!({}))], "stop_reason": "max_tokens"});
    assert_eq!(check(body.to_string()).message["content"], json!([incomplete("a", "")]));

    for (why, block) in [
        (json!("length"), incomplete("a", r#"{"x":1}"#)),
        (json!(null), incomplete("a", r#"{"x":1}"#)),
        (json!("pause_turn"), call("a", json!({"x": 1}))),
    ] {
        let content = json!([call("b", json!({})), call("a", json!({"x": 1}))]);
        let body = json!({"type": "message", "content": content, "stop_reason": why});
        assert_eq!(check(body.to_string()).message["content"], json!([content[0], block]));
    }

    let late = check([start(), reason("end_turn"), begin(0, call("a", json!({})))].concat());
    assert_eq!(late.failure, Some(ErrorKind::Truncated));
    assert_eq!(late.message["content"], json!([incomplete("a", "")]));
}

#[test]
fn a_json_body_accumulates_to_exactly_itself() {
    let body = r#"{"id":"m","type":"message","role":"assistant","model":"x","content":[
        {"type":"thinking","thinking":"t","signature":"s"},{"type":"future","x":[1]},
        {"type":"text","text":"a","citations":[{"type":"c"}]},
        {"type":"tool_use","id":"c","name":"n","input":{"b":1.50,"a":123456789012345678901234567890}}],
        "stop_reason":"tool_use","usage":{"input_tokens":0,"cache_read_input_tokens":0,"cost":1},"x":1}"#;
    let decoded = decode(&[body.as_bytes()], Limits::default()).unwrap();
    assert_eq!(decoded.message.to_json(), Message::from_json(body).unwrap().to_json());
}

#[test]
fn finish_does_not_drop_events_in_silence() {
    let finish = |body: &str| {
        let mut decoder = Decoder::new();
        decoder.push_slice(body.as_bytes());
        while decoder.advance().unwrap() {}
        decoder.finish().map_err(|error| error.kind())
    };
    assert_eq!(finish(hello().trim_end()), Ok(()));
    assert_eq!(finish(JSON), Err(ErrorKind::Misuse));
    assert_eq!(finish(&open()), Err(ErrorKind::Truncated));
}

#[test]
fn an_event_keeps_its_own_json_and_unknown_members() {
    let plain = r#"{"index": 0, "type": "content_block_delta", "delta": {"type":"text_delta","text":"\u0041"} }"#;
    let extended = r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"\n","x":1},"y":2}"#;
    let mut decoder = Decoder::new();
    decoder.push(start().into());
    decoder.advance().unwrap();
    for (data, text) in
        [(plain, "A"), (plain, "A"), (plain, "A"), (extended, "\n"), (extended, "\n")]
    {
        decoder.push(format!("data: {data}\n\n").into());
        assert!(decoder.advance().unwrap());
        assert_eq!((&*decoder.json(), decoder.event().text()), (data, Some(text)));
    }
    assert_eq!(decoder.event().to_json(), extended);
}

#[test]
fn a_layout_serves_a_new_block_only_with_its_own_index() {
    let spellings = [
        r#"{"type":"content_block_delta","index":#,"delta":{"type":"text_delta","text":"@"}}"#,
        r#"{"type":"content_block_delta","delta":{"text":"@","type":"text_delta"},"index":# }"#,
        r#"{"type":"content_block_delta","index":#,"delta":{"type":"text_delta","text":"@"},"index":1}"#,
    ];
    for (spelling, wanted) in
        spellings.into_iter().zip([["aad", "bb", "cc"], ["aad", "bb", "cc"], ["aabbccd", "", ""]])
    {
        let piece = |index: &str, text| {
            format!("data: {}\n\n", spelling.replace('#', index).replace('@', text))
        };
        let block = |index: u64, piece_text| {
            begin(index, text("")) + &piece(&index.to_string(), piece_text).repeat(2)
        };
        let got = check(reply(&[block(1, "a"), block(2, "b"), block(10, "c"), piece("1", "d")]));
        assert_eq!(got.message["content"], json!(wanted.map(text)));
    }
}

#[test]
fn a_change_in_any_byte_of_a_learned_frame_is_noticed() {
    let spellings = [
        say(0, "a"),
        r#"data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"a"},"index":0  }"#.to_owned() + "\r\n\r\n",
    ];
    for frame in spellings {
        for at in 0..frame.len() {
            let mut changed = frame.clone();
            changed.replace_range(at..=at, "1");
            // `check` compares the result with the general parser's.
            check(reply(&[frame.repeat(2), changed, frame.clone()]));
        }
    }
}

#[test]
fn an_error_is_one_word() {
    assert_eq!(size_of::<Result<(), Error>>(), size_of::<usize>());
}
