//! The clocks, on simulated time.

use std::time::Duration;

use flashwire::{Error, ErrorKind};
use flashwire_mock::Reply;
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Timetable, client, frames, hello, mock, rich_message};

const PING: &str = "data: {\"type\":\"ping\"}\n\n";

const EMPTY_DELTA: &str = "data: {\"type\":\"content_block_delta\",\"index\":0,\
    \"delta\":{\"type\":\"thinking_delta\",\"thinking\":\"\"}}\n\n";

/// The first three events at once, then `filler` each 100 s, then the rest at second `end`.
fn reply_with_gap(filler: &str, end: u64) -> Timetable {
    let frames = frames(&rich_message());
    let mut chunks = vec![(0, frames[..3].concat())];
    chunks.extend(
        (100..end).step_by(100).filter(|_| !filler.is_empty()).map(|at| (at, filler.to_owned())),
    );
    chunks.push((end, frames[3..].concat()));
    Timetable(chunks)
}

#[track_caller]
fn assert_timeout(error: &Error, clock: &str) {
    assert_eq!(error.kind(), ErrorKind::Timeout, "{error}");
    assert!(error.to_string().contains(clock) && error.may_be_billed(), "{error}");
}

#[tokio::test(start_paused = true)]
async fn each_default_clock_runs_out_when_it_should() {
    let cases = [
        ("", true, 600, "idle"),
        ("", false, 3600, "idle"),
        (PING, true, 900, "stall"),
        (": keep-alive\n\n", true, 900, "stall"),
        ("data: {\"type\":\"heartbeat\"}\n\n", true, 900, "stall"),
        (EMPTY_DELTA, true, 900, "stall"),
    ];
    for (filler, streamed, limit, clock) in cases {
        let request = hello().stream(streamed);
        let in_time = reply_with_gap(filler, limit - 1).client().send(&request).await.unwrap();
        assert_eq!(*in_time, rich_message());

        let start = Instant::now();
        let error = reply_with_gap(filler, limit + 1).client().send(&request).await.unwrap_err();
        assert_timeout(&error, clock);
        assert_eq!(start.elapsed().as_secs(), limit);
        assert_eq!(error.partial().unwrap().thinking(), "Weather:");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_drips_in_is_no_stall_but_pings_that_do_are() {
    let dripping = |body: String| {
        let chunks = (0..).step_by(10).zip(body.chars().map(String::from));
        Timetable(chunks.collect()).client()
    };
    let whole = frames(&rich_message()).concat();
    assert_eq!(*dripping(whole.clone()).send(&hello()).await.unwrap(), rich_message());
    assert_timeout(&dripping(PING.repeat(4) + &whole).send(&hello()).await.unwrap_err(), "stall");
}

#[tokio::test(start_paused = true)]
async fn heartbeats_that_are_split_between_reads_are_a_stall() {
    let beat = "event: heartbeat\ndata: {\"type\":\"heartbeat\",\"at\":1712345678}\n";
    let first = (0, frames(&rich_message())[..3].concat() + beat);
    let beats = (100..5000).step_by(100).map(|second| (second, format!("\n{beat}")));
    let (server, start) = (Timetable([first].into_iter().chain(beats).collect()), Instant::now());
    assert_timeout(&server.client().send(&hello()).await.unwrap_err(), "stall");
    assert_eq!(start.elapsed().as_secs(), 900);
}

#[tokio::test(start_paused = true)]
async fn a_slow_caller_causes_no_timeout() {
    let mut stream = reply_with_gap(PING, 5000).client().stream(&hello()).await.unwrap();
    while stream.next().await.unwrap().is_some() {
        sleep(Duration::from_secs(95)).await;
    }
    assert_eq!(*stream.finish().await.unwrap(), rich_message());
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_gives_up_waiting_and_comes_back_late_finds_what_arrived() {
    let mut stream = reply_with_gap("", 50).client().stream(&hello()).await.unwrap();
    while timeout(Duration::from_secs(1), stream.next()).await.is_ok() {}
    sleep(Duration::from_secs(5000)).await;
    assert_eq!(*stream.finish().await.unwrap(), rich_message());
}

#[tokio::test(start_paused = true)]
async fn cancelling_and_repeating_next_prevents_no_timeout() {
    for (filler, clock) in [("", "idle"), (PING, "stall")] {
        let mut stream = reply_with_gap(filler, 5000).client().stream(&hello()).await.unwrap();
        let error = loop {
            match timeout(Duration::from_secs(7), stream.next()).await {
                Ok(Err(error)) => break error,
                Ok(Ok(None)) => panic!("the reply ended"),
                Ok(Ok(Some(_))) | Err(_) => {}
            }
        };
        assert_timeout(&error, clock);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_a_healthy_stream() {
    let dripping = Timetable((0..).zip(frames(&rich_message())).collect()).client();
    let client = dripping.with(|options| options.deadline(Duration::from_millis(4500)));
    assert_timeout(&client.send(&hello()).await.unwrap_err(), "deadline");
    let forever =
        dripping.with(|options| options.deadline(Duration::MAX).idle_timeout(Duration::MAX));
    assert!(forever.send(&hello()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_quarter_second_after_message_stop_is_kept_for_a_late_error() {
    let error =
        "data: {\"type\":\"error\",\"error\":{\"type\":\"api_error\",\"message\":\"late\"}}\n\n";
    let with_trailer = |second, trailer: &str| {
        Timetable(vec![(0, frames(&rich_message()).concat()), (second, trailer.to_owned())])
            .client()
    };
    let failed = with_trailer(0, error).send(&hello()).await.unwrap_err();
    assert_eq!(
        (failed.kind(), &failed.partial().unwrap().content),
        (ErrorKind::Server, &rich_message().content)
    );
    for client in [with_trailer(1, error), with_trailer(0, "data: garbage\n\n")] {
        let start = Instant::now();
        assert_eq!(*client.send(&hello()).await.unwrap(), rich_message());
        assert_eq!(start.elapsed().as_millis() / 10, 25);
    }
}

#[tokio::test]
async fn waiting_for_headers_is_idle_time_and_is_retried_only_on_request() {
    let late = || Reply::default().delay(Duration::from_secs(30));
    let mock = mock([late(), late()]);
    let client = client(&mock).with(|options| options.idle_timeout(Duration::from_millis(300)));
    let error = client.send(&hello()).await.unwrap_err();
    assert_timeout(&error, "idle");
    assert_eq!(error.attempts(), 1);
    let persistent = client.with(|options| options.retry_unconfirmed(true).retries(20));
    assert!(persistent.send(&hello()).await.unwrap().attempts() > 1);
}

#[tokio::test(start_paused = true)]
async fn ten_seconds_of_nothing_after_the_stop_reason_end_the_reply() {
    let mut frames = frames(&rich_message());
    frames.pop();
    for filler in ["", PING] {
        let pings = (1..100).map(|second| (second, filler.to_owned()));
        let chunks = [(0, frames.concat())].into_iter().chain(pings).collect();
        let start = Instant::now();
        let reply = Timetable(chunks).client().send(&hello()).await.unwrap();
        assert_eq!((&*reply, start.elapsed().as_secs()), (&rich_message(), 10));
        assert_eq!(reply.anomalies(), [flashwire::decode::Anomaly::PingsAfterStopReason]);
    }
}
