//! No cut reply passes for a whole one, however a gateway closes it.

use flashwire_decode::{Limits, MessageDecoder, Meter};
use flashwire_protocol::{Block, CutShort, ErrorKind, Event, Message, StopReason, Usage};
use serde_json::json;

use crate::{
    properties::messages::{decode, outcome},
    wire::*,
};

/// A whole reply of a few blocks, as frames. Calls that follow each other may be open at once.
fn generate(rng: &mut fastrand::Rng) -> (Message, Vec<Event<'static>>) {
    let mut message = Message::new("m", "model");
    for n in 0..rng.usize(..4) {
        message.content.push(match rng.u8(..4) {
            0 => Block::thinking("Hm.", Some("s".into())),
            1 => Block::text("The dose is 10 mg."),
            2 => Block::tool_use(n.to_string(), "t", json!({})),
            _ => Block::tool_use(n.to_string(), "t", json!({"a": {}, "b": "}"})),
        });
    }
    message.content.push(if rng.bool() {
        "Done.".into()
    } else {
        Block::tool_use("z", "t", json!({"c": 1}))
    });
    message.stop_reason = Some(StopReason::EndTurn);
    message.usage = Usage::new(5, 7);
    let mut events: Vec<_> =
        message.to_events(rng.usize(1..12)).into_iter().map(Event::into_owned).collect();
    let starts_call = |event: &Event<'_>| matches!(event, Event::BlockStart(it) if it.content_block.kind() == "tool_use");
    let calls: Vec<usize> = (0..events.len()).filter(|at| starts_call(&events[*at])).collect();
    if let [first, second, ..] = calls[..]
        && events[second].index() == events[first].index().map(|index| index + 1)
        && rng.bool()
    {
        events[first + 1..=second].rotate_right(1);
    }
    (message, events)
}

#[test]
fn no_cut_reply_gives_an_answer_or_a_call_that_had_not_all_come() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let (whole, events) = generate(&mut rng);
        let frames: Vec<String> = events.iter().map(Event::to_frame).collect();
        assert_eq!(
            decode(&[frames.concat().as_bytes()], Limits::default()).unwrap().message,
            whole
        );

        // Every cut that loses the stop reason.
        for len in 0..events.len() - 1 {
            let mut open = Vec::new();
            for event in &events[..len] {
                match event {
                    Event::BlockStart(start) => open.push(start.index),
                    Event::BlockStop(stop) => open.retain(|index| *index != stop.index),
                    _ => {}
                }
            }
            let stops: String = open.into_iter().map(end).collect();
            let excuse = [&*stops, &begin(99, text("[lost]")), &end(99), &stop()].concat();
            let done = "data: [DONE]\n\n".into();
            for closing in [String::new(), stop(), stops + &stop(), excuse, done, overloaded()] {
                let body = frames[..len].concat() + &closing;
                let (Some(cut), _) = outcome(decode(&[body.as_bytes()], Limits::default())) else {
                    assert_eq!(len, 0);
                    continue;
                };
                assert_eq!(cut.answer(), Err(CutShort::NoStopReason), "{body}");
                assert!(!cut.usage.is_final(), "{body}");
                for call in cut.tool_calls() {
                    assert!(whole.tool_calls().any(|whole| whole == call), "{body}");
                }
            }
        }
    }
}

