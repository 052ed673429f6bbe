//! What a reply survives with a note at most, and the failures that hide in odd places.

use flashwire_decode::{Anomaly::*, Limits};
use flashwire_protocol::ErrorKind::*;
use serde_json::{Value, json};

use crate::{
    properties::messages::{decode, fast_path_matches_general},
    wire::*,
};

fn within_text(middle: &str) -> String {
    reply(&[begin(0, text("")), say(0, "H"), say(0, "el"), middle.to_owned(), say(0, "lo"), end(0)])
}

fn without_index(frames: String) -> String {
    // With serde_json's `preserve_order`, the index may come last.
    let forms = [r#""index":0,"#, r#""index":1,"#, r#","index":0"#, r#","index":1"#];
    forms.iter().fold(frames, |frames, index| frames.replace(index, ""))
}

#[test]
fn wrapping_never_loses_a_good_reply() {
    let counting =
        |usage: Value| within_text(&frame(json!({"type": "message_delta", "usage": usage})));
    let cases = [
        (within_text("data: null\n\n"), vec![]),
        (within_text("event: ping\ndata: 2027-01-04 10:00:00\n\n"), vec![]),
        (within_text("event: ping\ndata: 17\n\n"), vec![]),
        (within_text("event: heartbeat\ndata: 17\n\n"), vec![]),
        (within_text("event: Keep-Alive\ndata: ok\n\n"), vec![]),
        (within_text("data: : keep-alive\n\n"), vec![]),
        (within_text("data: []\n\n"), vec![]),
        (within_text("event: ping\ndata: {'type': 'ping'}\n\n"), vec![]),
        (within_text("{\"error\":null}\n\n"), vec![]),
        (within_text(&frame(json!({"type": "ping", "error": {"message": ""}}))), vec![]),
        (within_text("data: {\"choices\":[]}\n\n"), vec![]),
        (
            within_text("").replacen(
                &start(),
                &start_with(json!({"base_resp": {"status_code": "0"}})),
                1,
            ),
            vec![],
        ),
        (within_text("").replacen(&start(), "", 1), vec![MissingMessageStart]),
        (without_index(within_text("")), vec![MissingIndex]),
        (within_text("").replace(&end(0), &without_index(end(0))), vec![MissingIndex]),
        (counting(json!({"output_tokens": {}})), vec![OddCounter]),
        (counting(json!({"output_tokens_details": []})), vec![OddCounter]),
        (counting(json!("n/a")), vec![OddCounter]),
    ];
    for (body, anomalies) in cases {
        let got = check(&body);
        assert_eq!((got.failure, got.anomalies), (None, anomalies), "{body}");
        assert_eq!(got.message["content"], json!([text("Hello")]), "{body}");
    }
}

#[test]
fn a_counter_is_read_if_it_can_be_and_unknown_otherwise() {
    let cases = [("5", Some(5)), ("5.0", Some(5)), (r#""5""#, Some(5)), ("5e2", Some(500))];
    let unknown = ["-3", "5.5", "1e999", "true", r#""many""#, "[5]"].map(|given| (given, None));
    for (given, wanted) in cases.into_iter().chain(unknown) {
        let usage = format!(r#""usage":{{"output_tokens":{given}}}"#);
        let in_stop = format!("{}data: {{\"type\":\"message_stop\",{usage}}}\n\n", start());
        for body in [in_stop, format!(r#"{{"type":"message",{usage}}}"#)] {
            let got = check(&body);
            assert_eq!(got.message["usage"]["output_tokens"].as_u64(), wanted, "{body}");
            assert_eq!((got.failure, got.anomalies == [OddCounter]), (None, given != "5"));
        }
    }
}

#[test]
fn an_event_with_no_index_goes_only_where_it_can_be_meant() {
    let calls = [begin(0, call("a", json!({}))), args(0, r#"{"x":1}"#), end(0)];
    let texts = [begin(1, text("")), say(1, "b"), say(1, "c"), end(1)];
    let got = check(without_index(reply(&[calls.concat(), texts.concat()])));
    assert_eq!(got.message["content"], json!([call("a", json!({"x": 1})), text("bc")]));

    let two_open = [begin(0, text("")), begin(1, text("")), without_index(say(0, "a"))];
    assert_eq!(check(reply(&two_open)).failure, Some(Malformed));
}

#[test]
fn a_failure_is_found_in_any_form() {
    let bare = r#"{"error":{"type":"overloaded_error","message":"busy"}}"#;
    let cases = [
        (format!("{bare}\n\n"), Overloaded, "busy"),
        (format!("{bare}\n"), Overloaded, "busy"),
        (bare.replace(',', ",\n  ") + "\n", Overloaded, "busy"),
        ("event: error\n\n".into(), Server, "no reason"),
        ("event: error\ndata: null\n\n".into(), Server, "no reason"),
        ("event: error\ndata: upstream died\n\n".into(), Server, "upstream died"),
        ("event: error\ndata: \"no credit (1008)\"\n\n".into(), Quota, "no credit"),
        (say(0, "lost").replace("\n\n", "\n") + "event: ping\ndata: {}\n\n", Malformed, "lost"),
    ];
    for (middle, kind, words) in cases {
        let body = within_text(&middle);
        let got = check(&body);
        assert_eq!((got.failure, &got.message["content"]), (Some(kind), &json!([text("Hel")])));
        let error = decode(&[body.as_bytes()], Limits::default()).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn markup_at_the_start_of_a_text_is_noted_and_left_alone() {
    for (words, is_noted) in
        [("\n<think>a", true), ("]<]minimax[>[<tool_call>", true), ("a <think>", false)]
    {
        let got = check(reply(&[begin(0, text("")), say(0, &words[..3]), say(0, &words[3..])]));
        assert_eq!(got.message["content"], json!([text(words)]));
        assert_eq!(got.anomalies == [MarkupInText { block: 0 }], is_noted);
    }
}

#[test]
fn a_secret_is_never_cut_in_half() {
    let secret = "sk-AAAA+BBBB/CCCC=DDDD%3AEEEE";
    for padding in 0..210 {
        let words = format!("{} {secret} x", "x".repeat(padding));
        let in_note = check(reply(&[delta(0, json!({"type": words}))])).anomalies.remove(0);
        let bodies = [words.clone(), within_text(&format!("data: {{\"a\":\"{words}\",}}\n\n"))];
        let in_errors =
            bodies.map(|body| decode(&[body.as_bytes()], Limits::default()).unwrap_err());
        for shown in [format!("{in_note:?}"), format!("{in_errors:?}")] {
            assert!(!shown.replace(secret, "").contains("sk-"), "{shown}");
        }
    }
    let mut note = UnknownDelta { kind: secret.into() };
    note.scrub(|_| Some("hidden".into()));
    assert_eq!(note, UnknownDelta { kind: "hidden".into() });
}

#[test]
fn a_usual_delta_with_any_byte_changed_is_read_as_the_general_parser_reads_it() {
    let usual = "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":0,\
        \"delta\":{\"type\":\"text_delta\",\"text\":\"a\\nb\"} }\n\n";
    // Enough of them for the layout to be learned as well.
    for count in [1, 50] {
        let checked = check(within_text(&usual.repeat(count)));
        let text = checked.message["content"][0]["text"].as_str().unwrap();
        assert_eq!((checked.failure, text.matches("a\nb").count()), (None, count));
    }
    for at in 0..usual.len() {
        for (other, replaced) in [("", 1), ("1", 1), ("0", 0), (" ", 0), ("\n", 0)] {
            let changed = [&usual[..at], other, &usual[at + replaced..]].concat();
            fast_path_matches_general(within_text(&(changed + usual)).as_bytes());
        }
    }
}
