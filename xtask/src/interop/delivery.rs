//! That nothing is paid for twice behind real proxies, and that no request is lost to a close.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flashwire::transport::Builder;
use flashwire::{Client, Event};
use flashwire_mock::Mock;
use tokio::task::JoinSet;

use super::servers::Servers;
use super::{KEY, message_with_call, request};

pub(super) async fn a_backend_that_dies_is_asked_once(
    servers: &Servers,
    mock: &Mock,
) -> Result<()> {
    let fronts = [
        ("NGINX_HTTP", false),
        ("NGINX_HTTPS", false),
        ("NGINX_HTTPS", true),
        ("HAPROXY_HTTP", false),
        ("HAPROXY_HTTPS", false),
        // When a reused backend connection dies, HAProxy answers with `REFUSED_STREAM`.
        ("HAPROXY_HTTPS", true),
        ("HAPROXY_TCP", false),
        ("HAPROXY_TLS", false),
    ];
    for (front, http2) in fronts {
        for reused in [false, true] {
            let client = client(servers.url(front), servers.transport().http2(http2))?;
            if reused {
                // The first connection is only watched. Having stayed open, it vouches for the second.
                client.send(&request("call")).await?;
                tokio::time::sleep(Duration::from_millis(600)).await;
                client.send(&request("call")).await?;
            }
            let (requests, connections) = (mock.request_count(), mock.connections_opened());
            let Err(error) = client.send(&request("die")).await else { bail!("{front} answered") };
            let seen = mock.request_count() - requests;
            ensure!(seen == 1 && error.may_be_billed(), "{front}: seen {seen} times; {error:?}");
            // In TCP mode the backend's connections are the client's, so this shows the reuse.
            if matches!(front, "HAPROXY_TCP" | "HAPROXY_TLS") {
                ensure!((mock.connections_opened() == connections) == reused, "{front}: reuse");
            }
        }
        println!("ok: {front}, HTTP/2 {http2}: a backend that dies is asked once, and may bill");
    }
    Ok(())
}

/// A refused stream is not sent again, so the client must keep to the server's limit by itself.
pub(super) async fn a_crowd_has_no_stream_refused(servers: &Servers) -> Result<()> {
    for front in ["NGINX_HTTPS", "HAPROXY_HTTPS"] {
        let client = client(servers.url(front), servers.transport().http2(true))?;
        let client = client.with(|options| options.retries(0));
        let caller = |_| {
            let client = client.clone();
            async move {
                for _ in 0..8 {
                    client.send(&request("call")).await?;
                }
                Ok::<_, flashwire::Error>(())
            }
        };
        for outcome in (0..200).map(caller).collect::<JoinSet<_>>().join_all().await {
            outcome.context(front)?;
        }
        println!("ok: {front}: 200 callers on HTTP/2 have none of 1,600 requests refused");
    }
    Ok(())
}

pub(super) async fn a_server_that_closes_fails_no_request(
    servers: &Servers,
    closing: SocketAddr,
) -> Result<()> {
    let (tls, tunnel) = (servers.url("CLOSING_TLS"), servers.proxy_url("wire"));
    for (route, url, transport) in [
        ("directly", format!("http://{closing}"), servers.transport()),
        ("over TLS", tls.clone(), servers.transport()),
        ("by CONNECT", tls, servers.transport().proxy(tunnel)),
    ] {
        let client = client(url, transport)?.with(|options| options.retries(0));
        for n in 1..=400 {
            client.send(&request("call")).await.with_context(|| format!("request {n} {route}"))?;
        }
        println!("ok: 400 requests {route} to a server that closes after each");
    }
    Ok(())
}

/// A server that offers to keep each connection and then closes it, as llama.cpp does.
pub(super) fn start_closing_server() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || answer_and_close(socket));
        }
    });
    Ok(address)
}

fn answer_and_close(mut socket: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(&socket);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let lengths: Vec<u64> =
        head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).collect();
    io::copy(&mut reader.take(lengths.iter().sum()), &mut io::sink())?;

    let events: String = message_with_call().to_events(16).iter().map(Event::to_frame).collect();
    let reply = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nkeep-alive: timeout=5\r\n\
         transfer-encoding: chunked\r\n\r\n{:x}\r\n{events}\r\n0\r\n\r\n",
        events.len()
    );
    socket.write_all(reply.as_bytes())?;
    // Long enough for the next request to be on its way, if the connection were reused.
    thread::sleep(Duration::from_millis(2));
    Ok(())
}

fn client(url: String, transport: Builder) -> Result<Client> {
    Ok(Client::builder().base_url(url).key(KEY).transport(transport.build()?).build()?)
}
