//! Blocks, tool input and usage.

use flashwire_decode::{Anomaly::*, Limits};
use flashwire_protocol::ErrorKind;
use serde_json::json;

use crate::{properties::messages::decode, wire::*};

#[test]
fn blocks_stand_in_the_order_in_which_they_began() {
    let thought = |thinking: &str| json!({"type": "thinking", "thinking": thinking});
    let sign =
        |signature: &str| delta(0, json!({"type": "signature_delta", "signature": signature}));
    let cite =
        |n: u8| delta(0, json!({"type": "citations_delta", "citation": {"type": "c", "n": n}}));
    let cases = [
        (
            vec![
                begin(1 << 53, text("a")),
                begin(2, text("")),
                end(9),
                say(2, "c"),
                end(1 << 53),
                say(1 << 53, "b"),
            ],
            json!([text("ab"), text("c")]),
            vec![],
        ),
        (
            vec![begin(0, text("")), say(0, "a"), say(0, "a"), begin(0, text("")), say(0, "b")],
            json!([text("aa"), text("b")]),
            vec![IndexReused { index: 0 }],
        ),
        (
            vec![begin(0, text("a")), begin(0, thought("")), say(0, "b"), think(0, "t")],
            json!([text("ab"), thought("t")]),
            vec![IndexReused { index: 0 }, DeltaForEarlierBlock { index: 0 }],
        ),
        (
            vec![begin(0, thought("")), think(0, "t"), say(0, "a"), think(0, "u"), say(0, "b")],
            json!([thought("tu"), text("ab")]),
            vec![DeltaWithoutStart { index: 0 }],
        ),
        (
            vec![
                begin(0, json!({"type": "thinking", "thinking": null})),
                sign("r"),
                sign("s"),
                sign("t"),
            ],
            json!([{"type": "thinking", "thinking": "", "signature": "t"}]),
            vec![],
        ),
        (
            vec![begin(0, json!({"type": "text", "citations": null})), cite(1), cite(2)],
            json!([{"type": "text", "text": "", "citations": [{"type": "c", "n": 1}, {"type": "c", "n": 2}]}]),
            vec![],
        ),
        (
            vec![
                begin(0, json!({"type": "compaction", "content": null, "kept": 1})),
                delta(0, json!({"type": "compaction_delta", "content": "a"})),
                delta(0, json!({"type": "compaction_delta", "content": "b"})),
            ],
            json!([{"type": "compaction", "content": "b", "kept": 1}]),
            vec![],
        ),
        (
            vec![
                begin(0, json!({"type": "future", "x": [1]})),
                delta(0, json!({"type": "new", "text": "no"})),
            ],
            json!([{"type": "future", "x": [1]}]),
            vec![UnknownDelta { kind: "new".into() }],
        ),
        (
            vec![
                begin(0, json!({"type": "mcp_tool_use", "input": {}})),
                args(0, "{\"a\""),
                args(0, ":1}"),
            ],
            json!([{"type": "mcp_tool_use", "input": {"a": 1}}]),
            vec![],
        ),
    ];
    for (middle, content, anomalies) in cases {
        let got = check(reply(&middle));
        assert_eq!(
            (&got.message["content"], got.anomalies, got.failure),
            (&content, anomalies, None)
        );
    }
}

#[test]
fn message_start_may_bring_content_and_a_stop_reason() {
    let opening = start_with(json!({"content": [text("a")], "stop_reason": "end_turn"}));
    assert_eq!(check(&opening).failure, None);
    let more = opening + &begin(0, text("b"));
    assert_eq!(check(&more).failure, Some(ErrorKind::Truncated));
    assert_eq!(check(more.clone() + &stop()).failure, Some(ErrorKind::Truncated));
    let got = check(more + &end(0) + &stop()).message;
    assert_eq!(got["content"], json!([text("a"), text("b")]));
    assert_eq!(got["stop_reason"], json!(null));
}

#[test]
fn message_deltas_are_laid_over_the_message() {
    let first = json!({"type": "message_delta", "delta": {"model": "b", "x": 1}, "y": 2});
    let second = json!({"type": "message_delta", "delta": {"stop_reason": null, "x": null}});
    let got = check([start(), reason("new"), frame(first), frame(second)].concat()).message;
    let wanted = json!({"id": "m1", "model": "b", "content": [], "stop_reason": "new", "usage": {"final": false}, "x": 1, "y": 2});
    assert_eq!(got, wanted);
}

