//! A body that is metered as it passes through.

use std::{
    cell::RefCell,
    pin::pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use flashwire_decode::{Ending, MeteredBody, Reading};
use futures_util::stream;
use http_body_util::{Empty, Full, StreamBody};
use hyper::body::{Body, Frame};
use serde_json::json;

use crate::{properties::chunkings, wire::*};

#[derive(Clone, Copy, Debug)]
enum Then {
    Ends,
    Breaks,
    IsDropped,
}

/// Passes `chunks` through, checks that each comes out at once, and gives the one reading.
fn meter(chunks: &[&[u8]], then: Then) -> Reading {
    let frames = chunks.iter().map(|chunk| Ok(Frame::data(*chunk)));
    let frames = frames.chain(matches!(then, Then::Breaks).then_some(Err("reset")));
    let readings = RefCell::new(Vec::new());
    {
        let body = StreamBody::new(stream::iter(frames));
        let mut body = pin!(MeteredBody::new(body, |reading| readings.borrow_mut().push(reading)));
        let mut next = || match body.as_mut().poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(frame) => frame.map(|frame| frame.map(|it| it.into_data().unwrap())),
            Poll::Pending => panic!("a chunk was held back"),
        };
        for chunk in chunks {
            assert_eq!(next().unwrap().unwrap(), chunk);
        }
        match then {
            Then::Ends => assert_eq!((next(), readings.borrow().len()), (None, 1)),
            Then::Breaks => assert_eq!((next(), readings.borrow().len()), (Some(Err("reset")), 1)),
            Then::IsDropped => {}
        }
    }
    let [reading] = readings.into_inner().try_into().unwrap();
    reading
}

#[test]
fn each_ending_is_reported_once_with_what_is_known() {
    use Then::*;

    let opening = start_with(json!({"model": "m", "usage": {"input_tokens": 9}}));
    let content =
        [think(0, "hm"), begin(1, text("a")), say(1, "é\n"), begin(2, call("c", json!({})))];
    let begun = opening + &content.concat() + &args(2, "{}");
    let closing =
        json!({"type": "message_delta", "stop_reason": "end_turn", "usage": {"output_tokens": 4}});
    let with_reason = begun.clone() + &frame(closing);
    let whole = with_reason.clone() + &stop();
    let usage = json!({"input_tokens": 9, "output_tokens": 4});
    let json = json!({"model": "m", "content": [text("8 bytes.")], "stop_reason": "end_turn", "usage": usage});
    let json = json.to_string();

    let cases = [
        (&*whole, Ends, "complete", 13, 8),
        (&whole, Breaks, "complete", 13, 8),
        (&whole, IsDropped, "complete", 13, 8),
        (&with_reason, Ends, "complete", 13, 8),
        (&with_reason, Breaks, "cut", 13, 8),
        (&begun, Ends, "cut", 9, 8),
        (&begun, IsDropped, "dropped", 9, 8),
        (&(begun.clone() + &overloaded()), IsDropped, "overloaded", 9, 8),
        (&(whole.clone() + &overloaded()), Ends, "overloaded", 13, 8),
        (&(begun.clone() + "data: {oops\n\n" + &whole), Ends, "malformed", 9, 8),
        (&json, Ends, "complete", 13, 8),
        (&json, IsDropped, "complete", 13, 8),
        (&json[..40], IsDropped, "dropped", 0, 0),
        (r#"{"base_resp":{"status_code":1008}}"#, Ends, "quota", 0, 0),
        ("<html>", Ends, "malformed", 0, 0),
        ("", IsDropped, "dropped", 0, 0),
    ];
    for (body, then, ending, tokens, content_bytes) in cases {
        for chunks in chunkings(body.as_bytes()) {
            let reading = meter(&chunks, then);
            let name = match &reading.ending {
                Ending::Failed(error) => error.kind().to_string(),
                other => format!("{other:?}").to_lowercase(),
            };
            let got = (&*name, reading.usage.total_tokens(), reading.content_bytes);
            assert_eq!(got, (ending, tokens, content_bytes), "{then:?}: {body}");
            assert_eq!(reading.usage.is_final(), ending == "complete");
            assert_eq!(reading.stop_reason.is_some(), ending == "complete");
            assert_eq!(reading.model, if tokens == 0 { "" } else { "m" });
        }
    }
}

#[test]
fn a_body_that_knows_its_end_is_reported_without_another_poll() {
    let endings = RefCell::new(Vec::new());
    let note = |reading: Reading| endings.borrow_mut().push(reading.ending);

    let wire = Bytes::from(start() + &reason("end_turn"));
    let mut body = pin!(MeteredBody::new(Full::new(wire.clone()), note));
    assert_eq!(body.size_hint().exact(), Some(wire.len() as u64));
    assert!(body.as_mut().poll_frame(&mut Context::from_waker(Waker::noop())).is_ready());
    let empty = MeteredBody::new(Empty::<Bytes>::new(), note);

    assert!(body.is_end_stream() && empty.is_end_stream());
    assert_eq!(*endings.borrow(), [Ending::Complete, Ending::Cut]);
}
