use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use flashwire_transport::{Error, ErrorKind, RequestBody};
use http::Request;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// After an interim response it is hyper that reads a chunked body, so the two can be compared.
const INTERIM: &str = "HTTP/1.1 103 Early Hints\r\n\r\n";

/// Has a server write `reply` in pieces of `size` bytes and hang up.
async fn play(mode: Mode, reply: String, size: usize, notify: bool) -> (String, Option<Error>) {
    let server = Server::start(mode, move |mut peer| {
        let reply = reply.clone();
        async move {
            peer.request().await;
            for piece in reply.as_bytes().chunks(size) {
                peer.write(piece).await;
                tokio::task::yield_now().await;
            }
            if notify {
                _ = peer.io.shutdown().await;
            }
        }
    });
    read(transport(mode).send(hello(&server.url())).await.unwrap().into_body()).await
}

#[tokio::test]
async fn chunked_bodies_decode_as_hyper_decodes_them() {
    let endless_extension = format!("1;{}\r\na\r\n0\r\n\r\n", "x".repeat(17_000));
    let cases = [
        ("0\r\n\r\n", "", true),
        (
            "1\r\na\r\nA\r\n0123456789\r\n00b\r\n\r\n0\r\n\r\nabcd\r\n0\r\n\r\n",
            "a0123456789\r\n0\r\n\r\nabcd",
            true,
        ),
        ("2 \t;a=\"b\";c\r\nab\r\n0;d\r\n\r\n", "ab", true),
        ("2\r\nab\r\n0\r\nsum: 1\r\nmore: 2\r\n\r\n", "ab", true),
        ("2\r\nab\r\n\r\n", "ab", false),
        ("2\r\nabc\r\n0\r\n\r\n", "ab", false),
        ("2\r\nab\n0\r\n\r\n", "ab", false),
        ("2\nab\r\n0\r\n\r\n", "", false),
        ("2;a\nb\r\nab\r\n0\r\n\r\n", "", false),
        ("1 1\r\na\r\n0\r\n\r\n", "", false),
        ("+1\r\na\r\n0\r\n\r\n", "", false),
        ("0x1\r\na\r\n0\r\n\r\n", "", false),
        ("10000000000000000\r\n\r\n", "", false),
        ("ffffffffffffffff\r\nab", "ab", false),
        (&endless_extension, "", false),
    ];
    for (body, want, whole) in cases {
        for before in ["", INTERIM] {
            for size in [1, 7, usize::MAX] {
                let reply = format!("{before}{CHUNKED}{body}");
                let (text, error) = play(Mode::Plain, reply, size, false).await;
                assert_eq!(
                    (&*text, error.is_none()),
                    (want, whole),
                    "{before:?} {body:.40?} {size}"
                );
            }
        }
    }
}

#[tokio::test]
async fn the_body_starts_where_the_head_ends() {
    let heads = [
        "HTTP/1.1 200 OK\ntransfer-encoding: chunked\n\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\n\r\n",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: identity, chunked\r\n\n",
        "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n",
        "\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n",
    ];
    for head in heads {
        for size in [1, usize::MAX] {
            let reply = format!("{head}6\r\na\r\n\r\nb\r\n0\r\n\r\n");
            let (text, error) = play(Mode::Plain, reply, size, false).await;
            assert!(text == "a\r\n\r\nb" && error.is_none(), "{head:?} {size}: {text:?} {error:?}");
        }
    }
}

