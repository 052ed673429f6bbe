use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use flashwire::ErrorKind::{self, *};
use flashwire::decode::Anomaly::EarlierAttemptMayBeBilled;
use flashwire::{Attempt, Delivery, Hook};
use flashwire_mock::{Envelope, Failure, Mock, Reply};

use crate::support::{Timetable, client, frames, hello, mock, rich_message};

const PAID: &str = r#"{"content":[{"type":"text","text":"Hi"}],"error":{"message":"late"}}"#;

#[tokio::test]
async fn what_was_turned_away_is_sent_again_unseen() {
    let firsts = [
        Reply::error(429, "slow down").header("retry-after-ms", 5),
        Reply::error(529, "busy").header("retry-after", "Thu, 01 Jan 1970 00:00:00 GMT"),
        Reply::error(502, "the API's own report"),
        Failure::new(503, "Unavailable").envelope(Envelope::Html).into(),
        Failure::new(521, "Web server is down").envelope(Envelope::Html).into(),
        Reply::raw(r#"{"base_resp":{"status_code":1002,"status_msg":"rpm"}}"#),
        Reply::default().fail_after(1, Failure::overloaded()),
        Reply::error(409, "locked").header("x-should-retry", "true"),
    ];
    for first in firsts {
        let mock = mock([first, Reply::text("fine")]);
        let mut stream = client(&mock).stream(&hello()).await.unwrap();
        let mut starts = 0;
        while let Some(event) = stream.next().await.unwrap() {
            starts += usize::from(event.kind() == "message_start");
        }
        let reply = stream.finish().await.unwrap();
        assert_eq!((reply.text().as_str(), reply.attempts(), starts), ("fine", 2, 1));
        let sent = mock.requests();
        assert_eq!(sent[0].body, sent[1].body);
    }
}

#[tokio::test]
async fn nothing_else_is_sent_twice() {
    let cases: Vec<(Reply, ErrorKind, bool, &str)> = vec![
        (Reply::error(500, "insufficient balance (1008)"), Quota, false, "max_tokens"),
        (Reply::error(401, "no"), Authentication, false, "given in code"),
        (Reply::error(404, "no"), NotFound, false, "/v1/messages"),
        (Reply::error(504, "late"), Timeout, true, "504"),
        (Reply::error(500, "no").header("x-should-retry", "false"), Server, false, "500"),
        (Reply::error(429, "no").header("retry-after", 61), RateLimit, false, "61s"),
        (Reply::error(429, "no").header("retry-after", "inf"), RateLimit, false, "in 31536000s"),
        (Reply::raw("").status(308).header("location", "/there"), Config, false, "/there"),
        (Reply::raw("x".repeat(2 << 20)).status(503), Limit, false, "1048576"),
        (Reply::raw("<title>Wi-Fi</title>"), Malformed, true, "Wi-Fi"),
        (Reply::raw("\x1b\x03").header("content-encoding", "br"), Malformed, true, "br"),
        (Reply::raw(""), Truncated, true, ""),
        (Failure::new(502, "Bad Gateway").envelope(Envelope::Html).into(), Server, true, "billed"),
        (Reply::error(400, "below the minimum (1024)"), InvalidRequest, false, "minimum"),
        (Reply::raw(PAID).status(500).header("x-should-retry", "true"), Server, true, "late"),
        (Reply::raw(PAID), Server, true, "late"),
        (Reply::hang_up(), Connect, true, "billed"),
        (Reply::default().fail_after(5, Failure::overloaded()), Overloaded, true, "verloaded"),
    ];
    for (reply, kind, billed, word) in cases {
        let mock = mock([reply]);
        let error = client(&mock).send(&hello()).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.may_be_billed(), mock.request_count()),
            (kind, billed, 1),
            "{error}"
        );
        let words = error.to_string();
        assert!(words.contains(word) && words.len() < 1300, "{error}");
        assert_eq!(words.contains("billed") && !words.contains("Try again"), billed, "{error}");
    }
}

const BUSY: &str = "data: {\"error\":{\"type\":\"overloaded_error\",\"message\":\"busy\"}}\n\n";

