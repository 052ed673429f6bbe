//! What the protocol crate's writer writes, as the decoder reads it.

use flashwire_decode::Anomaly;
use flashwire_decode::{Decoder, Limits};
use flashwire_protocol::{
    Block, ErrorKind, ErrorReply, Event, EventWriter, Extra, Message, StopReason, Usage,
};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::{
    properties::{messages::decode, script},
    wire::*,
};

#[derive(Clone, Debug)]
enum Step {
    Start,
    Text(String),
    Thinking(String),
    Signature,
    Call,
    Input(String),
    Block,
    Ping,
    Finish,
    Fail,
}

fn step() -> impl Strategy<Value = Step> {
    let text = || "[a \"\\\\\n\r\u{0}é🦀]{0,5}";
    prop_oneof![
        8 => text().prop_map(Step::Text),
        8 => text().prop_map(Step::Thinking),
        8 => text().prop_map(Step::Input),
        20 => prop::sample::select(&[Step::Start, Step::Signature, Step::Call, Step::Block, Step::Ping][..]),
        1 => Just(Step::Finish),
        1 => Just(Step::Fail),
    ]
}

/// Checks that each block starts at the next index, and has events only while it is open.
fn assert_in_order(wire: &[u8], most_open: usize) {
    let (mut decoder, mut open, mut count) = (Decoder::new(), Vec::new(), None);
    decoder.push_slice(wire);
    while let Ok(true) = decoder.advance() {
        match decoder.event() {
            Event::MessageStart(start) => count = Some(start.message.content.len() as u64),
            Event::BlockStart(start) => {
                assert_eq!(count.replace(start.index + 1), Some(start.index));
                open.push(start.index);
            }
            Event::BlockDelta(delta) => assert!(open.contains(&delta.index)),
            Event::BlockStop(stop) => {
                open.remove(open.iter().position(|index| *index == stop.index).unwrap());
            }
            Event::MessageStop(_) => assert!(open.is_empty()),
            _ => assert!(count.is_some()),
        }
        assert!(open.len() <= most_open);
    }
}

/// A stream decoded, and written again with its text in upper case.
fn shouted(wire: &[u8]) -> Option<Vec<u8>> {
    let (mut decoder, mut writer) = (Decoder::new(), EventWriter::default());
    decoder.push_slice(wire);
    decoder.end();
    while decoder.advance().ok()? {
        writer.rewrite(&decoder.event(), |text| text.to_ascii_uppercase().into()).ok()?;
    }
    decoder.finish().ok()?;
    writer.forward(&Event::MessageStop(Extra::new())).unwrap();
    Some(writer.take().into())
}

fn sorted(text: String) -> Vec<char> {
    let mut chars: Vec<char> = text.chars().collect();
    chars.sort_unstable();
    chars
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_steps_give_a_stream_that_holds_them(steps in vec(step(), 0..24)) {
        let (mut writer, mut wire) = (EventWriter::new("id", "model"), Vec::new());
        let (mut text, mut thinking, mut inputs) = (String::new(), String::new(), Vec::new());
        for (number, step) in steps.iter().chain([&Step::Finish]).enumerate() {
            let is_open = !writer.is_ended();
            match step {
                Step::Start => writer.start(&Usage::new(3, 0)),
                Step::Text(more) => writer.text(more),
                Step::Thinking(more) => writer.thinking(more),
                Step::Signature => writer.signature("seal"),
                Step::Call => writer.call(&number.to_string(), "tool"),
                Step::Input(more) => {
                    if writer.input(more).is_ok() && is_open {
                        String::push_str(inputs.last_mut().unwrap(), more);
                    }
                }
                Step::Block => writer.block(&"whole".into()),
                Step::Ping => writer.ping(),
                Step::Finish => writer.finish(StopReason::EndTurn, &Usage::new(3, 4)),
                Step::Fail => writer.fail(&ErrorReply::new(ErrorKind::Overloaded, "busy")),
            }
            match step {
                _ if !is_open => {}
                Step::Text(more) => text += more,
                Step::Block => text += "whole",
                Step::Thinking(more) => thinking += more,
                Step::Call => inputs.push(String::new()),
                _ => {}
            }
            wire.extend(writer.take());
            prop_assert!(wire.is_empty() || wire.ends_with(b"\n\n"));
        }

        assert_in_order(&wire, 1);
        let checked = check(&wire);
        let has_failed = steps.iter().any(|step| matches!(step, Step::Fail));
        prop_assert_eq!(checked.failure, has_failed.then_some(ErrorKind::Overloaded));
        let is_expected = |it: &Anomaly| matches!(it, Anomaly::IncompleteCall { .. });
        prop_assert!(checked.anomalies.iter().all(is_expected));
        let message = serde_json::from_value::<Option<Message>>(checked.message).unwrap().unwrap_or_default();
        prop_assert_eq!((message.text(), message.thinking()), (text, thinking));
        let raw_inputs = message.content.iter().filter_map(|block| match block {
            Block::ToolUse(_) => Some(""),
            Block::IncompleteToolUse(call) => Some(&*call.partial_json),
            _ => None,
        });
        prop_assert_eq!(raw_inputs.collect::<Vec<_>>(), inputs);
        prop_assert!(has_failed || message.usage == Usage::new(3, 4));
    }

    #[test]
    fn any_stream_that_is_rewritten_is_in_order_and_loses_nothing(recipe in vec(any::<u8>(), 0..60)) {
        let mut wire = script::body(&recipe);
        wire.extend((reason("end_turn") + &stop()).bytes());
        if let (Ok(before), Some(wire)) = (decode(&[&wire], Limits::default()), shouted(&wire)) {
            assert_in_order(&wire, usize::MAX);
            let (before, after) = (before.message, decode(&[&wire], Limits::default()).unwrap().message);
            // Text that came after its block's stop stands in a later block.
            prop_assert_eq!(sorted(after.text()), sorted(before.text().to_ascii_uppercase()));
            prop_assert_eq!(sorted(after.thinking()), sorted(before.thinking()));
            prop_assert!(after.tool_calls().eq(before.tool_calls()));
            prop_assert_eq!(after.usage.totals().output_tokens, before.usage.totals().output_tokens);
        }
    }
}

#[test]
fn a_rewrite_changes_the_text_wherever_it_is_and_nothing_else() {
    let wire = [
        start_with(json!({"content": [text("in the start")], "x": 1})),
        begin(7, json!({"type": "thinking", "thinking": ""})),
        think(7, "hm"),
        begin(9, text("in a block's start")),
        say(9, ", in a delta"),
        delta(7, json!({"type": "signature_delta", "signature": "late"})),
        begin(3, call("c", json!({}))),
        args(3, r#"{"a":"b"}"#),
        reason("tool_use"),
    ];
    let mut wanted = check(wire.concat()).message;
    wanted["content"][0]["text"] = json!("IN THE START");
    wanted["content"][2]["text"] = json!("IN A BLOCK'S START, IN A DELTA");
    let mut got = check(shouted(wire.concat().as_bytes()).unwrap()).message;
    got["usage"] = wanted["usage"].clone();
    assert_eq!(got, wanted);
}
