use std::future::{pending, poll_fn};
use std::time::Duration;

use bytes::Bytes;
use flashwire_transport::{Error, ErrorKind, RequestBody, ResponseBody, Transport};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{Response, Version};
use http_body_util::BodyExt;
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::support::*;

/// One request, as the server has it.
pub(crate) struct Call {
    path: String,
    body: RecvStream,
    respond: SendResponse<Bytes>,
}

impl Call {
    async fn read(&mut self) -> Option<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(data) = self.body.data().await {
            let data = data.ok()?;
            self.body.flow_control().release_capacity(data.len()).ok()?;
            body.extend_from_slice(&data);
        }
        Some(body)
    }

    fn send(&mut self, data: impl Into<Bytes>, end: bool) -> Option<SendStream<Bytes>> {
        let mut stream = self.respond.send_response(Response::new(()), false).ok()?;
        stream.send_data(data.into(), end).ok()?;
        Some(stream)
    }
}

pub(crate) async fn serve<F>(peer: Peer, max_streams: u32, answer: fn(Call) -> F) -> Option<()>
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let mut builder = h2::server::Builder::new();
    builder.max_concurrent_streams(max_streams).max_pending_accept_reset_streams(10_000);
    let mut connection = builder.handshake(peer.io).await.ok()?;
    loop {
        let (request, respond) = connection.accept().await?.ok()?;
        let path = request.uri().path().to_owned();
        if path == "/last" {
            connection.graceful_shutdown();
        }
        tokio::spawn(answer(Call { path, body: request.into_body(), respond }));
    }
}

pub(crate) async fn ok(mut call: Call) -> Option<()> {
    call.read().await?;
    call.send("ok", true).map(drop)
}

pub(crate) async fn echo(mut call: Call) -> Option<()> {
    let body = call.read().await?;
    call.send(body, true).map(drop)
}

pub(crate) fn healthy(max_streams: u32) -> Server {
    server(max_streams, ok)
}

fn server<F>(max_streams: u32, answer: fn(Call) -> F) -> Server
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    Server::start(Mode::Http2, move |peer| serve(peer, max_streams, answer))
}

const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
const STATUS_200_ON_STREAM_1: [u8; 10] = [0, 0, 1, 1, 4, 0, 0, 0, 1, 0x88];

fn goaway(last_accepted: u8) -> [u8; 17] {
    [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_accepted, 0, 0, 0, 0]
}

/// The start of a connection for a server that writes its own frames.
async fn greet_and_read_hello(peer: &mut Peer) -> Option<()> {
    peer.write(EMPTY_SETTINGS).await;
    let mut seen = Vec::new();
    while !seen.ends_with(b"hello") {
        seen.push(peer.io.read_u8().await.ok()?);
    }
    Some(())
}

fn crowd(
    transport: &Transport,
    url: &str,
    size: usize,
) -> JoinSet<Result<Response<ResponseBody>, Error>> {
    let send = |_| {
        let (transport, request) = (transport.clone(), hello(url));
        async move { transport.send(request).await }
    };
    (0..size).map(send).collect()
}

#[tokio::test]
async fn alpn_picks_the_version() {
    let cases = [
        (healthy(9), Version::HTTP_2),
        (Server::replying(Mode::Tls, OK), Version::HTTP_11),
        (Server::replying(Mode::Plain, OK), Version::HTTP_11),
    ];
    for (server, version) in cases {
        for response in crowd(&transport(Mode::Http2), &server.url(), 5).join_all().await {
            let response = response.unwrap();
            assert_eq!(response.version(), version);
            assert_eq!(read(response.into_body()).await.0, "ok");
        }
    }
}

#[tokio::test]
async fn a_crowd_opens_only_the_connections_that_it_fills() {
    for (max_streams, size, connections) in [(100, 50, 1), (10, 35, 4), (u32::MAX, 300, 2)] {
        let server = server(max_streams, |mut call| async move {
            let _open = call.send("", false)?;
            pending().await
        });
        let responses = crowd(&transport(Mode::Http2), &server.url(), size).join_all().await;
        assert!(responses.iter().all(Result::is_ok));
        assert_eq!(server.accepted(), connections);
    }
}