#[test]
fn an_ending_needs_evidence() {
    use ErrorKind::*;
    let open = || [start(), begin(0, text("")), say(0, "a"), say(0, "a"), say(0, "a")].concat();
    let done = || reason("end_turn");
    let untyped =
        format!("data: {}\n\n", r#"{"index":0,"delta":{"type":"text_delta","text":"b"}}"#);
    let cases = [
        (vec![stop()], Some(Truncated)),
        (vec![done(), say(0, "a")], Some(Truncated)),
        (vec![done(), begin(1, text("")), stop()], Some(Truncated)),
        (vec![end(0), say(0, "a"), stop()], Some(Truncated)),
        (vec![done(), stop(), begin(1, text(""))], Some(Malformed)),
        (vec![done(), stop(), start()], Some(Malformed)),
        (vec![done(), stop(), say(0, "a")], Some(Malformed)),
        (vec![done(), stop(), say(0, ""), end(0)], None),
        (vec![done(), stop(), overloaded()], Some(Overloaded)),
        (vec![untyped, done(), stop()], Some(Malformed)),
        (vec![done(), stop()], None),
        (vec![done(), say(0, "")], None),
        (vec![done(), "event: ping\n".into()], None),
        (vec![done(), say(0, "a"), stop()], None),
        (vec![end(0), stop(), done()], None),
    ];
    for (ending, failure) in cases {
        let got = check(open() + &ending.concat());
        assert_eq!(got.failure, failure, "{ending:?}");
        let message: Message = serde_json::from_value(got.message).unwrap();
        assert!(message.text().starts_with("aaa"));
        assert_eq!(message.answer().is_ok(), failure.is_none(), "{ending:?}");
    }
}

#[test]
fn a_reason_to_finish_counts_only_if_nothing_speaks_against_it() {
    let says = |index| begin(index, text("")) + &say(index, "a") + &say(index, "a");
    let one = || start() + &says(0) + &end(0);
    let broken = frame(json!({"type": "content_block_stop", "index": 0, "incomplete": true}));
    let early = || start_with(json!({"stop_reason": "end_turn"}));
    let cases = [
        (vec![early(), says(0), end(0)], None, false),
        (vec![early(), says(0), end(0), reason("end_turn")], Some("end_turn"), true),
        (vec![one(), reason("end_turn"), says(1), end(1)], None, false),
        (vec![start(), says(0), broken.clone(), reason("end_turn")], None, false),
        (vec![start(), says(0), broken, reason("max_tokens")], Some("max_tokens"), false),
        (vec![one(), reason("max_tokens"), reason("end_turn")], Some("max_tokens"), false),
        (vec![one(), reason("end_turn"), stop(), reason("error")], Some("error"), false),
        (vec![one(), reason("refusal"), says(0), reason("end_turn")], Some("end_turn"), true),
        (vec![one(), reason("end_turn"), reason("null")], Some("end_turn"), true),
        (vec![one(), reason("null")], Some("null"), false),
        (vec![one(), reason("interrupted")], Some("interrupted"), false),
        (vec![one(), reason("STOP")], Some("STOP"), true),
    ];
    for (events, why, answers) in cases {
        let got = check(events.concat() + &stop());
        assert_eq!((got.failure, got.message["stop_reason"].as_str()), (None, why), "{events:?}");
        let message: Message = serde_json::from_value(got.message).unwrap();
        assert_eq!(message.answer().is_ok(), answers, "{events:?}");
    }

    // A client would give up on the pings that follow a reason.
    let mut decoder = MessageDecoder::new();
    decoder.push_slice(early().as_bytes());
    assert!(decoder.advance().unwrap() && !decoder.has_stop_reason());
}

#[test]
fn usage_is_final_only_once_the_server_has_closed_it() {
    let counted =
        |tokens: u8| frame(json!({"type": "message_delta", "usage": {"output_tokens": tokens}}));
    let in_stop = frame(json!({"type": "message_stop", "usage": {"output_tokens": 9}}));
    let done = || reason("end_turn");
    let cases = [
        (vec![done(), counted(9), stop()], true),
        (vec![counted(9), done()], true),
        (vec![done(), in_stop], true),
        (vec![done(), stop()], false),
        (vec![counted(9), stop()], false),
        (vec![counted(9)], false),
        (vec![done(), counted(9), stop(), overloaded()], false),
    ];
    for (ending, is_final) in cases {
        let opening = start_with(json!({"usage": {"input_tokens": 0, "output_tokens": 0}}));
        let mut meter = Meter::new();
        meter.push(opening.clone().into()).unwrap();
        assert!(!meter.reading().unwrap().usage.is_final());
        let _ = meter.push(ending.concat().into());
        let metered = meter
            .finish()
            .map_or_else(|error| error.partial().unwrap().usage.clone(), |it| it.usage);
        let built: Usage =
            serde_json::from_value(check(opening + &ending.concat()).message["usage"].take())
                .unwrap();
        assert_eq!((metered.is_final(), &metered), (is_final, &built), "{ending:?}");
    }
}

#[test]
fn a_clock_can_tell_progress_and_a_reply_that_may_end() {
    let counted = || frame(json!({"type": "message_delta", "usage": {"output_tokens": 3}}));
    let hidden = json!({"type": "thinking_delta", "thinking": "", "estimated_tokens": 50});
    let steps = [
        (start(), true, false),
        (start(), false, false),
        (frame(json!({"type": "ping"})), false, false),
        (frame(json!({"type": "heartbeat", "at": 1})), false, false),
        (begin(0, text("")), true, false),
        (say(0, "a"), true, false),
        (say(0, ""), false, false),
        (say(0, "a"), true, false),
        (delta(0, json!({"type": "new"})), false, false),
        (delta(1, hidden), true, false),
        (counted(), true, false),
        (counted(), false, false),
        (reason("end_turn"), true, true),
        (say(0, ""), false, true),
        (say(0, "a"), true, false),
        (end(0), true, false),
        (end(0), false, false),
        (stop(), true, true),
    ];
    let mut decoder = MessageDecoder::new();
    for (frame, is_progress, may_end) in steps {
        decoder.push_slice(frame.as_bytes());
        assert!(decoder.advance().unwrap());
        assert_eq!(
            (decoder.is_progress(), decoder.has_stop_reason()),
            (is_progress, may_end),
            "{frame}"
        );
        assert!(!decoder.advance().unwrap());
    }
}
