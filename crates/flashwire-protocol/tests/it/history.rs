use flashwire_protocol::{Block, CutShort, Delta, Event, Message, StopReason};
use serde_json::json;

use crate::value;

fn reply(content: serde_json::Value) -> Message {
    Message::from_json(&json!({"content": content}).to_string()).unwrap()
}

#[test]
fn a_reply_becomes_a_turn_unchanged_but_for_blank_text_and_incomplete_calls() {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "s", "x": 1});
    let unknown = json!({"type": "future", "stdout": ""});
    let cut = json!({"type": "incomplete_tool_use", "tool_use_id": "c", "name": "t", "partial_json": "{\"a"});
    let empty = json!({"type": "text", "text": " \n"});
    let turn = reply(json!([thinking, empty, unknown, cut])).to_turn().unwrap();
    let call =
        json!({"type": "tool_use", "id": "c", "name": "t", "input": {"incomplete_json": "{\"a"}});
    assert_eq!(
        value(&turn.to_json()),
        json!({"role": "assistant", "content": [thinking, unknown, call]})
    );
    assert_eq!(reply(json!([thinking, empty])).to_turn(), None);

    // A real call may have the same input.
    for (turn, is_stand_in) in [(turn, true), (reply(json!([call])).to_turn().unwrap(), false)] {
        let Some(Block::ToolUse(call)) = turn.content.blocks().last() else { panic!() };
        assert_eq!(call.is_stand_in(), is_stand_in);
    }
}

#[test]
fn an_incomplete_call_streams_as_its_raw_deltas() {
    let mut message = Message::new("m", "model");
    message.content.push(Block::incomplete_tool_use("c".into(), "t".into(), "{\"é".into()));
    assert_eq!(message.tool_calls().count(), 0);
    let events = message.to_events(3);
    let input = events.iter().filter_map(|event| match event {
        Event::BlockDelta(event) if matches!(event.delta, Delta::InputJson(_)) => {
            event.delta.piece()
        }
        _ => None,
    });
    assert_eq!(input.map(|piece| &*piece.text).collect::<Vec<_>>(), ["{\"é"]);
    assert!(!events.iter().any(|event| event.to_json().contains("incomplete")));
}

#[test]
fn only_a_finished_reply_has_an_answer() {
    let mut message = reply(json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]));
    for (reason, finished) in [
        ("end_turn", true),
        ("stop_sequence", true),
        ("STOP", true),
        ("future_reason", false),
        ("max_tokens", false),
        ("length", false),
        ("content_filter", false),
        ("refusal", false),
        ("pause_turn", false),
        ("model_context_window_exceeded", false),
    ] {
        message.stop_reason = Some(StopReason::from(reason));
        assert_eq!(message.answer().ok(), finished.then(|| "ab".to_owned()), "{reason}");
    }
}

#[test]
fn an_answer_needs_a_reason_and_text_or_a_call() {
    let (thought, call) = (Block::thinking("t", None), Block::tool_use("c", "t", json!({})));
    let cut = Block::incomplete_tool_use("c".into(), "t".into(), "{".into());
    let cases = [
        (None, vec!["a".into()], Some(CutShort::NoStopReason)),
        (Some(""), vec![call.clone()], Some(CutShort::NoStopReason)),
        (Some("max_tokens"), vec![], Some(CutShort::Stopped(StopReason::MaxTokens))),
        (Some("end_turn"), vec![" \n".into()], Some(CutShort::Empty)),
        (Some("end_turn"), vec![thought.clone()], Some(CutShort::OnlyThinking)),
        (Some("tool_use"), vec![thought], Some(CutShort::MissingCall)),
        (
            Some("tool_use"),
            vec![Block::tool_use("a", "t", serde_json::json!("{"))],
            Some(CutShort::MissingCall),
        ),
        (Some("end_turn"), vec![cut], Some(CutShort::MissingCall)),
        (Some("end_turn"), vec![call], None),
    ];
    for (reason, blocks, wanted) in cases {
        assert_eq!(CutShort::of(reason.map(StopReason::from).as_ref(), &blocks), wanted);
    }
}

#[test]
fn thinking_in_which_a_reply_was_cut_stays_out_of_history() {
    let mut message = Message::new("m", "model");
    message.content = vec![Block::thinking("t", None), "a".into(), Block::thinking("cu", None)];
    for (reason, kept) in
        [(None, 2), (Some("max_tokens"), 2), (Some("pause_turn"), 3), (Some("end_turn"), 3)]
    {
        message.stop_reason = reason.map(StopReason::from);
        assert_eq!(message.to_turn().unwrap().content.blocks(), &message.content[..kept]);
    }
}