#[tokio::test]
async fn a_crowd_shares_one_failed_dial() {
    let server = Server::start(Mode::Plain, |_| async {});
    let url = format!("https://{}", server.address);
    for response in crowd(&transport(Mode::Http2), &url, 20).join_all().await {
        assert_eq!(response.unwrap_err().kind(), ErrorKind::Connect);
    }
    assert_eq!(server.accepted(), 1);
}

#[tokio::test]
async fn a_cancelled_dial_passes_to_a_waiter() {
    let server = Server::start(Mode::Http2, |peer| async move {
        if peer.index == 0 { pending().await } else { serve(peer, 9, ok).await }
    });
    let transport = transport(Mode::Http2);
    let leader = crowd(&transport, &server.url(), 1);
    eventually("the first dial starts", || server.accepted() == 1).await;
    let waiters = crowd(&transport, &server.url(), 5);
    tokio::task::yield_now().await;
    drop(leader);
    assert!(waiters.join_all().await.iter().all(Result::is_ok));
    assert_eq!(server.accepted(), 2);
}

#[tokio::test]
async fn paused_readers_of_small_frames_harm_no_other_stream() {
    const FRAMES: usize = 6000;
    let server = server(100, |mut call| async move {
        let mut stream = call.send("", false)?;
        for frame in 1..=FRAMES {
            stream.send_data(Bytes::from_static(&[b'x'; 50]), frame == FRAMES).ok()?;
        }
        Some(())
    });
    let transport = transport(Mode::Http2);
    let paused = crowd(&transport, &server.url(), 6).join_all().await;
    assert_eq!(fetch(&transport, &server.url()).await.unwrap().len(), FRAMES * 50);
    for response in paused {
        assert_eq!(read(response.unwrap().into_body()).await.0.len(), FRAMES * 50);
    }
    assert_eq!(server.accepted(), 1);
}

#[tokio::test]
async fn a_backlog_of_frames_lets_other_tasks_run() {
    let server = server(9, |mut call| async move {
        let mut stream = call.send("", false)?;
        (1..=1000).try_for_each(|frame| stream.send_data("x".into(), frame == 1000).ok())
    });
    let transport = transport(Mode::Http2);
    let backlog = transport.send(hello(&server.url())).await.unwrap();
    fetch(&transport, &server.url()).await.unwrap();
    let other = tokio::spawn(async {});
    assert_eq!(read(backlog.into_body()).await.0.len(), 1000);
    assert!(other.is_finished());
}

#[tokio::test]
async fn a_reset_is_proof_only_before_the_last_byte_has_left() {
    let server = server(9, |mut call| async move {
        if call.path != "/early" {
            call.read().await?;
        }
        let reason =
            if call.path == "/fail" { Reason::INTERNAL_ERROR } else { Reason::REFUSED_STREAM };
        call.respond.send_reset(reason);
        None
    });
    let transport = transport(Mode::Http2);
    for (path, unsent, connections) in
        [("fail", false, 1), ("refuse", false, 1), ("early", true, 4)]
    {
        // This is more than the window, so it cannot all leave unless the server reads.
        let body = RequestBody::from(Bytes::from(vec![0; 1 << 20]));
        let error =
            transport.send(post(&format!("{}/{path}", server.url()), body)).await.unwrap_err();
        let got = (error.kind(), error.is_unsent(), server.accepted());
        assert_eq!(got, (ErrorKind::Lost, unsent, connections), "{path}");
    }
}

#[tokio::test]
async fn no_stream_starts_before_the_server_has_given_its_limit() {
    let server = Server::start(Mode::Http2, |peer| async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        serve(peer, 1, ok).await
    });
    for response in crowd(&transport(Mode::Http2), &server.url(), 8).join_all().await {
        assert_eq!(read(response.unwrap().into_body()).await.0, "ok");
    }
}

#[tokio::test]
async fn goaway_resends_only_the_streams_that_it_excludes() {
    for (last_accepted, resent) in [(0, true), (1, false)] {
        let server = Server::start(Mode::Http2, move |mut peer| async move {
            if peer.index > 0 {
                return serve(peer, 9, ok).await;
            }
            greet_and_read_hello(&mut peer).await?;
            peer.write(goaway(last_accepted)).await;
            None
        });
        match fetch(&transport(Mode::Http2), &server.url()).await {
            Ok(text) => assert!(resent && text == "ok"),
            Err(error) => assert!(!resent && !error.is_unsent(), "{error:?}"),
        }
    }
}

