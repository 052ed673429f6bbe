//! `Client::relay`, from a caller's request to its response and receipt.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{env, fs};

use bytes::Bytes;
use flashwire::decode::MessageDecoder;
use flashwire::protocol::{ApiError, RawRequest};
use flashwire::transport::RequestBody;
use flashwire::{Client, ErrorKind, Message, Receipt, relay};
use flashwire_mock::{Envelope, Failure, Mock, Reply};
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::support::{KEY, NOBODY, Timetable, client, frames, hello, mock, rich_message};

fn raw(stream: bool) -> RawRequest {
    RawRequest::parse(hello().stream(stream).to_json()).unwrap()
}

fn start(client: &Client, stream: bool) -> (relay::Relay, oneshot::Receiver<Receipt>) {
    let (report, receipt) = oneshot::channel();
    (client.relay(raw(stream)).on_end(|it| report.send(it).unwrap()), receipt)
}

async fn relayed(client: &Client, stream: bool) -> (http::response::Parts, Bytes, Receipt) {
    let (relay, receipt) = start(client, stream);
    let (head, body) = relay.await.into_parts();
    (head, body.collect().await.unwrap().to_bytes(), receipt.await.unwrap())
}

fn decode(body: Bytes) -> Result<Message, flashwire::decode::Error> {
    let mut decoder = MessageDecoder::new();
    decoder.push(body);
    Ok(decoder.finish()?.message)
}

/// An upstream that gives these chunks, and counts how many were taken.
#[derive(Clone, Default)]
struct Chunks(Vec<Bytes>, Arc<AtomicUsize>);

impl Chunks {
    fn client(self) -> Client {
        let client = Client::builder().base_url(NOBODY).key(KEY).transport(self).build().unwrap();
        client.with(|options| options.retries(0))
    }
}

impl tower_service::Service<http::Request<RequestBody>> for Chunks {
    type Response =
        http::Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Request<RequestBody>) -> Self::Future {
        let taken = self.1.clone();
        let chunks = stream::iter(self.0.clone()).inspect(move |_| _ = taken.fetch_add(1, SeqCst));
        ready(Ok(http::Response::new(StreamBody::new(
            chunks.map(|it| Ok(Frame::data(it))).boxed(),
        ))))
    }
}

fn chunked(mut body: Bytes, random: &mut fastrand::Rng) -> Client {
    let (longest, mut chunks) = (1 << random.u8(..14), Vec::new());
    while !body.is_empty() {
        chunks.push(body.split_to(random.usize(1..=longest).min(body.len())));
    }
    Chunks(chunks, Arc::default()).client()
}

/// Our own replies, and the recordings in `FLASHWIRE_CORPUS` if that names a folder.
#[tokio::test]
async fn a_sound_reply_passes_byte_for_byte_with_its_usage_at_any_chunking() {
    fn streams_in(folder: &Path, found: &mut Vec<Bytes>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                streams_in(&path, found);
            } else if path.extension().is_some_and(|it| it == "sse") {
                found.push(fs::read(path).unwrap().into());
            }
        }
    }
    let plain = frames(&rich_message()).concat();
    let odd = format!("\u{feff}: hi\r\r{}: bye", plain.replace('\n', "\r\n"));
    let mut bodies =
        Vec::from([&plain, plain.trim_end(), &odd].map(|it| Bytes::from(it.to_owned())));
    env::var_os("FLASHWIRE_CORPUS").inspect(|corpus| streams_in(corpus.as_ref(), &mut bodies));

    let (mut random, mut sound) = (fastrand::Rng::with_seed(14), 0);
    for body in bodies {
        let message = decode(body.clone()).ok().filter(|it| it.stop_reason.is_some());
        let Some(message) = message.filter(|_| !body.starts_with(b"{")) else { continue };
        for _ in 0..8 {
            let (_, passed, receipt) = relayed(&chunked(body.clone(), &mut random), true).await;
            assert!(passed == body, "{}", String::from_utf8_lossy(&passed));
            assert_eq!(
                (&receipt.usage, &receipt.stop_reason),
                (&message.usage, &message.stop_reason)
            );
        }
        sound += 1;
    }
    eprintln!("{sound} sound streams");
    assert!(sound >= 3);
}