#[tokio::test]
async fn a_reply_that_follows_a_failure_is_kept_and_not_asked_for_again() {
    let frames = frames(&rich_message());
    let (start, rest) = (&*frames[0], &*frames[1..].concat());
    let failing_start = start.replace(r#""id":"#, r#""base_resp":{"status_code":1000},"id":"#);
    let bodies = [[&failing_start, "", rest], [start, BUSY, rest], [BUSY, start, rest]];
    for (body, status) in bodies.into_iter().flat_map(|body| [(body, 200), (body, 500)]) {
        let mock = mock([Reply::raw(body.concat()).status(status)]);
        let error = client(&mock).send(&hello()).await.unwrap_err();
        assert_eq!((error.delivery(), mock.request_count()), (Delivery::Worked, 1), "{body:?}");
        let partial = error.partial().unwrap();
        assert_eq!(partial.content, rich_message().content);
        assert!(partial.answer().is_err() && partial.usage.output_tokens == Some(7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stays_open_after_a_failure_is_no_refusal() {
    let frames = frames(&rich_message());
    for (second, delivery) in [(1, Delivery::Worked), (60, Delivery::Unknown)] {
        let server = Timetable(vec![(0, frames[0].clone() + BUSY), (second, frames[1..].concat())]);
        let error = server.client().send(&hello()).await.unwrap_err();
        assert_eq!((error.kind(), error.delivery(), error.attempts()), (Overloaded, delivery, 1));
    }
}

#[tokio::test]
async fn an_error_keeps_what_the_server_said() {
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    let failure = Reply::error(429, "too fast (1002)").header("retry-after", tomorrow);
    let mock = mock([failure.header("request-id", "r1")]);
    let error = client(&mock).send(&hello()).await.unwrap_err();
    assert!(error.retry_after() > Some(Duration::from_secs(86_000)));
    assert!(error.body().unwrap().contains("too fast"));
    let object = serde_json::to_value(&error).unwrap();
    let fields =
        ["kind", "status", "code", "type", "request_id"].map(|name| object[name].to_string());
    assert_eq!(fields.join(" "), r#""rate_limit" 429 "1002" "rate_limit_error" "r1""#);
}

#[tokio::test]
async fn an_outage_drains_the_budget_that_clones_share() {
    let mock = Mock::builder().respond(|_| Reply::error(503, "down")).start().unwrap();
    let client = client(&mock);
    for _ in 0..80 {
        assert_eq!(client.clone().send(&hello()).await.unwrap_err().kind(), Overloaded);
    }
    assert_eq!(mock.request_count(), 80 + 100);
}

#[tokio::test]
async fn a_request_that_fails_its_checks_is_sent_only_when_they_are_off() {
    let mock = mock([]);
    let (client, request) = (client(&mock), hello().temperature(3.0));
    let error = client.send(&request).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.delivery() == flashwire::Delivery::NotSent, mock.request_count()),
        (InvalidRequest, true, 0)
    );
    let error = client.with(|options| options.check(false)).send(&request).await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (InvalidRequest, Some(400)));

    let cut = hello().assistant(flashwire::Block::incomplete_tool_use(
        "c".into(),
        "t".into(),
        "{".into(),
    ));
    assert!(
        client.with(|options| options.check(false)).send(&cut).await.unwrap_err().delivery()
            == flashwire::Delivery::NotSent
    );
}

#[tokio::test]
async fn an_unknown_delivery_is_sent_again_on_request_and_is_not_forgotten() {
    let page = || Reply::from(Failure::new(502, "Bad Gateway").envelope(Envelope::Html));
    let with = |mock: &Mock| client(mock).with(|options| options.retry_unconfirmed(true));
    for first in [page(), Reply::hang_up(), Reply::raw(""), Reply::error(504, "late")] {
        let reply = with(&mock([first])).send(&hello()).await.unwrap();
        assert_eq!((reply.attempts(), reply.anomalies()), (2, &[EarlierAttemptMayBeBilled][..]));
    }
    let then_refused = mock([page(), Reply::error(400, "no")]);
    let error = with(&then_refused).send(&hello()).await.unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (InvalidRequest, Delivery::Unknown));
    let cut = mock([Reply::default().cut_after(900)]);
    let error = with(&cut).send(&hello()).await.unwrap_err();
    assert_eq!((error.delivery(), error.attempts()), (Delivery::Worked, 1));
}

#[tokio::test]
async fn any_clock_that_runs_out_before_the_request_has_left_means_not_sent() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    let client = flashwire::Client::builder().base_url(url).build().unwrap();
    let soon = Duration::from_millis(50);
    for client in [
        client.with(|options| options.idle_timeout(soon).retries(0)),
        client.with(|options| options.deadline(soon)),
    ] {
        let error = client.send(&hello()).await.unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (Timeout, Delivery::NotSent), "{error}");
    }
}

#[tokio::test]
async fn a_hook_sees_every_attempt_and_cannot_make_a_call_pay_twice() {
    #[derive(Default)]
    struct Insistent(Mutex<Vec<Delivery>>);

    impl Hook for Insistent {
        fn ended(&self, attempt: &Attempt<'_>) {
            self.0.lock().unwrap().push(attempt.delivery());
        }

        fn insists(&self, _: &flashwire::Error) -> bool {
            true
        }
    }

    let mock = mock([Reply::error(400, "no"), Reply::error(529, "busy"), Reply::hang_up()]);
    let hook = Arc::new(Insistent::default());
    let client = client(&mock).with(|options| options.retries(0).hook(hook.clone()));
    assert_eq!(client.send(&hello()).await.unwrap_err().attempts(), 3);
    client.send(&hello()).await.unwrap();
    drop(client.stream(&hello()).await.unwrap());
    use Delivery::*;
    assert_eq!(*hook.0.lock().unwrap(), [Refused, Refused, Unknown, Worked, Unknown]);
}

#[tokio::test]
async fn an_error_has_its_source_and_streams_can_be_shared() {
    fn assert_shareable<T: Send + Sync>(_: &T) {}

    let nowhere = flashwire::Client::builder().base_url(crate::support::NOBODY).build().unwrap();
    let error = nowhere.with(|options| options.retries(0)).send(&hello()).await.unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().is::<flashwire::transport::Error>());

    let mock = mock([]);
    let stream = client(&mock).stream(&hello()).await.unwrap();
    assert_shareable(&stream);
    assert_shareable(&stream.into_text());
    let items = futures_util::stream::iter([((), hello())]);
    assert_shareable(&flashwire::bulk::Bulk::new(&nowhere).send(items));
}