#[tokio::test]
async fn a_goaway_is_read_even_after_writing_has_failed() {
    static LEAVE: Notify = Notify::const_new();
    let server = Server::start(Mode::Http2, |mut peer| async move {
        if peer.index > 0 {
            return serve(peer, 9, ok).await;
        }
        greet_and_read_hello(&mut peer).await?;
        peer.write(STATUS_200_ON_STREAM_1).await;
        LEAVE.notified().await;
        peer.write(goaway(1)).await;
        None
    });
    let transport = transport(Mode::Http2);
    let _keeps_it_busy = transport.send(hello(&server.url())).await.unwrap();
    LEAVE.notify_one();
    // Blocking keeps the connection's task from hearing of the close before it writes.
    while server.closed() == 0 {
        std::thread::yield_now();
    }
    // The first write draws a reset, and a head this long needs a second one.
    let mut request = post(&server.url(), RequestBody::empty());
    request.headers_mut().insert("padding", "x".repeat(40_000).try_into().unwrap());
    assert_eq!(read(transport.send(request).await.unwrap().into_body()).await.0, "ok");
}

#[tokio::test]
async fn a_graceful_shutdown_fails_no_request() {
    let (server, transport) = (healthy(9), transport(Mode::Http2));
    for _ in 0..10 {
        assert_eq!(fetch(&transport, &format!("{}/last", server.url())).await.unwrap(), "ok");
    }
}

#[tokio::test]
async fn a_reset_is_an_error_after_the_data() {
    static HEAD_ARRIVED: Notify = Notify::const_new();
    let server = server(9, |mut call| async move {
        if call.path == "/" {
            return ok(call).await;
        }
        let mut stream = call.send("part", false)?;
        HEAD_ARRIVED.notified().await;
        stream.send_reset(call.path[1..].parse::<u32>().unwrap().into());
        None
    });
    for reason in [Reason::NO_ERROR, Reason::CANCEL, Reason::REFUSED_STREAM] {
        let url = format!("{}/{}", server.url(), u32::from(reason));
        let transport = transport(Mode::Http2);
        let response = transport.send(hello(&url)).await.unwrap();
        HEAD_ARRIVED.notify_one();
        // Frames arrive in order, so the reset is there once a later stream has been answered.
        fetch(&transport, &server.url()).await.unwrap();
        let (text, error) = read(response.into_body()).await;
        let error = error.map(|error| (error.kind(), error.is_unsent()));
        assert_eq!((&*text, error), ("part", Some((ErrorKind::Lost, false))), "{reason:?}");
    }
}

#[tokio::test]
async fn dropping_a_body_resets_its_stream_alone() {
    let server = server(2, |mut call| async move {
        static RESET: Notify = Notify::const_new();
        let mut stream = call.send("a", false)?;
        if call.path == "/dropped" {
            poll_fn(|cx| stream.poll_reset(cx)).await.ok()?;
            RESET.notify_one();
        } else {
            RESET.notified().await;
        }
        stream.send_data("b".into(), true).ok()
    });
    let transport = transport(Mode::Http2);
    let kept = transport.send(hello(&server.url())).await.unwrap();
    let mut dropped = transport.send(hello(&format!("{}/dropped", server.url()))).await.unwrap();
    dropped.frame().await;
    drop(dropped);
    assert_eq!(read(kept.into_body()).await.0, "ab");
}

#[tokio::test]
async fn uploads_follow_the_window_and_yield_to_an_early_answer() {
    let server = server(9, |mut call| async move {
        if call.path == "/early" {
            return call.send("early", true).map(drop);
        }
        let mut stream = call.send("", false)?;
        let length = call.read().await?.len();
        stream.send_data(length.to_string().into(), true).ok()
    });
    let transport = transport(Mode::Http2);
    for (path, want) in [("early", "early"), ("whole", "4194304")] {
        let request = post(&format!("{}/{path}", server.url()), upload(64).0);
        let (text, error) = read(transport.send(request).await.unwrap().into_body()).await;
        assert!(text == want && error.is_none(), "{text} {error:?}");
    }
    let short = RequestBody::from_chunks(9, [Bytes::from("abc")].into_iter());
    let error = transport.send(post(&server.url(), short)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}
