use std::time::Duration;

use flashwire::{Client, ErrorKind, Pacer, Request};
use flashwire_mock::{Mock, Reply};
use tokio::task::JoinSet;
use tokio::time::timeout;

fn paced(mock: &Mock, pacer: Pacer) -> Client {
    let client = Client::builder().base_url(mock.url()).key("test").build().unwrap();
    client.with(|options| options.pacer(pacer))
}

fn request() -> Request {
    Request::new("model").max_tokens(100).user("Hello")
}

/// The pacer holds the request back for longer than its caller will wait.
async fn assert_held_back(client: &Client) {
    let hasty = client.with(|options| options.deadline(Duration::from_millis(100)));
    let error = hasty.send(&request()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.delivery() == flashwire::Delivery::NotSent, error.may_be_billed()),
        (ErrorKind::Timeout, true, false)
    );
}

#[tokio::test]
async fn a_stream_holds_its_place_until_it_ends_or_is_dropped() {
    let mock = Mock::start().unwrap();
    let client = paced(&mock, Pacer::new().in_flight(1));

    let mut read = client.stream(&request()).await.unwrap();
    assert_held_back(&client).await;
    while read.next().await.unwrap().is_some() {}

    let dropped = client.stream(&request()).await.unwrap();
    assert_held_back(&client).await;
    drop(dropped);

    mock.push(Reply::error(400, "no"));
    client.send(&request()).await.unwrap_err();
    client.send(&request()).await.unwrap();
    assert_eq!(mock.request_count(), 4);
}

#[tokio::test]
async fn each_limit_and_each_header_holds_back_the_next_request() {
    let spent = |of: &str| {
        let reply = Reply::text("Hi").header(format!("x-ratelimit-remaining-{of}"), 0);
        reply.header(format!("x-ratelimit-reset-{of}"), "5m")
    };
    for (pacer, reply) in [
        (Pacer::new().requests_per_minute(1), Reply::text("Hi")),
        // The guess is paid off within milliseconds; the reply's usage is not.
        (
            Pacer::new().tokens_per_minute(100_000),
            Reply::text("word ".repeat(100_000)).delta_len(1 << 16),
        ),
        (Pacer::new(), spent("requests")),
        (Pacer::new(), spent("tokens")),
        (Pacer::new(), Reply::error(429, "slow down").header("retry-after", 300)),
        (Pacer::new(), Reply::error(529, "busy").header("retry-after", 300)),
    ] {
        let mock = Mock::builder().reply(reply).start().unwrap();
        let client = paced(&mock, pacer);
        let _first = client.send(&request()).await;
        assert_held_back(&client.clone()).await;
        assert_eq!(mock.request_count(), 1);
    }
}

#[tokio::test]
async fn a_retry_waits_its_turn_too() {
    let mock = Mock::builder()
        .reply(Reply::error(500, "oops").header("retry-after-ms", 1))
        .start()
        .unwrap();
    let client = paced(&mock, Pacer::new().requests_per_minute(1));
    let client = client.with(|options| options.deadline(Duration::from_secs(1)));
    assert_eq!(client.send(&request()).await.unwrap_err().kind(), ErrorKind::Server);
    assert_eq!(mock.request_count(), 1);
}

#[tokio::test]
async fn callers_who_give_up_leave_the_queue_in_working_order() {
    let mock = Mock::start().unwrap();
    let client = paced(&mock, Pacer::new().in_flight(1));
    let first = client.stream(&request()).await.unwrap();
    let mut callers = JoinSet::new();
    for millis in [1, 60_000, 2, 60_000] {
        let client = client.clone();
        callers.spawn(async move {
            timeout(Duration::from_millis(millis), client.send(&request())).await.is_ok()
        });
    }
    for _ in 0..2 {
        assert!(!callers.join_next().await.unwrap().unwrap());
    }
    drop(first);
    assert_eq!(callers.join_all().await, [true, true]);
}

#[tokio::test]
async fn setting_a_limit_leaves_earlier_clones_alone() {
    let (mock, pacer) = (Mock::start().unwrap(), Pacer::new());
    let client = paced(&mock, pacer.clone());
    let _slow = pacer.requests_per_minute(1);
    for _ in 0..2 {
        let hasty = client.with(|options| options.deadline(Duration::from_secs(30)));
        hasty.send(&request()).await.unwrap();
    }
}
