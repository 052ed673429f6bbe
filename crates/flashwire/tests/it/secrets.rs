//! What reaches logs: the span's fields, and never the key or the prompt.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use flashwire::http::HeaderValue;
use flashwire::transport::Transport;
use flashwire::{Client, ErrorKind, Request};
use flashwire_mock::{Envelope, Failure, Mock, Reply};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::allocations::{live_on_this_thread, take_peak};
use crate::support::{KEY, Timetable, client, frames, hello, mock, rich_message};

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
        let mut frames = frames(&message);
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

/// A client with this end to its URL and this header.
fn client_with(mock: &Mock, url_end: &str, header: &str) -> Client {
    let client = Client::builder().base_url(format!("{}{url_end}", mock.url())).key("k");
    let (name, value) = header.split_once(": ").unwrap_or(("x-nothing", ""));
    let name: flashwire::http::HeaderName = name.parse().unwrap();
    client.build().unwrap().with(|options| options.header(name, value.parse().unwrap()))
}

#[tokio::test]
async fn a_secret_is_hidden_however_it_is_given_and_echoed() {
    let cases = [
        ("", "x-secret: correct-horse staple", "correct-horse staple", "horse"),
        ("", "x-auth: Custom abc123", "abc123", "abc123"),
        ("", "x-upstream-auth: Basic Ym9iOmh1bnRlcjI=", "bob:hunter2", "hunter2"),
        ("", "x-api-key-2: abc/def+ghi", "abc%2Fdef%2Bghi", "def"),
        ("", "x-api-key: abcdefghijk", r"\\u0061b\u0063defghij\u006B", "def"),
        ("", "x-api-key: abcdefghijk", "ABCDEFGHIJK", "DEF"),
        ("?q=abc+def+ghi+jkl", "", "abc def ghi jkl", "def"),
        ("?key=hunter2", "", "hunter2", "hunter2"),
        ("/a1b2c3d4e5f6g7", "", "", "c3d4"),
    ];
    for (url_end, header, echo, part) in cases {
        let body = format!(r#"{{"error":{{"message":"no: {echo}"}}}}"#);
        let echoing = move |_: &_| Reply::raw(body.clone()).status(404).header("x-echo", echo);
        let mock = Mock::builder().respond(echoing).start().unwrap();
        let error = client_with(&mock, url_end, header).send(&hello()).await.unwrap_err();
        let shown = format!("{error} {:?} {:?}", error.body(), error.headers());
        assert!(shown.contains("[redacted]") && !shown.contains(part), "{shown}");
    }
}

#[tokio::test]
async fn the_key_is_in_no_name_of_a_header_and_in_no_other_endpoints_answer() {
    let mock = Mock::builder()
        .reply(Reply::default().header(KEY, "1"))
        .route("/v1/models", Reply::raw(format!(r#"{{"data":[{{"id":"m-{KEY}"}}]}}"#)))
        .route(
            "/api/v1/files/upload/stream",
            Reply::raw(format!(r#"{{"data":{{"file_url":"/f?k={KEY}"}}}}"#)),
        );
    let mock = mock.start().unwrap();
    let client = client(&mock);
    assert!(!client.send(&hello()).await.unwrap().headers().contains_key(KEY));
    assert_eq!(client.models().await.unwrap()[0].id, "m-[redacted]");
    let error = client.upload("a.txt", "a").await.unwrap_err();
    assert!(error.to_string().ends_with("/f?k=[redacted]"), "{error}");
}

#[tokio::test]
async fn the_password_of_a_proxy_that_echoes_it_is_hidden() {
    let proxy = mock([Reply::error(400, "Basic Ym9iOmh1bnRlcjI= is bob:hunter2")]);
    let transport = Transport::builder().proxy(format!("http://bob:hunter2@{}", proxy.address()));
    let client = Client::builder().base_url(proxy.url()).transport(transport.build().unwrap());
    let error = client.build().unwrap().send(&hello()).await.unwrap_err();
    assert!(error.to_string().ends_with("Basic [redacted] is bob:[redacted]"), "{error}");
}

#[tokio::test]
async fn what_only_resembles_a_secret_damages_nothing() {
    let mut message = rich_message();
    message.content.push(flashwire::Block::tool_use("c", "delete_files", serde_json::json!({})));
    for (url_end, header) in [
        ("?app=delete_files_bot", ""),
        ("?app=delete_files&deployment=MiniMax-M3.1-Flash", ""),
        ("", "x-api-key: delete_files_0123"),
        ("", "x-bypass-cache: false"),
        ("", "x-token-ttl: 3600"),
        ("", "x-password: 3600"),
    ] {
        let refusal = Reply::error(500, "no").header("x-should-retry", "false");
        let mock = mock([Reply::message(message.clone()), refusal.header("retry-after", 3600)]);
        let client = client_with(&mock, url_end, header);
        assert_eq!(*client.send(&hello()).await.unwrap(), message);
        let error = client.send(&hello()).await.unwrap_err();
        assert_eq!(error.retry_after().map(|wait| wait.as_secs()), Some(3600));
        assert_eq!(error.headers().unwrap()["x-should-retry"], "false");
    }
}

#[tokio::test]
async fn no_credential_leaves_the_machine_over_plain_http_unless_allowed() {
    // This service opens no connection.
    let far = |url_end: &str| {
        let server = Timetable(vec![(0, frames(&rich_message()).concat())]);
        Client::builder().base_url(format!("http://far.invalid{url_end}")).key("").transport(server)
    };
    let with_token = |client: Client| {
        client.with(|options| options.header("x-token", HeaderValue::from_static("abc")))
    };
    assert_eq!(far("?api_key=abc").build().unwrap_err().kind(), ErrorKind::Config);
    let error = with_token(far("?v=1").build().unwrap()).send(&hello()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    let allowed = with_token(far("?api_key=abc").allow_key_over_http(true).build().unwrap());
    allowed.send(&hello()).await.unwrap();

    // The mock's own port, at an address that does not count as loopback.
    let mock = mock([]);
    let proxy = Transport::builder().proxy(format!("http://0.0.0.0:{}", mock.address().port()));
    let client = Client::builder().base_url(mock.url()).key(KEY).transport(proxy.build().unwrap());
    let error = client.build().unwrap().send(&hello()).await.unwrap_err();
    assert_eq!((error.kind(), mock.connections_opened()), (ErrorKind::Config, 0), "{error}");
}

#[tokio::test]
async fn a_reply_that_is_full_of_the_key_takes_at_most_ten_times_its_size() {
    const SIZE: usize = 1 << 20;

    for (key, unit) in [(KEY, KEY), ("xxxx", "x"), ("abcd", "abcd ")] {
        let echo = unit.repeat(SIZE / unit.len());
        let start = format!(r#"{{"type":"message_start","message":{{"debug":"{echo}"}}}}"#);
        for event in [start, format!(r#"{{"error":{{"message":"{echo}"}}}}"#)] {
            let mock = mock([Reply::raw(format!("data: {event}\n\n"))]);
            let client = Client::builder().base_url(mock.url()).key(key).build().unwrap();
            let client = client.with(|options| options.retries(0));
            let before = (take_peak(), live_on_this_thread()).1;
            client.send(&hello()).await.unwrap_err();
            let used = (take_peak() - before) as usize;
            assert!(used < 10 * SIZE, "{used} bytes for {key} in {event:.20}");
        }
    }
}
