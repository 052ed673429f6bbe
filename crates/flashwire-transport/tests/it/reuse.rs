use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::http2;
use crate::support::*;

const MODES: [Mode; 3] = [Mode::Plain, Mode::Tls, Mode::Http2];

fn healthy(mode: Mode) -> Server {
    match mode {
        Mode::Http2 => http2::healthy(100),
        _ => Server::replying(mode, OK),
    }
}

async fn no_task_is_left() {
    eventually("all tasks end", || Handle::current().metrics().num_alive_tasks() == 0).await;
}

#[tokio::test]
async fn a_connection_is_reused_only_when_that_is_sound() {
    let cases = [
        ("", "", true),
        ("connection: Keep-Alive\r\nkeep-alive: timeout=5, max=9\r\n", "", true),
        ("connection: te, Close\r\n", "", false),
        ("", "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nstray", false),
    ];
    let bodies =
        ["content-length: 2\r\n\r\nok", "transfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"];
    for mode in [Mode::Plain, Mode::Tls] {
        for (headers, surplus, reused) in cases {
            for body in bodies {
                let reply = format!("HTTP/1.1 200 OK\r\n{headers}{body}{surplus}");
                let (server, transport) = (Server::replying(mode, reply.clone()), transport(mode));
                learn_to_reuse(&transport, &server.url()).await;
                for _ in 0..3 {
                    assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
                }
                assert_eq!(server.accepted(), if reused { 2 } else { 5 }, "{mode:?} {reply:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_long_run_of_requests_takes_one_connection() {
    for mode in MODES {
        let (server, transport) = (healthy(mode), transport(mode));
        learn_to_reuse(&transport, &server.url()).await;
        let opened = server.accepted();
        for _ in 0..500 {
            assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
        }
        assert_eq!(server.accepted(), opened, "{mode:?}");
    }
}

#[tokio::test]
async fn a_server_that_closes_after_each_stream_fails_no_request() {
    const EVENTS: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
        keep-alive: timeout=5\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    for mode in [Mode::Plain, Mode::Tls] {
        // As llama.cpp does, it keeps the connection after any other reply.
        let server = Server::start(mode, |mut peer| async move {
            while peer.request().await?.0.starts_with("POST /document") {
                peer.write(OK).await;
            }
            peer.write(EVENTS).await;
            peer.io.shutdown().await.ok()
        });
        let transport = transport(mode);
        learn_to_reuse(&transport, &format!("{}/document", server.url())).await;
        for _ in 0..400 {
            assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
        }
    }
}

#[test]
fn a_close_is_seen_even_if_the_runtime_stood_still() {
    for mode in MODES {
        let close = Arc::new(Notify::new());
        let told = close.clone();
        let server = Server::start(mode, move |mut peer| {
            let told = told.clone();
            async move {
                let serving = async {
                    if mode == Mode::Http2 {
                        return http2::serve(peer, 100, http2::ok).await;
                    }
                    loop {
                        peer.request().await?;
                        peer.write(OK).await;
                    }
                };
                tokio::select! { biased; () = told.notified() => {}, _ = serving => {} }
            }
        });
        let (runtime, transport) = (runtime(), transport(mode));
        runtime.block_on(learn_to_reuse(&transport, &server.url()));
        close.notify_waiters();
        while server.closed() < server.accepted() {
            thread::yield_now();
        }
        // Chunks cannot be sent a second time, so this fails unless the close is seen first.
        let response = runtime.block_on(transport.send(post(&server.url(), upload(1).0)));
        assert_eq!(runtime.block_on(read(response.unwrap().into_body())).0, "ok");
    }
}

#[tokio::test]
async fn a_request_that_a_closing_connection_interrupts_moves_to_a_fresh_one() {
    for mode in [Mode::Plain, Mode::Tls] {
        let server = Server::start(mode, |mut peer| async move {
            let (_, body) = peer.request().await.unwrap();
            peer.reply(body.len().to_string()).await;
            peer.head().await
        });
        let transport = transport(mode);
        learn_to_reuse(&transport, &server.url()).await;
        let request = post(&server.url(), Bytes::from(vec![0; 32_000_000]).into());
        assert_eq!(read(transport.send(request).await.unwrap().into_body()).await.0, "32000000");
        assert_eq!(server.accepted(), 3);
    }
}

#[tokio::test]
async fn a_whole_request_is_never_sent_again_however_its_connection_ends() {
    #[derive(Clone, Copy, Debug)]
    enum Ending {
        Close,
        Reset,
        CloseThenReset,
    }

    for ending in [Ending::Close, Ending::Reset, Ending::CloseThenReset] {
        let server = Server::start(Mode::Plain, move |mut peer| async move {
            while !peer.request().await?.0.starts_with("POST /die") {
                peer.write(OK).await;
            }
            if !matches!(ending, Ending::Reset) {
                peer.io.shutdown().await.ok()?;
            }
            if !matches!(ending, Ending::Close) {
                peer.reset_on_close();
            }
            Some(())
        });
        let transport = transport(Mode::Plain);
        learn_to_reuse(&transport, &server.url()).await;
        let error = fetch(&transport, &format!("{}/die", server.url())).await.unwrap_err();
        assert_eq!((error.is_unsent(), server.accepted()), (false, 2), "{ending:?}");
        // That may have been a race with a close, so the next requests run no such risk.
        learn_to_reuse(&transport, &server.url()).await;
        fetch(&transport, &server.url()).await.unwrap();
        assert_eq!(server.accepted(), 5, "{ending:?}");
    }
}

#[tokio::test]
async fn idle_connections_are_reaped() {
    for mode in MODES {
        let server = healthy(mode);
        let transport = builder(mode).idle_timeout(Duration::from_millis(20)).build().unwrap();
        for round in 1..=2 {
            fetch(&transport, &server.url()).await.unwrap();
            eventually("the connection closes", || server.closed() == round).await;
            no_task_is_left().await;
        }
    }
}

#[tokio::test]
async fn the_idle_pool_is_bounded() {
    let (server, transport) = (healthy(Mode::Plain), transport(Mode::Plain));
    let mut responses = Vec::new();
    for _ in 0..260 {
        responses.push(transport.send(hello(&server.url())).await.unwrap());
    }
    for response in responses {
        read(response.into_body()).await;
    }
    eventually("the surplus closes", || server.closed() == 4).await;
}

#[tokio::test]
async fn nothing_outlives_the_last_clone_and_the_last_body() {
    for mode in MODES {
        let (server, transport) = (healthy(mode), transport(mode));
        let unread = transport.send(hello(&server.url())).await.unwrap();
        fetch(&transport.clone(), &server.url()).await.unwrap();
        drop(transport);
        assert_eq!(read(unread.into_body()).await.0, "ok");
        eventually("all sockets close", || server.closed() == server.accepted()).await;
        no_task_is_left().await;
    }
}

#[test]
fn runtimes_can_take_turns() {
    for mode in MODES {
        let (server, transport) = (healthy(mode), transport(mode));
        let (first, second) = (runtime(), runtime());
        for runtime in [&first, &second] {
            runtime.block_on(learn_to_reuse(&transport, &server.url()));
        }
        let opened = server.accepted();
        for runtime in [&first, &second, &first, &second] {
            assert_eq!(runtime.block_on(fetch(&transport, &server.url())).unwrap(), "ok");
        }
        assert_eq!((server.accepted(), opened), (opened, if mode == Mode::Http2 { 2 } else { 4 }));

        drop((first, second));
        let third = runtime();
        third.block_on(eventually("their sockets close", || server.closed() == opened));
        assert_eq!(third.block_on(fetch(&transport, &server.url())).unwrap(), "ok");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn cancelling_at_random_mixes_up_no_responses_and_leaks_nothing() {
    for mode in MODES {
        let server = match mode {
            Mode::Http2 => Server::start(mode, |peer| http2::serve(peer, 4, http2::echo)),
            _ => Server::start(mode, |mut peer| async move {
                while let Some((_, body)) = peer.request().await {
                    if body.len() % 2 == 0 {
                        peer.reply(body).await;
                    } else {
                        peer.write(format!("{CHUNKED}{:x}\r\n", body.len())).await;
                        peer.write([&body[..], b"\r\n0\r\n\r\n"].concat()).await;
                    }
                }
            }),
        };
        let transport = transport(mode);
        let mut workers = JoinSet::new();
        for seed in 0..8 {
            let (transport, url) = (transport.clone(), server.url());
            workers.spawn(async move {
                let mut rng = fastrand::Rng::with_seed(seed);
                for _ in 0..100 {
                    let text = rng.u64(..).to_string();
                    let call = async {
                        let request = post(&url, Bytes::from(text.clone()).into());
                        read(transport.send(request).await.unwrap().into_body()).await
                    };
                    let patience = rng.u8(..100);
                    let give_up = async {
                        for _ in 0..patience {
                            tokio::task::yield_now().await;
                        }
                    };
                    tokio::select! {
                        biased;
                        (echo, error) = call => assert!(echo == text && error.is_none()),
                        () = give_up, if patience < 20 => {}
                    }
                }
            });
        }
        workers.join_all().await;
        drop(transport);
        eventually("all sockets close", || server.closed() == server.accepted()).await;
        no_task_is_left().await;
    }
}
