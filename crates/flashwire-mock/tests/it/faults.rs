use std::time::Duration;

use flashwire_mock::{Envelope, Failure, Mock, Reply};
use flashwire_protocol::{ApiError, ErrorKind, Event};
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::support::{connect, eventually, hello, messages, play, send};

const MOMENT: Duration = Duration::from_millis(30);
const FOREVER: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn each_envelope_reads_as_its_kind() {
    let failure = |status, envelope| Failure::new(status, "a <cause>").envelope(envelope);
    let cases = [
        (failure(529, Envelope::MiniMax), 529, ErrorKind::Overloaded),
        (failure(500, Envelope::MiniMax).code(1008), 500, ErrorKind::Quota),
        (failure(400, Envelope::EvoLink).code("content_filter"), 400, ErrorKind::ContentFilter),
        (failure(429, Envelope::EvoLinkNumeric), 429, ErrorKind::RateLimit),
        (failure(200, Envelope::BaseResp).code(1004), 200, ErrorKind::Authentication),
        (failure(413, Envelope::Files), 413, ErrorKind::TooLarge),
        (failure(502, Envelope::Html), 502, ErrorKind::Server),
    ];
    for (failure, status, kind) in cases {
        let words = if status == 502 { "a &lt;cause>" } else { "a <cause>" };
        let seen = play(failure, &hello()).await;
        let error = ApiError::new(Some(seen.status), &seen.text());
        assert_eq!((seen.status, error.kind()), (status, kind), "{seen:?}");
        assert!(seen.text().contains(words), "{seen:?}");
    }
}

#[tokio::test]
async fn headers_replace_the_mocks_own_unless_they_are_invalid() {
    let reply = Reply::raw("hi").status(418).header("Content-Type", "text/plain").header("x-n", 3);
    let seen = play(reply, &hello()).await;
    assert_eq!(seen.status, 418);
    assert_eq!(seen.headers.get_all("content-type").iter().collect::<Vec<_>>(), ["text/plain"]);
    assert_eq!(seen.headers["x-n"], "3");

    for reply in [Reply::default().header("x", "a\r\nb: c"), Reply::default().status(7)] {
        let seen = play(reply, &hello()).await;
        assert!(seen.status == 500 && seen.text().contains("cannot be sent"), "{seen:?}");
    }
}

#[tokio::test]
async fn a_cut_at_any_byte_delivers_all_that_is_before_it() {
    let mock = Mock::builder().record(false).start().unwrap();
    for body in ["data: one\n\ndata: two\n\n", r#"{"a":1}"#] {
        for bytes in 0..=body.len() {
            mock.push(Reply::raw(body).cut_after(bytes));
            let seen = send(&mock, messages(&hello())).await;
            assert_eq!(seen.text(), body[..bytes]);
            assert_eq!(seen.whole, body.starts_with('{') && bytes == body.len());
        }
    }
}

#[tokio::test]
async fn a_cut_waits_for_more_than_the_socket_holds() {
    let seen =
        play(Reply::raw(format!("{{{}", " ".repeat(9 << 20))).cut_after(8 << 20), &hello()).await;
    assert_eq!((seen.chunks.concat().len(), seen.whole), (8 << 20, false));
}

#[tokio::test]
async fn a_stream_fails_midway_and_a_plain_reply_outright() {
    let reply = Reply::default().fail_after(4, Failure::overloaded());
    let events = play(reply.clone(), &hello().stream(true)).await.events();
    assert!(matches!(&events[4..], [Event::Error(error)] if error.kind() == ErrorKind::Overloaded));
    assert_eq!(play(reply, &hello()).await.status, 529);
}

#[tokio::test]
async fn a_hang_up_or_a_delay_gives_no_response() {
    let script = [Reply::hang_up(), Reply::default().delay(FOREVER)];
    let mock = Mock::builder().script(script).start().unwrap();
    let hung_up = connect(&mock).await.send_request(messages(&hello())).await;
    assert!(hung_up.unwrap_err().is_incomplete_message());

    let response = connect(&mock).await.send_request(messages(&hello()));
    eventually(|| mock.request_count() == 2).await;
    assert!(timeout(MOMENT, response).await.is_err());
    eventually(|| mock.connections_open() == 0).await;
}

#[tokio::test]
async fn a_held_body_stays_open_until_the_client_leaves() {
    let two_events = || Reply::raw("data: a\n\ndata: b\n\n");
    let ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n";
    let cases: [(Reply, &[&str], bool); 3] = [
        (two_events().stall_after(3), &["dat"], true),
        (two_events().drip(FOREVER), &["data: a\n\n"], true),
        (two_events().ping_after(3, Duration::from_millis(1)), &["data: a\n\n", ping, ping], false),
    ];
    for (reply, chunks, then_silent) in cases {
        let mock = Mock::builder().reply(reply).close_idle_after(MOMENT * 30).start().unwrap();
        let mut body = connect(&mock).await.send_request(messages(&hello())).await.unwrap();
        for chunk in chunks {
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), chunk);
        }
        assert!(!then_silent || timeout(MOMENT, body.frame()).await.is_err());
        drop(body);
        eventually(|| mock.connections_open() == 0).await;
    }
}

#[tokio::test]
async fn the_rate_limit_refuses_without_using_the_script() {
    let limited = Mock::builder().rate_limit(0).retry_after(Duration::from_millis(1500));
    let mock = limited.respond(|_| unreachable!()).start().unwrap();
    let seen = send(&mock, messages(&hello())).await;
    assert_eq!((seen.status, mock.rate_limited_count()), (429, 1));
    assert_eq!(seen.headers["retry-after"], "2");
}

#[tokio::test]
async fn a_window_takes_its_quota() {
    let mock = Mock::builder().window(2, Duration::from_secs(3600)).start().unwrap();
    for status in [200, 200, 429] {
        assert_eq!(send(&mock, messages(&hello())).await.status, status);
    }
}

#[tokio::test]
async fn a_request_is_in_flight_until_its_reply_ends() {
    let stalled = Reply::default().stall_after(10);
    let mock = Mock::builder().max_in_flight(1).reply(stalled).start().unwrap();
    let mut connection = connect(&mock).await;
    let response = connection.send_request(messages(&hello())).await.unwrap();
    assert_eq!(send(&mock, messages(&hello())).await.status, 429);

    drop((response, connection));
    eventually(|| mock.connections_open() == 0).await;
    for _ in 0..2 {
        assert_eq!(send(&mock, messages(&hello())).await.status, 200);
    }
}

#[tokio::test]
async fn a_seed_decides_which_requests_are_refused_at_random() {
    let mut runs = Vec::new();
    for seed in [1, 1, 2] {
        let mock = Mock::builder().refuse_at_random(0.25, 529, seed).start().unwrap();
        let mut statuses = Vec::new();
        for _ in 0..80 {
            statuses.push(send(&mock, messages(&hello())).await.status);
        }
        let refused = statuses.iter().filter(|status| **status == 529).count();
        assert!((10..=30).contains(&refused), "{refused}");
        assert_eq!(mock.rate_limited_count(), refused);
        runs.push(statuses);
    }
    assert!(runs[0] == runs[1] && runs[0] != runs[2]);
}
