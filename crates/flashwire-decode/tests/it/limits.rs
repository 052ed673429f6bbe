//! Input that is endless, huge or hostile.

use flashwire_decode::{Anomaly, Decoder, Limits, MessageDecoder, Meter};
use flashwire_protocol::ErrorKind;
use serde_json::json;

use crate::{properties::messages::decode, wire::*};

#[test]
fn everything_that_grows_meets_a_limit_at_once() {
    let limits = Limits::default().with_event_bytes(1000).with_message_bytes(5000).with_blocks(20);
    let cases: [(String, &dyn Fn(u64) -> String); 10] = [
        (start(), &|_| "an endless line ".into()),
        (start(), &|_| "data: an endless frame\n".into()),
        ("{\"x\":\"".into(), &|_| "an endless JSON body".repeat(5)),
        (start(), &|_| say(0, &"a".repeat(50))),
        (start() + &say(0, "a") + &say(0, "a"), &|_| say(0, &"a".repeat(1000))),
        (start(), &|n| say(n << 40, "")),
        (start(), &|n| begin(n << 40, json!({"type": "x"}))),
        (start(), &|_| delta(0, json!({"type": "citations_delta", "citation": {}}))),
        (start(), &|n| delta(0, json!({"type": "compaction_delta", n.to_string(): 1}))),
        (start(), &|n| frame(json!({"type": "message_delta", "usage": {n.to_string(): 1}}))),
    ];
    for (opening, more) in cases {
        let mut decoder = MessageDecoder::with_limits(limits);
        decoder.push(opening.into());
        let error = (0..150).find_map(|n| {
            decoder.push(more(n).into());
            std::iter::repeat_with(|| decoder.advance())
                .find(|step| !matches!(step, Ok(true)))?
                .err()
        });
        assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Limit), "{}", more(0));
        assert_eq!(decoder.finish().unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn a_flood_of_tiny_items_in_one_value_is_refused_before_it_is_all_parsed() {
    // The last item is wrong, so parsing them all would give `Malformed`.
    let citations = format!(r#"{{"type":"text","citations":[{}7]}}"#, "{},".repeat(200_001));
    let in_event = reply(&[begin(0, json!("@")).replace("\"@\"", &citations)]);
    for body in [in_event, format!(r#"{{"type":"message","content":[{citations}]}}"#)] {
        let error = decode(&[body.as_bytes()], Limits::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |levels| "[".repeat(levels) + &"]".repeat(levels);
    for levels in [128, 1_000_000] {
        let value = deep(levels);
        let bodies = [
            reply(&[begin(0, json!({"type": "x", "x": "@"})).replace("\"@\"", &value)]),
            reply(&[begin(0, call("a", json!({}))), args(0, &format!("{{\"x\":{value}}}"))]),
            format!(r#"{{"type":"message","x":{value}}}"#),
        ];
        for body in bodies {
            let error = decode(&[body.as_bytes()], Limits::default()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit);
        }
    }
}

#[test]
fn an_oversized_frame_after_the_end_is_ignored_and_relayed() {
    let body = reply(&[]) + &"x".repeat(1000);
    let (mut decoder, mut relayed) =
        (Decoder::with_limits(Limits::default().with_event_bytes(200)), vec![]);
    for chunk in body.as_bytes().chunks(64) {
        decoder.push_slice(chunk);
        while decoder.advance_frame().unwrap() {
            relayed.extend_from_slice(decoder.raw());
        }
    }
    assert_eq!(relayed, body.as_bytes());
    decoder.finish().unwrap();
}

#[test]
fn the_list_of_anomalies_is_bounded() {
    let middle: Vec<_> = (0..100).map(|index| say(index, "a")).collect();
    assert_eq!(check(reply(&middle)).anomalies.len(), Anomaly::MAX_PER_REPLY);
}

#[test]
fn the_meter_takes_any_length_but_not_endless_usage_fields() {
    let run = |field: &dyn Fn(u64) -> String| {
        let mut meter =
            Meter::with_limits(Limits::default().with_message_bytes(100).with_blocks(1));
        meter.push(start().into())?;
        for n in 0..2000 {
            meter.push(say(n, "text").into())?;
            let usage = json!({"output_tokens": n, field(n): 1});
            meter.push(frame(json!({"type": "message_delta", "usage": usage})).into())?;
        }
        meter.push(reason("end_turn").into())?;
        meter.finish()
    };
    assert_eq!(run(&|_| "x".repeat(100)).unwrap().usage.output_tokens, Some(1999));
    assert_eq!(run(&|n| format!("{n:100}")).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn the_meter_reports_the_usage_of_a_failed_reply() {
    let mut meter = Meter::new();
    meter.push(start_with(json!({"usage": {"input_tokens": 25}})).into()).unwrap();
    assert!(meter.push(overloaded().into()).is_err() && meter.push(stop().into()).is_err());
    assert_eq!(meter.reading().unwrap().usage.input_tokens, Some(25));
    let error = meter.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overloaded);
    assert_eq!(error.partial().unwrap().usage.input_tokens, Some(25));
}