#[tokio::test]
async fn a_reply_cut_anywhere_is_an_error_that_follows_whole_frames() {
    let (frames, mut random) = (frames(&rich_message()), fastrand::Rng::with_seed(3));
    let stop = frames.last().unwrap();
    let before_the_reason = frames[..frames.len() - 2].concat();
    for end in 0..=before_the_reason.len() {
        let cut = &before_the_reason.as_bytes()[..end];
        let polite = if cut.ends_with(b"\n\n") { stop.as_bytes() } else { b"" };
        let (head, body, receipt) =
            relayed(&chunked([cut, polite].concat().into(), &mut random), true).await;
        assert!(receipt.error.is_some() && !receipt.usage.is_final(), "{end}");
        if head.status == 200 {
            assert!(decode(body).unwrap_err().api().is_some(), "{end}");
        } else {
            assert_eq!(
                (head.status.as_u16(), &head.headers["x-should-retry"]),
                (502, &"false".parse().unwrap())
            );
        }
    }
}

#[tokio::test]
async fn nothing_that_an_sdk_would_act_on_passes_if_a_cut_reply_is_called_finished() {
    let frame = |event: Value| format!("data: {event}\n\n");
    let reason = |it| frame(json!({"type": "message_delta", "delta": {"stop_reason": it}}));
    let call = |input: &str, is_incomplete: bool| {
        let block = json!({"type": "tool_use", "id": "c", "name": "purge", "input": {}});
        let delta = json!({"type": "input_json_delta", "partial_json": input});
        frame(json!({"type": "content_block_start", "index": 0, "content_block": block}))
            + &frame(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
            + &frame(json!({"type": "content_block_stop", "index": 0, "incomplete": is_incomplete}))
    };
    let excuse = json!({"type": "text", "text": "[upstream error]"});
    let excuse = frame(json!({"type": "content_block_start", "index": 1, "content_block": excuse}));
    let (cut, mut random) = (r#"{"keep":["a","b"#, fastrand::Rng::with_seed(1));
    for (middle, is_sound) in [
        (call(cut, false) + &reason("tool_use"), false),
        (call("{}", true) + &reason("tool_use"), false),
        (call("", false), false),
        (call(cut, false) + &excuse + &reason("end_turn"), false),
        (call("", false) + &excuse, false),
        (call(cut, false) + &reason("max_tokens") + &reason("end_turn"), false),
        (call(cut, false) + &reason("max_tokens"), true),
    ] {
        let wire =
            frames(&rich_message()).remove(0) + &middle + &frame(json!({"type": "message_stop"}));
        for stream in [true, false] {
            let (_, body, receipt) =
                relayed(&chunked(wire.clone().into(), &mut random), stream).await;
            let body = str::from_utf8(&body).unwrap();
            assert_eq!(
                (receipt.error.is_none(), !body.contains(r#""error""#)),
                (is_sound, is_sound)
            );
            assert_eq!(body.contains("_stop"), is_sound && stream, "{body}");
            assert!(!body.contains("incomplete_tool_use"));
        }
    }
}

#[tokio::test]
async fn a_whole_calls_stop_does_not_wait() {
    let frames = frames(&rich_message());
    let last_stop = frames.iter().rposition(|it| it.contains("content_block_stop")).unwrap();
    assert!(frames[last_stop - 1].contains("input_json_delta"));
    let client = Chunks(vec![frames[..=last_stop].concat().into()], Arc::default()).client();
    let (_, body, _) = relayed(&client, true).await;
    assert!(body.starts_with(frames[..=last_stop].concat().as_bytes()));
}

#[tokio::test]
async fn a_key_that_a_sound_reply_echoes_is_all_that_changes() {
    let (mut message, mut random) = (rich_message(), fastrand::Rng::with_seed(1));
    message.extra.insert("authorization", json!(format!("Bearer {KEY}")));
    let events = format!(": {KEY}\n\n{}: {KEY}", frames(&message).concat());
    for (wire, stream) in [(events, true), (message.to_json(), false)] {
        for _ in 0..20 {
            let (_, body, _) = relayed(&chunked(wire.clone().into(), &mut random), stream).await;
            assert_eq!(body, wire.replace(KEY, "[redacted]"));
        }
    }
}

#[tokio::test]
async fn json_amid_keep_alives_comes_in_the_form_that_was_asked_for() {
    let (json, mut random) = (rich_message().to_json(), fastrand::Rng::with_seed(1));
    for wire in [
        format!(": hi\n\n{json}"),
        format!("data: {json}\n\n"),
        format!("{json}\n\ndata: [DONE]\n\n"),
    ] {
        let (_, plain, _) = relayed(&chunked(wire.clone().into(), &mut random), false).await;
        assert_eq!(Message::from_json(str::from_utf8(&plain).unwrap()).unwrap(), rich_message());
        let (_, events, _) = relayed(&chunked(wire.into(), &mut random), true).await;
        assert!(events.starts_with(b"event: message_start\n"));
        assert_eq!(decode(events).unwrap().content, rich_message().content);
    }
}

#[tokio::test]
async fn an_sdks_retry_of_a_request_that_it_gave_up_is_refused_only_if_that_may_be_billed() {
    let slow = Reply::default().delay(Duration::from_secs(3600));
    let busy = Reply::error(529, "Busy").header("retry-after", 30);
    for (prompt, first, drain, is_billed) in [
        ("slow", slow, false, true),
        ("busy", busy.clone(), false, false),
        ("drained", busy, true, false),
    ] {
        let (mock, ended) = (mock([first]), Arc::new(Ended::default()));
        let client = client(&mock).with(|options| options.hook(ended.clone()));
        let request = |count: u32| {
            let body = RawRequest::parse(hello().user(prompt).to_json()).unwrap();
            http::Request::builder().header("x-stainless-retry-count", count).body(body).unwrap()
        };
        let (report, receipt) = oneshot::channel();
        let is_waiting = || mock.request_count() == 1 && (is_billed || ended.0.load(SeqCst) > 0);
        tokio::select! {
            _ = client.relay(request(0)).drain(drain).on_end(|it| report.send(it).unwrap()).into_future() => panic!(),
            () = async { while !is_waiting() { tokio::task::yield_now().await } } => {}
        }
        assert_eq!(receipt.await.unwrap().usage.is_final(), !is_billed);
        assert_eq!(client.relay(request(1)).await.status() == 400, is_billed);
        assert_eq!(client.relay(request(0)).await.status(), 200);
        let mut anothers = request(1);
        anothers.headers_mut().insert("x-api-key", "other".parse().unwrap());
        assert_eq!(client.relay(anothers).await.status(), 200);
    }
}

#[derive(Default)]
struct Ended(AtomicUsize);

impl flashwire::Hook for Ended {
    fn ended(&self, _: &flashwire::Attempt<'_>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[tokio::test]
async fn a_failure_before_content_gets_its_status_and_hides_the_upstream() {
    let in_200 = |failure: Failure| Reply::from(failure).status(200);
    let page = Failure::new(502, "no route to 127.0.0.1").envelope(Envelope::Html);
    let cases = [
        (in_200(Failure::new(402, "insufficient balance")), 402, "insufficient balance", false),
        (Reply::default().fail_after(2, Failure::overloaded()), 529, "verloaded", false),
        (Reply::error(401, format!("bad key {KEY}")), 401, "bad key [redacted]", false),
        (Reply::error(404, "no http://127.0.0.1:9/v1 here"), 404, "no [upstream] here", false),
        (
            Reply::error(404, "请求127.0.0.1失败 at 10.1.2.3:80"),
            404,
            "请求[upstream]失败 at [upstream]",
            false,
        ),
        (Reply::raw("no such field").status(400), 400, "no such field", false),
        (Reply::error(500, "no").header("x-should-retry", false), 500, "no", false),
        (Reply::error(301, "").header("location", "http://10.0.0.1/"), 500, "answered 301", false),
        (page.into(), 500, "answered 502", true),
        (Reply::hang_up(), 502, "broke off", true),
    ];
    for (reply, status, words, may_be_billed) in cases {
        for stream in [true, false] {
            let mock = mock([reply.clone()]);
            let (head, body, receipt) =
                relayed(&client(&mock).with(|it| it.retries(0)), stream).await;
            let body = str::from_utf8(&body).unwrap();
            assert_eq!(head.status, status, "{body}");
            assert!(ApiError::new(Some(status), body).message().contains(words), "{body}");
            assert!(!format!("{body}{:?}", head.headers).contains(".0.0.1"), "{body}");
            assert_eq!(
                head.headers.contains_key("x-should-retry"),
                may_be_billed || status == 500,
                "{body}"
            );
            assert_eq!(receipt.usage.is_final(), !may_be_billed, "{body}");
        }
    }
    let nobody = Client::builder().base_url(NOBODY).build().unwrap().with(|it| it.retries(0));
    let (head, body, _) = relayed(&nobody, true).await;
    assert!(head.status == 502 && str::from_utf8(&body).unwrap().contains("could not be reached"));
}

#[tokio::test]
async fn retries_are_unseen_and_the_reply_comes_in_the_form_that_was_asked_for() {
    for (asked, given) in [(true, true), (true, false), (false, true), (false, false)] {
        let early = Reply::default().fail_after(2, Failure::overloaded());
        let mock = mock([early, Reply::message(rich_message()).stream(given)]);
        let (head, body, receipt) = relayed(&client(&mock), asked).await;
        let content_type = head.headers["content-type"].to_str().unwrap();
        assert_eq!(
            (content_type.contains("event-stream"), body.starts_with(b"event")),
            (asked, asked)
        );
        assert_eq!(decode(body).unwrap().content, rich_message().content);
        assert_eq!((receipt.usage.total_tokens(), receipt.content_bytes > 0), (12, true));
    }
}

#[tokio::test]
async fn only_the_query_and_two_headers_of_the_caller_go_on() {
    let mock = Mock::builder().key(KEY).start().unwrap();
    let request = http::Request::post("/v1/messages?beta=true")
        .header("x-api-key", "callers-own")
        .header("cookie", "callers-own")
        .header("anthropic-beta", "a")
        .header("anthropic-beta", "b")
        .header("anthropic-version", "2099-01-01")
        .body(Full::new(Bytes::from(hello().to_json())));
    let request = relay::receive(request.unwrap(), 1000).await.unwrap();
    let client = client(&mock).with(|it| it.header("anthropic-beta", "own".parse().unwrap()));
    assert_eq!(client.relay(request).await.status(), 200);

    let seen = mock.requests().remove(0);
    assert_eq!(
        (&*seen.target, seen.header("anthropic-beta")),
        ("/v1/messages?beta=true", Some("own,a,b"))
    );
    assert_eq!(
        (seen.header("anthropic-version"), &seen.body),
        (Some("2099-01-01"), &hello().to_json().into())
    );
    assert!(!seen.headers.values().any(|value| value == "callers-own"));
}

#[tokio::test]
async fn a_request_is_refused_as_soon_as_it_is_too_large_or_if_it_is_ambiguous() {
    let endless =
        StreamBody::new(stream::repeat_with(|| Ok::<_, Infallible>(Frame::data(&b"    "[..]))));
    let error = relay::receive(http::Request::new(endless), 1000).await.unwrap_err();
    assert_eq!(relay::failure(&error).status(), 413);
    for (body, status) in
        [(r#"{"model":"a","Model":"b"}"#, 400), ("{", 400), (&" ".repeat(1001), 413)]
    {
        let request = http::Request::new(Full::new(Bytes::from(body.to_owned())));
        assert_eq!(
            relay::failure(&relay::receive(request, 1000).await.unwrap_err()).status(),
            status
        );
    }
}

#[tokio::test]
async fn the_upstream_is_read_only_as_fast_as_the_caller_reads() {
    let upstream =
        Chunks(frames(&rich_message()).into_iter().map(Bytes::from).collect(), Arc::default());
    let (relay, receipt) = start(&upstream.clone().client(), true);
    let mut body = relay.await.into_body();
    for _ in 0..4 {
        body.frame().await.unwrap().unwrap();
    }
    assert_eq!(upstream.1.load(SeqCst), 4);
    drop(body);
    let receipt = receipt.await.unwrap();
    assert_eq!(receipt.error.unwrap().kind(), ErrorKind::Cancelled);
    assert!(!receipt.usage.is_final() && receipt.content_bytes > 0 && receipt.id == "m1");
}

#[tokio::test(start_paused = true)]
async fn a_hang_up_at_any_time_gives_one_receipt_and_draining_learns_the_usage() {
    let timetable = Timetable((1..).zip(frames(&rich_message())).collect());
    for (second, drain) in [(0, false), (0, true), (1, false), (5, false), (5, true)] {
        let (relay, receipt) = start(&timetable.clone().client(), true);
        let reading = async { relay.drain(drain).await.into_body().collect().await };
        tokio::time::timeout(Duration::from_millis(second * 1000 + 500), reading)
            .await
            .unwrap_err();
        let receipt = receipt.await.unwrap();
        assert_eq!((receipt.usage.is_final(), receipt.error.is_none()), (drain, drain));
        assert_eq!(receipt.usage.output_tokens == Some(7), drain);
        assert_eq!(receipt.id.is_empty(), second == 0 && !drain);
    }
}

#[tokio::test]
async fn draining_starts_no_new_attempt() {
    let mock = mock([Reply::error(529, "Busy").header("retry-after", 30)]);
    let (relay, receipt) = start(&client(&mock), true);
    tokio::select! {
        _ = relay.drain(true).into_future() => panic!("it is waiting to retry"),
        () = async { while mock.request_count() == 0 { tokio::task::yield_now().await } } => {}
    }
    assert!(receipt.await.unwrap().usage.is_final() && mock.request_count() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_for_content_is_not_hidden_from_the_caller_and_ends_at_the_stall_clock() {
    let pings = (1..200).map(|n| (n * 10, "event: ping\ndata: {\"type\":\"ping\"}\n\n".to_owned()));
    let timetable =
        Timetable([(0, frames(&rich_message()).remove(0))].into_iter().chain(pings).collect());
    let (relay, receipt) = start(&timetable.client(), true);
    let began = tokio::time::Instant::now();
    let body = relay.await.into_body();
    assert_eq!(began.elapsed().as_secs(), 15);
    let error = decode(body.collect().await.unwrap().to_bytes()).unwrap_err();
    assert_eq!((error.kind(), began.elapsed().as_secs()), (ErrorKind::Timeout, 900));
    assert_eq!(receipt.await.unwrap().error.unwrap().kind(), ErrorKind::Timeout);
}

#[tokio::test]
async fn counts_and_models_come_in_anthropics_shapes() {
    let mock = mock([]);
    let client = Client::builder().base_url(format!("{}/anthropic", mock.url())).build().unwrap();
    let json = async |response: relay::Response| -> Value {
        serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap()
    };
    assert_eq!(json(client.relay_count_tokens(raw(false)).await).await, json!({"input_tokens": 2}));
    let models = json(client.relay_models().await).await;
    assert!(models["data"].as_array().unwrap().len() > 2 && models["has_more"] == false);
    assert_eq!(
        (&models["data"][0]["type"], &models["data"][0]["id"]),
        (&json!("model"), &models["first_id"])
    );
}
