//! What reaches logs: the span's fields, and never the key or the prompt.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use flashwire::http::HeaderValue;
use flashwire::{Client, Request};
use flashwire_mock::{Envelope, Failure, Reply};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::{KEY, client, mock, rich_message};

/// Keeps what one thread logs. The other tests share the subscriber, and some count their memory.
#[derive(Clone)]
struct Log(Arc<Mutex<Vec<u8>>>, ThreadId);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if thread::current().id() == self.1 {
            self.0.lock().unwrap().extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn no_debug_error_or_trace_holds_the_key_even_when_it_is_echoed() {
    let log = Log(Arc::default(), thread::current().id());
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::CLOSE);
    // Global, since other tests' threads can otherwise switch the shared span off.
    tracing::subscriber::set_global_default(
        subscriber.with_writer(move || writer.clone()).finish(),
    )
    .unwrap();

    let mut echoes = vec![
        Reply::error(401, format!("bad key {KEY}")).header("x-request-id", KEY),
        Reply::error(400, format!("{}{KEY}", "x".repeat(985))),
        Reply::raw(format!(r#"{{"error":{{"message":"\u0073{}"}}}}"#, &KEY[1..])).status(400),
        Failure::new(403, "no").envelope(Envelope::Html).code(KEY).into(),
        Reply::raw(format!(r#"{{"other":"\u0073{}"}}"#, &KEY[1..])).status(400),
        Failure::new(400, "no").error_type(KEY).into(),
        Reply::default().fail_after(5, Failure::new(500, KEY)),
        Reply::raw("").status(302).header("location", format!("/login?key={KEY}")),
        Reply::raw(format!("data: {{\"type\":\"content_block_stop\",\"index\":\"{KEY}\"}}\n\n")),
    ];
    echoes.extend(
        (0..300).step_by(7).map(|before| Reply::raw(format!("<p>{}{KEY}", "x".repeat(before)))),
    );
    let failures = echoes.len();
    let good = Reply::message(rich_message()).header("request-id", KEY);
    let mock = mock(echoes.into_iter().chain([Reply::error(529, KEY), good]));
    let client =
        client(&mock).with(|options| options.header("x-token", HeaderValue::from_static(KEY)));
    let request = Request::new("secrets-model").user("a private prompt");

    let mut shown = format!("{client:?} {:?}", Client::builder().key(KEY));
    for _ in 0..failures {
        let error = client.send(&request).await.unwrap_err();
        shown += &format!(
            "{error} {error:?} {:?} {:?} {}",
            error.headers(),
            error.body(),
            serde_json::json!(error)
        );
    }
    let stream = client.stream(&request).await.unwrap();
    shown += &format!("{stream:?} {:?}", stream.headers());
    shown += &format!("{:?}", stream.finish().await.unwrap());

    let trace = String::from_utf8_lossy(&log.0.lock().unwrap()).into_owned();
    assert!(!trace.contains("private prompt"));
    for text in [&shown, &trace] {
        for part in [&KEY[..10], &KEY[KEY.len() - 10..]] {
            assert_eq!(text.find(part).map(|at| &text[at.saturating_sub(200)..at + 10]), None);
        }
    }
    let closed = trace.lines().rfind(|line| line.contains("secrets-model")).unwrap();
    for field in [
        "gen_ai.operation.name=\"chat\"",
        "gen_ai.provider.name=\"evolink\"",
        "gen_ai.usage.input_tokens=5",
        "gen_ai.usage.output_tokens=7",
        "gen_ai.response.finish_reasons=\"tool_use\"",
        "gen_ai.response.time_to_first_chunk=",
        "http.request.resend_count=1",
        "gen_ai.request.stream=true",
        "server.address=\"127.0.0.1\" server.port=",
    ] {
        assert!(closed.contains(field), "no {field} in {closed}");
    }
    assert!(trace.contains("error.type=\"authentication\""));
}

#[tokio::test]
async fn no_secret_survives_in_a_reply_an_event_a_note_or_a_partial_message() {
    let secrets = [KEY, "query-0123456789", "header-0123456789", "cookie-0123456789"];
    for secret in secrets {
        let mut message = rich_message();
        message.id = format!("id {secret}");
        message.extra.insert("debug", serde_json::json!({ "sent": secret }));
        message.usage.extra.insert(secret, serde_json::json!(1));
        let mut frames = crate::support::frames(&message);
        let unknown = serde_json::json!({"type": "content_block_delta", "index": 0, "delta": {"type": secret}});
        frames.insert(2, format!("data: {unknown}\n\n"));
        let mock = mock([
            Reply::raw(frames.concat()),
            Reply::raw(frames[..5].concat()),
            Reply::raw("").status(301).header("location", format!("/v2?token={secret}")),
        ]);
        let client =
            Client::builder().base_url(format!("{}?v=1&token={}", mock.url(), secrets[1])).key(KEY);
        let client = client.build().unwrap().with(|_| {
            flashwire::Options::default()
                .header("x-gateway-auth", format!("Bearer {}", secrets[2]).parse().unwrap())
                .header("cookie", format!("a=b; session={}", secrets[3]).parse().unwrap())
        });

        let request = Request::new("m").user("Hi");
        let (mut stream, mut shown) = (client.stream(&request).await.unwrap(), String::new());
        while let Some(event) = stream.next().await.unwrap() {
            shown += &event.to_json();
        }
        let reply = stream.finish().await.unwrap();
        assert_eq!((&reply.content, reply.anomalies().len()), (&message.content, 1));
        shown += &format!("{reply:?} {}", reply.to_json());
        for _ in 0..2 {
            let error = client.send(&request).await.unwrap_err();
            shown += &format!("{error} {:?} {:?}", error.headers(), error.partial());
        }
        assert!(shown.contains("[redacted]") && !shown.contains(&secret[4..]), "{shown}");
    }
}

#[tokio::test]
async fn a_placeholder_key_garbles_no_name_in_a_reply() {
    let mock = mock([Reply::tool_call("run_tests", serde_json::json!({}))]);
    let client = Client::builder().base_url(mock.url()).key("test").build().unwrap();
    let reply = client.send(&Request::new("m").user("Hi")).await.unwrap();
    assert_eq!(reply.tool_calls().next().unwrap().name, "run_tests");
}
