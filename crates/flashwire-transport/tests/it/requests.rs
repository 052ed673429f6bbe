use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use flashwire_transport::{Builder, Error, ErrorKind, RequestBody, ResponseBody, Transport};
use http::Request;
use tokio::net::TcpSocket;
use tokio::time::timeout;
use tower_service::Service;

use crate::support::*;

#[test]
fn types_have_the_promised_shape() {
    fn shared<T: Clone + Send + Sync>() {}
    fn movable<T: Send + Unpin>() {}
    shared::<(Transport, Builder, Error)>();
    movable::<(RequestBody, ResponseBody)>();
    assert_eq!(size_of::<Error>(), size_of::<usize>());
}

#[tokio::test]
async fn requests_are_addressed_and_framed() {
    let server = Server::start(Mode::Plain, |mut peer| async move {
        while let Some((head, body)) = peer.request().await {
            peer.reply([head.into_bytes(), body].concat()).await;
        }
    });
    let (url, host) = (server.url(), server.address);
    let chunks = || RequestBody::from_chunks(5, ["he", "", "llo", ""].map(Bytes::from).into_iter());
    let misframed = Request::put(&url).header("content-length", 1).header("transfer-encoding", "x");
    let cases = [
        (hello(&format!("{url}/a?b=c#d")), "POST /a?b=c", Some("hello")),
        (post(&format!("{url}?b"), chunks()), "POST /?b", Some("hello")),
        (post(&url, RequestBody::empty()), "POST /", Some("")),
        (misframed.body(chunks()).unwrap(), "PUT /", Some("hello")),
        (Request::get(&url).body(RequestBody::empty()).unwrap(), "GET /", None),
    ];
    let mut transport = transport(Mode::Plain);
    for (request, line, body) in cases {
        let length = body.map(|body| format!("content-length: {}\r\n", body.len()));
        let (length, body) = (length.unwrap_or_default(), body.unwrap_or_default());
        let (got, _) = read(transport.call(request).await.unwrap().into_body()).await;
        assert_eq!(got, format!("{line} HTTP/1.1\r\n{length}host: {host}\r\n\r\n{body}"));
    }
}