#[test]
fn tool_input_is_one_whole_object_or_incomplete() {
    let none = json!({});
    let cases: [(_, &[&str], _, _); 22] = [
        (&none, &["{\"x\"", "", ": 1}"], "tool_use", call("a", json!({"x": 1}))),
        (&json!({"x": 1}), &[""], "tool_use", call("a", json!({"x": 1}))),
        (&json!({"x": 1}), &[""], "max_tokens", incomplete("a", r#"{"x":1}"#)),
        (&none, &[], "length", incomplete("a", "")),
        (&none, &[], "refusal", incomplete("a", "")),
        (&json!(r#"{"x":1}"#), &[], "tool_use", call("a", json!({"x": 1}))),
        (&none, &[r#""{\"x\":1}""#], "tool_use", call("a", json!({"x": 1}))),
        (&none, &[r#""{\"x\":""#], "tool_use", incomplete("a", r#""{\"x\":""#)),
        (&json!({"x": 1}), &["{\"y\":2}"], "tool_use", call("a", json!({"y": 2}))),
        (&json!(null), &[], "tool_use", call("a", json!({}))),
        (&none, &["{}"], "max_tokens", call("a", json!({}))),
        (&none, &["{\"x\":\"\\", "ud83e\\ud", "d80\"}"], "end_turn", call("a", json!({"x": "🦀"}))),
        (
            &none,
            &[r#"{"x":"\ud83e\\ud83e"}"#],
            "tool_use",
            call("a", json!({"x": "\u{fffd}\\ud83e"})),
        ),
        (&none, &["{\n\"x\":\"1\n\t\\\"2\"}"], "tool_use", call("a", json!({"x": "1\n\t\"2"}))),
        (&none, &[""], "max_tokens", incomplete("a", "")),
        (&none, &["{\"x\":\"a\nb"], "max_tokens", incomplete("a", "{\"x\":\"a\nb")),
        (&none, &[r#"{"x":"\d"}"#], "tool_use", incomplete("a", r#"{"x":"\d"}"#)),
        (&none, &["{}", "{}"], "tool_use", incomplete("a", "{}{}")),
        (&none, &[r#"{"x": 1 2}"#], "tool_use", incomplete("a", r#"{"x": 1 2}"#)),
        (
            &none,
            &[r#" {"x\\" : [ 1 , "a\" b" ] } "#],
            "tool_use",
            call("a", json!({"x\\": [1, "a\" b"]})),
        ),
        (&none, &["[1]"], "tool_use", incomplete("a", "[1]")),
        (&json!("text"), &[], "tool_use", incomplete("a", "\"text\"")),
    ];
    for (given, fragments, why, block) in cases {
        let deltas = fragments.iter().map(|fragment| args(0, fragment)).collect();
        let got = check(
            [start(), begin(0, call("a", given.clone())), deltas, end(0), reason(why)].concat(),
        );
        assert_eq!((&got.message["content"], got.failure), (&json!([block]), None));
    }
}

#[test]
fn tool_input_keeps_its_order_and_numbers() {
    let input = "{\"b\":1.50,\"a\":123456789012345678901234567890,\"c\":\"\n\"}";
    let body = reply(&[begin(0, call("a", json!({}))), args(0, input)]);
    let decoded = decode(&[body.as_bytes()], Limits::default()).unwrap();
    let call = decoded.message.tool_calls().next().unwrap();
    assert_eq!(call.input.as_str(), input.replace('\n', "\\n"));
    assert_eq!(decoded.anomalies, [RawWhitespaceInToolInput { block: 0 }]);
}

#[test]
fn a_partial_message_has_no_call_that_had_not_stopped() {
    let open = |index, id| begin(index, call(id, json!({})));
    let body =
        [start(), open(0, "a"), open(1, "b"), args(0, "{}"), args(1, "{}"), end(0), open(2, "c")];
    let got = check(body.concat());
    let wanted = json!([call("a", json!({})), incomplete("b", "{}"), incomplete("c", "")]);
    assert_eq!((&got.message["content"], got.failure), (&wanted, Some(ErrorKind::Truncated)));
}

#[test]
fn a_call_that_the_server_marks_or_leaves_open_in_a_cut_reply_is_incomplete() {
    let open = |index, id| begin(index, call(id, json!({})));
    let marked = frame(json!({"type": "content_block_stop", "index": 0, "incomplete": true}));
    let body = reply(&[open(0, "a"), args(0, "{}"), marked, open(1, "b"), end(1)]);
    let wanted = json!([incomplete("a", "{}"), call("b", json!({}))]);
    assert_eq!(check(&body).message["content"], wanted);

    let message = decode(&[body.as_bytes()], Limits::default()).unwrap().message;
    let replayed: String = message.to_events(1).iter().map(|event| event.to_frame()).collect();
    assert_eq!(check(replayed).message["content"], wanted);

    let cut = [start(), open(0, "a"), end(0), open(1, "b"), open(2, "c"), reason("max_tokens")];
    let wanted = json!([call("a", json!({})), incomplete("b", ""), incomplete("c", "")]);
    assert_eq!(check(cut.concat()).message["content"], wanted);
}

#[test]
fn a_call_with_no_input_runs_only_on_evidence_that_it_has_none() {
    let stopped = |after: &[String]| end(0) + &after.concat();
    let says = |words| begin(1, text("")) + &say(1, words) + &end(1);
    let odd = |odd| delta(0, odd) + &end(0) + &reason("tool_use");
    let cases = [
        (stopped(&[reason("tool_use")]), true),
        (stopped(&[says("Done."), reason("max_tokens")]), true),
        (stopped(&[begin(1, call("b", json!({}))), end(1), stop()]), true),
        (reason("tool_use") + &stop(), true),
        (odd(json!({"type": "input_json_delta", "partial_json": "", "pad": "xyz"})), true),
        (odd(json!({"type": "new"})), true),
        (stopped(&[says(""), stop()]), false),
        (stopped(&[says("[upstream connection lost]"), stop()]), false),
        (stopped(&[says("\n"), reason("max_tokens")]), false),
        (stopped(&[reason("max_tokens"), reason("end_turn")]), false),
        (stopped(&[reason("upstream_error")]), false),
        (stopped(&[reason("null"), stop()]), false),
        (reason("end_turn"), false),
        (reason("tool_use") + &stop() + &args(0, r#"{"x":1}"#), false),
        (odd(json!({"type": "input_json_delta", "input": r#"{"x":1}"#})), false),
        (odd(json!({"type": "input_json_delta", "partial_json": "", "input": "{"})), false),
        (odd(json!({"type": "input_json_delta", "arguments": {"x": 1}})), false),
        (odd(json!({"type": "tool_input_delta", "partial_json": r#"{"x":1}"#})), false),
        (odd(json!({"type": "text_delta", "text": r#"{"x":1}"#})), false),
    ];
    for (rest, runs) in cases {
        let got = check(start() + &begin(0, call("a", json!({}))) + &rest);
        let wanted = if runs { call("a", json!({})) } else { incomplete("a", "") };
        assert_eq!(got.message["content"][0], wanted, "{rest}");
        let is_noted = got.anomalies.contains(&IncompleteCall { block: 0 });
        assert_eq!(is_noted, !runs && got.failure.is_none(), "{rest}");
    }
    for (after, why, runs) in [
        ("", json!("max_tokens"), false),
        ("[lost]", json!(null), false),
        ("Done.", json!("max_tokens"), true),
    ] {
        let content = [call("a", json!({})), text(after)];
        let message = json!({"type": "message", "content": content, "stop_reason": why});
        for body in [message.to_string(), start_with(message) + &stop()] {
            assert_eq!(check(&body).message["content"][0] == content[0], runs, "{body}");
        }
    }
}

#[test]
fn only_a_call_that_is_the_same_in_everything_is_dropped() {
    let (one, two) = (json!({"x": 1}), json!({"x": 2}));
    let given = [("a", &one), ("b", &one), ("a", &one), ("a", &json!(two.to_string()))];
    let blocks = (0..).zip(given).map(|(n, (id, input))| begin(n, call(id, input.clone())));
    let got = check(reply(&blocks.collect::<Vec<_>>()));
    assert_eq!(
        got.message["content"],
        json!([call("a", one.clone()), call("b", one), call("a", two)])
    );
    assert_eq!(got.anomalies, [ToolInputAsString { block: 2 }, RepeatedCall]);
}

#[test]
fn usage_is_laid_over_but_for_zeros_and_placeholders() {
    let (input, read, output) = ("input_tokens", "cache_read_input_tokens", "output_tokens");
    let cases = [
        (json!([{input: 25, output: 1}, {output: 9}]), json!({input: 25, output: 9})),
        (
            json!([{input: 25, read: 7}, {input: 3, "cost": 1}]),
            json!({input: 3, read: 7, "cost": 1}),
        ),
        (
            json!([{input: 25}, {input: 0, read: 0, output: 9}]),
            json!({input: 25, read: 0, output: 9}),
        ),
        (json!([{input: 25}, {input: 0, read: 25}]), json!({input: 0, read: 25})),
        (json!([{input: 0, read: 400}, {input: 400}]), json!({input: 400, read: 0})),
        (json!([{input: 0, read: 400}, {output: 9}]), json!({input: 0, read: 400, output: 9})),
        (
            json!([{input: 0, read: 400}, {input: 3, read: 9}, {input: 4}]),
            json!({input: 4, read: 9}),
        ),
        (json!([null, {output: 9}, {output: 2}, {output: null}]), json!({output: 2})),
    ];
    for (reports, wanted) in cases {
        let later = reports.as_array().unwrap()[1..].iter();
        let later = later.map(|usage| frame(json!({"type": "message_delta", "usage": usage})));
        let got = check(
            [start_with(json!({"usage": reports[0]})), later.collect(), reason("end_turn")]
                .concat(),
        );
        assert_eq!(got.message["usage"], wanted, "{reports}");
    }
}
