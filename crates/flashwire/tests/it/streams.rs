use std::time::{Duration, SystemTime};

use flashwire::decode::Anomaly;
use flashwire::protocol::StopReason;
use flashwire::{Client, Error, ErrorKind, Event, MessageStream};
use flashwire_mock::Reply;
use futures_util::{StreamExt, TryStreamExt};

use crate::support::{client, frames, hello, mock, rich_message};

#[tokio::test]
async fn every_way_of_reading_gives_the_same_reply() {
    let whole = rich_message();
    let events: Vec<_> = whole.to_events(8).into_iter().map(Event::into_owned).collect();
    let mock = mock(std::iter::repeat_n(Reply::events(events.clone()), 5));
    let client = client(&mock);
    crate::support::learn_to_reuse(&client).await;

    let mut borrowed = client.stream(&hello()).await.unwrap();
    for wanted in &events {
        assert_eq!(borrowed.next().await.unwrap().as_ref(), Some(wanted));
    }
    assert_eq!(borrowed.next().await.unwrap(), None);
    assert_eq!(*borrowed.finish().await.unwrap(), whole);

    let mut owned = client.stream(&hello()).await.unwrap().into_events();
    assert_eq!(owned.by_ref().try_collect::<Vec<_>>().await.unwrap(), events);
    assert_eq!(*owned.finish().await.unwrap(), whole);

    let text = client.stream(&hello()).await.unwrap().into_text();
    assert_eq!(text.try_collect::<String>().await.unwrap(), whole.text());
    assert_eq!(mock.connections_opened(), 2);
}

#[tokio::test]
async fn the_other_kind_of_body_is_decoded_and_noted() {
    for (asked, given, notes) in [
        (true, true, vec![]),
        (false, false, vec![]),
        (true, false, vec![Anomaly::JsonInsteadOfStream]),
        (false, true, vec![Anomaly::StreamInsteadOfJson]),
    ] {
        let mock = mock([Reply::text("Hello").stream(given)]);
        let mut text = client(&mock).stream(&hello().stream(asked)).await.unwrap().into_text();
        assert_eq!(text.by_ref().try_collect::<String>().await.unwrap(), "Hello");
        assert_eq!(text.finish().await.unwrap().anomalies(), notes);
    }
}

#[tokio::test]
async fn a_failed_stream_never_turns_into_a_success() {
    let mock = mock([Reply::raw(frames(&rich_message())[..4].concat())]);
    let mut stream = client(&mock).stream(&hello()).await.unwrap();
    while stream.next().await.is_ok_and(|event| event.is_some()) {}
    assert_eq!(stream.next().await.unwrap_err().kind(), ErrorKind::Truncated);
    assert_eq!(stream.finish().await.unwrap_err().partial().unwrap().thinking(), "Weather: 雪?");
}

#[tokio::test]
async fn text_that_the_budget_cut_short_ends_in_an_error() {
    let mock = mock([Reply::text("Hel").stop_reason(StopReason::MaxTokens)]);
    let items: Vec<_> = client(&mock).stream(&hello()).await.unwrap().into_text().collect().await;
    assert!(
        matches!(&items[..], [Ok(text), Err(error)] if text == "Hel" && error.kind() == ErrorKind::Truncated)
    );
}

#[tokio::test]
async fn dropping_a_stream_ends_its_request() {
    let mock = mock([Reply::default().stall_after(900)]);
    let client = client(&mock);
    drop(client.stream(&hello()).await.unwrap());
    crate::scale::until(|| mock.connections_open() == 0).await;
}

#[tokio::test]
async fn rate_limit_headers_are_typed() {
    let reply = Reply::default()
        .header("anthropic-ratelimit-input-tokens-remaining", 2000)
        .header("anthropic-ratelimit-input-tokens-reset", "1970-01-01T00:01:00Z")
        .header("x-ratelimit-limit-requests", 60)
        .header("x-ratelimit-reset-requests", "6m0s")
        .header("x-ratelimit-limit-tokens", "many");
    let mock = mock([reply]);
    let reply = client(&mock).send(&hello()).await.unwrap();
    let at = |seconds| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let limits = flashwire::RateLimits::from_headers(reply.headers(), SystemTime::UNIX_EPOCH);
    assert_eq!((limits.input_tokens.remaining, limits.input_tokens.reset), (Some(2000), at(60)));
    assert_eq!(
        (limits.requests.limit, limits.requests.reset, limits.tokens.limit),
        (Some(60), at(360), None)
    );
    assert_eq!(reply.rate_limits().requests.limit, Some(60));
}

#[test]
fn a_client_works_from_two_runtimes_in_turn() {
    let mock = mock([]);
    let client = client(&mock);
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let kept = runtime();
    for _ in 0..2 {
        assert_eq!(kept.block_on(client.send(&hello())).unwrap().attempts(), 1);
        assert_eq!(runtime().block_on(client.send(&hello())).unwrap().attempts(), 1);
    }
}

#[cfg(feature = "blocking")]
#[test]
fn the_blocking_client_gives_what_the_async_one_does() {
    let mock =
        mock([Reply::error(529, "busy"), Reply::text("one"), Reply::text("two").delta_len(1)]);
    let client = flashwire::blocking::Client::new(client(&mock)).unwrap();
    assert_eq!(client.send(&hello()).unwrap().answer().unwrap(), "one");
    let mut stream = client.stream(&hello()).unwrap();
    let mut text = String::new();
    while let Some(event) = stream.next().unwrap() {
        text.extend(event.text());
    }
    assert_eq!((text.as_str(), stream.finish().unwrap().text().as_str()), ("two", "two"));
}

#[test]
fn the_types_can_cross_threads_and_an_error_is_one_word() {
    fn sendable(_: impl Send) {}
    fn shareable<T: Send + Sync + 'static>() {}

    let client = Client::builder().base_url(crate::support::NOBODY).key("").build().unwrap();
    let request = hello();
    sendable((
        client.send(&request),
        client.stream(&request),
        client.models(),
        client.upload_path("x"),
    ));
    sendable(async |mut stream: MessageStream| stream.next().await.is_ok());
    shareable::<(Client, Error, flashwire::Reply)>();
    assert_eq!(size_of::<Error>(), size_of::<usize>());
}

#[tokio::test]
async fn a_json_reply_that_is_whole_survives_a_body_that_is_not() {
    let json = rich_message().to_json();
    let padded = |len| Reply::raw(format!("{json}  ")).cut_after(len);
    let mock = mock([padded(json.len()), padded(json.len() - 1)]);
    assert_eq!(*client(&mock).send(&hello()).await.unwrap(), rich_message());
    let error = client(&mock).send(&hello()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.delivery()),
        (ErrorKind::Truncated, flashwire::Delivery::Worked)
    );
}

#[tokio::test]
async fn a_plain_body_is_read_whatever_encoding_it_claims() {
    for encoding in ["none", "utf-8", "identity, identity", "gzip"] {
        let mock = mock([Reply::text("fine").header("content-encoding", encoding)]);
        assert_eq!(client(&mock).send(&hello()).await.unwrap().text(), "fine");
    }
}