#[tokio::test]
async fn unusable_urls_are_refused() {
    let server = Server::replying(Mode::Plain, OK);
    let host = server.address;
    // As a proxy, the server would get whatever slipped through.
    let transport = builder(Mode::Plain).proxy(server.url()).build().unwrap();
    for url in [
        "/path".to_owned(),
        host.to_string(),
        format!("ftp://{host}"),
        format!("http://me:hunter2@{host}"),
        "http://127.0.0.1:99999".to_owned(),
    ] {
        let error = fetch(&transport, &url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{url}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
    assert_eq!(server.accepted(), 0);
}

#[tokio::test]
async fn a_refused_connection_names_the_host_and_the_cause() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let host = not_listening.local_addr().unwrap();
    let error = fetch(&transport(Mode::Plain), &format!("http://{host}")).await.unwrap_err();
    assert_eq!(error.to_string(), format!("could not connect to {host}"));
    assert!(describe(&error).contains("refused"), "{error:?}");
    assert!(error.kind() == ErrorKind::Connect && error.is_unsent() && error.is_transient());
}

#[tokio::test]
async fn a_whole_request_without_a_response_is_never_sent_again() {
    let cases = [("", true), ("HTTP/1.1 200 OK\r\ncontent-", true), ("SSH-2.0\r\n\r\n", false)];
    for mode in [Mode::Plain, Mode::Tls] {
        for (reply, transient) in cases {
            let server = Server::start(mode, move |mut peer| async move {
                for reply in [OK, reply] {
                    peer.request().await;
                    peer.write(reply).await;
                }
            });
            let transport = transport(mode);
            learn_to_reuse(&transport, &server.url()).await;
            let error = fetch(&transport, &server.url()).await.unwrap_err();
            let got = (error.kind(), error.is_unsent(), error.is_transient(), server.accepted());
            assert_eq!(got, (ErrorKind::Lost, false, transient, 2), "{mode:?} {reply:?}");
        }
    }
}

#[tokio::test]
async fn an_answer_that_interrupts_an_upload_is_read() {
    let replies = [
        "HTTP/1.1 413 Too Large\r\ncontent-length: 3\r\n\r\nbig",
        "HTTP/1.1 413 Too Large\r\ntransfer-encoding: chunked\r\n\r\n3\r\nbig\r\n0\r\n\r\n",
    ];
    for mode in [Mode::Plain, Mode::Tls] {
        for (reply, hangs_up) in replies.into_iter().flat_map(|r| [(r, true), (r, false)]) {
            let server = Server::start(mode, move |mut peer| async move {
                peer.head().await;
                peer.write(reply).await;
                if !hangs_up {
                    pending::<()>().await;
                }
            });
            let transport = transport(mode);
            for _ in 0..3 {
                let response = transport.send(post(&server.url(), upload(1000).0)).await.unwrap();
                assert_eq!(response.status(), 413);
                assert!(matches!(read(response.into_body()).await, (text, None) if text == "big"));
            }
            assert_eq!(server.accepted(), 3, "a half-written connection was used again");
        }
    }
}

#[tokio::test]
async fn an_upload_goes_on_after_an_early_head() {
    for mode in [Mode::Plain, Mode::Tls] {
        let server = Server::start(mode, |mut peer| async move {
            let head = peer.head().await.unwrap();
            peer.write(CHUNKED).await;
            let length = peer.body(&head).await.unwrap().len();
            peer.write(format!("8\r\n{length}\r\n0\r\n\r\n")).await;
        });
        let response = transport(mode).send(post(&server.url(), upload(256).0)).await.unwrap();
        assert_eq!(read(response.into_body()).await.0, "16777216");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_is_unsent() {
    for mode in [Mode::Plain, Mode::Tls] {
        let server = Server::start(mode, |mut peer| async move { peer.head().await });
        let error = transport(mode).send(post(&server.url(), upload(1000).0)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Lost && error.is_unsent() && error.is_transient());
    }
}

#[tokio::test]
async fn chunks_are_pulled_only_as_the_server_reads() {
    let server = Server::start(Mode::Plain, |peer| async move {
        let _unread = peer;
        pending::<()>().await
    });
    let (body, pulled) = upload(10_000);
    let transport = transport(Mode::Plain);
    let sending = timeout(Duration::from_millis(100), transport.send(post(&server.url(), body)));
    assert!(sending.await.is_err());
    // Nearly all of this allowance is for the kernel's buffers.
    assert!(pulled.load(SeqCst) < 256, "{pulled:?}");
}

#[tokio::test]
async fn chunks_of_the_wrong_length_never_make_a_whole_request() {
    let whole = Arc::new(AtomicUsize::new(0));
    let counter = whole.clone();
    let server = Server::start(Mode::Plain, move |mut peer| {
        let counter = counter.clone();
        async move { peer.request().await.map(|_| counter.fetch_add(1, SeqCst)) }
    });
    for length in [2, 3, 7] {
        let body = RequestBody::from_chunks(length, ["abc", "def"].map(Bytes::from).into_iter());
        let error = transport(Mode::Plain).send(post(&server.url(), body)).await.unwrap_err();
        assert_eq!((error.kind(), error.is_unsent()), (ErrorKind::Config, true), "{error:?}");
    }
    eventually("all are closed", || server.closed() == 3).await;
    assert_eq!(whole.load(SeqCst), 0);
}

#[tokio::test]
async fn a_body_can_be_withdrawn_until_its_last_chunk_is_pulled() {
    let (server, transport) = (Server::replying(Mode::Plain, OK), transport(Mode::Plain));
    for in_time in [true, false] {
        let (mut body, _) = upload(3);
        let withdrawal = body.withdrawal();
        assert!(!in_time || withdrawal.withdraw());
        let sent = transport.send(post(&server.url(), body)).await;
        assert_eq!((sent.is_err(), withdrawal.withdraw()), (in_time, in_time));
    }
}
