//! The adapter for streams of chunks.

use flashwire_decode::{EventStream, StreamError};
use futures_util::{FutureExt, StreamExt, stream};

use crate::wire::*;

#[tokio::test]
async fn only_a_complete_reply_ends_without_an_error() {
    let (open, json) = (start() + &say(0, "Hi"), r#"{"content":[{"type":"text","text":"Hi"}]}"#);
    let cases = [
        (vec![Ok(open.clone()), Ok(end(0)), Ok(stop().trim_end().into())], "Hi"),
        (vec![Ok(json[..9].into()), Ok(json[9..].into())], "Hi"),
        (vec![Ok(open.clone()), Ok(end(0)), Ok(stop()), Err("reset")], "Hi"),
        (vec![Ok(open.clone()), Ok(stop()), Err("reset")], "Hi truncated"),
        (vec![Ok(open.clone()), Ok(reason("end_turn")), Err("reset")], "Hi reset"),
        (vec![Ok(open.clone())], "Hi truncated"),
        (vec![Ok(open.clone()), Ok(overloaded()), Ok(say(0, "!"))], "Hi overloaded"),
    ];
    for (chunks, wanted) in cases {
        let seen = EventStream::new(stream::iter(chunks)).map(|item| match item {
            Ok(event) => event.text().unwrap_or_default().to_owned(),
            Err(StreamError::Body(error)) => format!(" {error}"),
            Err(StreamError::Decode(error)) => format!(" {}", error.kind()),
        });
        assert_eq!(seen.collect::<String>().await, wanted);
    }
}

#[tokio::test]
async fn a_cancelled_wait_loses_nothing() {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel::<Result<String, String>>();
    let mut events = EventStream::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
    let opening = start();
    sender.send(Ok(opening[..30].into())).unwrap();
    assert!(events.next_event().now_or_never().is_none());
    sender.send(Ok(opening[30..].into())).unwrap();
    assert_eq!(events.next_event().await.unwrap().unwrap().kind(), "message_start");
    assert_eq!(events.decoder().raw(), opening.as_bytes());
}
