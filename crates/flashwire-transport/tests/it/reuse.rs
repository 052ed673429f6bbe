use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::timeout;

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
        ("keep-alive: timeout=soon\r\n", "", true),
        ("keep-alive: max=9, Timeout=0\r\n", "", false),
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
                for _ in 0..3 {
                    assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
                }
                assert_eq!(server.accepted(), if reused { 1 } else { 3 }, "{mode:?} {reply:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_long_run_of_requests_takes_one_connection() {
    for mode in MODES {
        let (server, transport) = (healthy(mode), transport(mode));
        for _ in 0..500 {
            assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
        }
        assert_eq!(server.accepted(), 1, "{mode:?}");
    }
}

#[tokio::test]
async fn the_servers_keep_alive_timeout_is_obeyed_with_a_margin() {
    let reply = "HTTP/1.1 200 OK\r\nkeep-alive: timeout=1\r\ncontent-length: 0\r\n\r\n";
    let (server, transport) = (Server::replying(Mode::Plain, reply), transport(Mode::Plain));
    fetch(&transport, &server.url()).await.unwrap();
    tokio::time::sleep(Duration::from_millis(510)).await;
    fetch(&transport, &server.url()).await.unwrap();
    assert_eq!(server.accepted(), 2);
}

#[tokio::test]
async fn a_server_seen_to_close_idle_connections_is_not_raced_again() {
    // After the first, its connections close at the worst moment: just as a request arrives.
    let server = Server::start(Mode::Plain, |mut peer| async move {
        peer.request().await;
        peer.write(format!("{CHUNKED}2\r\nok\r\n0\r\n\r\n")).await;
        if peer.index > 0 {
            peer.request().await;
        }
    });
    let transport = transport(Mode::Plain);
    let start = Instant::now();
    fetch(&transport, &server.url()).await.unwrap();
    eventually("the first closes", || server.closed() == 1).await;
    fetch(&transport, &server.url()).await.unwrap();
    tokio::time::sleep(start.elapsed()).await;
    assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
}

#[tokio::test]
async fn a_close_that_idleness_cannot_explain_does_not_stop_reuse() {
    let server = Server::start(Mode::Plain, |mut peer| async move {
        for _ in 0..2 {
            peer.request().await;
            peer.write(format!("{CHUNKED}0\r\n\r\n")).await;
        }
    });
    let transport = transport(Mode::Plain);
    for (round, pause) in [(1, 500), (2, 50)] {
        fetch(&transport, &server.url()).await.unwrap();
        tokio::time::sleep(Duration::from_millis(pause)).await;
        fetch(&transport, &server.url()).await.unwrap();
        assert_eq!(server.accepted(), round);
        eventually("it closes", || server.closed() == round).await;
    }
}

#[test]
fn a_close_is_seen_even_if_the_runtime_stood_still() {
    for mode in MODES {
        let server = Server::start(mode, move |mut peer| async move {
            if mode == Mode::Http2 {
                _ = timeout(Duration::from_millis(200), http2::serve(peer, 100, http2::ok)).await;
            } else {
                peer.request().await;
                peer.write(OK).await;
                tokio::time::sleep(Duration::from_millis(5)).await;
                _ = peer.io.shutdown().await;
            }
        });
        let (runtime, transport) = (runtime(), transport(mode));
        for round in 1..=3 {
            // Chunks cannot be sent a second time, so this fails unless the close is seen first.
            let response = runtime.block_on(transport.send(post(&server.url(), upload(1).0)));
            assert_eq!(runtime.block_on(read(response.unwrap().into_body())).0, "ok");
            while server.closed() < round {
                thread::sleep(Duration::from_millis(1));
            }
        }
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
        fetch(&transport, &server.url()).await.unwrap();
        let request = post(&server.url(), Bytes::from(vec![0; 32_000_000]).into());
        assert_eq!(read(transport.send(request).await.unwrap().into_body()).await.0, "32000000");
        assert_eq!(server.accepted(), 2);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_request_that_crosses_a_close_is_sent_again_only_if_it_went_unread() {
    for (mode, reads_it) in [(Mode::Plain, false), (Mode::Tls, false), (Mode::Plain, true)] {
        let server = Server::start(mode, move |mut peer| async move {
            peer.request().await;
            peer.write(OK).await;
            match reads_it {
                true => drop(peer.request().await),
                false => tokio::time::sleep(Duration::from_millis(100)).await,
            }
            _ = peer.io.shutdown().await;
        });
        let transport = transport(mode);
        fetch(&transport, &server.url()).await.unwrap();
        let second = fetch(&transport, &server.url()).await.map_err(|error| error.is_unsent());
        let wanted = if reads_it { (Err(false), 1) } else { (Ok("ok".to_owned()), 2) };
        assert_eq!((second, server.accepted()), wanted);
        for _ in 0..2 {
            assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
        }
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
        for runtime in [&first, &second, &first, &second] {
            assert_eq!(runtime.block_on(fetch(&transport, &server.url())).unwrap(), "ok");
        }
        assert_eq!(server.accepted(), 2);

        drop((first, second));
        let third = runtime();
        third.block_on(eventually("their sockets close", || server.closed() == 2));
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