#[tokio::test]
async fn a_cut_at_any_byte_yields_what_came_and_then_an_error() {
    let framings = [
        (CHUNKED.to_owned(), "3\r\nxyz\r\n2\r\nvw\r\n0\r\n\r\n"),
        (format!("{INTERIM}{CHUNKED}"), "3\r\nxyz\r\n2\r\nvw\r\n0\r\n\r\n"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n".to_owned(), "xyzvw"),
    ];
    for (mode, notify) in [(Mode::Plain, false), (Mode::Tls, false), (Mode::Tls, true)] {
        for (head, body) in &framings {
            for cut in 0..=body.len() {
                let sent = &body[..cut];
                let (text, error) = play(mode, format!("{head}{sent}"), usize::MAX, notify).await;
                assert_eq!(text, sent.replace(|c: char| !c.is_alphabetic(), ""));
                let want = (cut < body.len()).then_some((ErrorKind::Lost, false));
                assert_eq!(error.map(|e| (e.kind(), e.is_unsent())), want, "{mode:?} {sent:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_body_that_ends_with_the_connection_needs_close_notify() {
    let cases = [(Mode::Plain, false, true), (Mode::Tls, true, true), (Mode::Tls, false, false)];
    for (mode, notify, whole) in cases {
        let (text, error) = play(mode, "HTTP/1.1 200 OK\r\n\r\nall".into(), 4, notify).await;
        assert_eq!((&*text, error.is_none()), ("all", whole), "{mode:?} {notify}");
    }
}

#[tokio::test]
async fn long_bodies_survive_any_chunking() {
    let mut rng = fastrand::Rng::with_seed(1);
    for mode in [Mode::Plain, Mode::Tls] {
        for largest in [1, 200, 100_000] {
            let (mut reply, mut want) = (CHUNKED.to_owned(), String::new());
            while reply.len() < 300_000 {
                let data: String =
                    (0..rng.usize(1..=largest)).map(|_| rng.alphanumeric()).collect();
                reply += &format!("{:x}\r\n{data}\r\n", data.len());
                want += &data;
            }
            let (text, error) =
                play(mode, reply + "0\r\n\r\n", rng.usize(500..50_000), false).await;
            assert!(text == want && error.is_none(), "{mode:?} {largest}: {error:?}");
        }
    }
}

#[tokio::test]
async fn responses_that_have_no_body_end_at_once() {
    let not_modified = "HTTP/1.1 304 Not Modified\r\ntransfer-encoding: chunked\r\n\r\n";
    for (method, reply) in [("HEAD", CHUNKED), ("GET", not_modified)] {
        let (server, transport) = (Server::replying(Mode::Plain, reply), transport(Mode::Plain));
        for _ in 0..3 {
            let request = Request::builder().method(method).uri(server.url());
            let response = transport.send(request.body(RequestBody::empty()).unwrap()).await;
            assert!(response.unwrap().body().is_end_stream());
            if server.accepted() == 1 {
                let_time_pass(Duration::from_secs(10)).await;
            }
        }
        assert_eq!(server.accepted(), 2);
    }
}

#[tokio::test]
async fn dropping_a_body_ends_the_request() {
    for head in [CHUNKED, "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n"] {
        let (server, transport) = (Server::replying(Mode::Plain, head), transport(Mode::Plain));
        drop(transport.send(hello(&server.url())).await.unwrap());
        eventually("the server sees the close", || server.closed() == 1).await;
    }
}

#[tokio::test]
async fn an_endless_burst_lets_other_tasks_run() {
    for (mode, before) in [(Mode::Plain, ""), (Mode::Tls, ""), (Mode::Plain, INTERIM)] {
        let server = Server::start(mode, move |mut peer| async move {
            peer.request().await;
            peer.write(format!("{before}{CHUNKED}")).await;
            let burst = format!("400\r\n{}\r\n", "x".repeat(0x400)).repeat(64);
            while peer.write(&burst).await {}
        });
        let mut body = transport(mode).send(hello(&server.url())).await.unwrap().into_body();
        let other = tokio::spawn(async {});
        let mut received = 0;
        while !other.is_finished() {
            received += body.frame().await.unwrap().unwrap().into_data().unwrap().len();
            assert!(received < 20 << 20, "{mode:?} starves other tasks");
        }
    }
}

#[tokio::test]
async fn a_body_never_wakes_its_own_task() {
    struct Counter(AtomicUsize);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    for before in ["", INTERIM] {
        let server =
            Server::replying(Mode::Plain, format!("{before}{CHUNKED}1\r\na\r\n1\r\nb\r\n"));
        let mut body = transport(Mode::Plain).send(hello(&server.url())).await.unwrap().into_body();
        let wakes = Arc::new(Counter(AtomicUsize::new(0)));
        let waker = Waker::from(wakes.clone());
        let mut received = Vec::new();
        let mut cx = Context::from_waker(&waker);
        while let Poll::Ready(frame) = Pin::new(&mut body).poll_frame(&mut cx) {
            received.extend(frame.unwrap().unwrap().into_data().unwrap());
        }
        assert_eq!((&received[..], wakes.0.load(SeqCst)), (&b"ab"[..], 0), "{before:?}");
    }
}
