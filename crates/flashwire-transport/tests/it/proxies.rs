use flashwire_transport::{ErrorKind, Transport};
use tokio::io::{AsyncReadExt, copy_bidirectional};
use tokio::net::TcpStream;

use crate::http2;
use crate::support::*;

const CREDENTIALS: &str = "me:hunter2%40";
const AUTHORIZATION: &str = "proxy-authorization: Basic bWU6aHVudGVyMkA=\r\n";

/// A proxy that tunnels to `target` alone, and answers other requests with their own head.
fn http_proxy(mode: Mode, target: &Server) -> Server {
    let target = target.address;
    Server::start(mode, move |mut peer| async move {
        while let Some((head, _)) = peer.request().await {
            if !head.contains(AUTHORIZATION) {
                peer.write("HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n").await;
            } else if head.starts_with(&format!("CONNECT localhost:{} HTTP/1.1", target.port())) {
                peer.write("HTTP/1.0 200 Connection established\r\n\r\n").await;
                let mut upstream = TcpStream::connect(target).await.unwrap();
                _ = copy_bidirectional(&mut peer.io, &mut upstream).await;
            } else {
                peer.reply(head).await;
            }
        }
    })
}

/// A proxy that expects to be asked for `address`, and then tunnels to `target`.
fn socks_proxy(address: &'static [u8], target: &Server) -> Server {
    async fn next(peer: &mut Peer) -> Vec<u8> {
        let mut message = Vec::with_capacity(1024);
        peer.io.read_buf(&mut message).await.unwrap();
        message
    }
    let target = target.address;
    Server::start(Mode::Plain, move |mut peer| async move {
        if !next(&mut peer).await[2..].contains(&2) {
            return peer.write([5, 0xff]).await;
        }
        peer.write([5, 2]).await;
        if next(&mut peer).await != b"\x01\x02me\x08hunter2@" {
            return peer.write([1, 1]).await;
        }
        peer.write([1, 0]).await;
        if next(&mut peer).await != [&[5, 1, 0], address, &target.port().to_be_bytes()].concat() {
            return peer.write([5, 2, 0, 1, 0, 0, 0, 0, 0, 0]).await;
        }
        peer.write(b"\x05\x00\x00\x03\x05bound\x00\x00").await;
        let mut upstream = TcpStream::connect(target).await.unwrap();
        copy_bidirectional(&mut peer.io, &mut upstream).await.is_ok()
    })
}

fn through(mode: Mode, proxy_url: &str, credentials: &str) -> Transport {
    let at = if credentials.is_empty() { "" } else { "@" };
    builder(mode).proxy(proxy_url.replace("://", &format!("://{credentials}{at}"))).build().unwrap()
}

fn mirror(mode: Mode) -> Server {
    Server::start(mode, |mut peer| async move {
        while let Some((head, _)) = peer.request().await {
            peer.reply(head).await;
        }
    })
}

#[tokio::test]
async fn https_is_tunnelled_and_the_server_sees_no_credentials() {
    for proxy_mode in [Mode::Plain, Mode::Tls] {
        let cases =
            [(Mode::Tls, mirror(Mode::Tls), "POST / "), (Mode::Http2, http2::healthy(9), "ok")];
        for (mode, server, want) in cases {
            let proxy = http_proxy(proxy_mode, &server);
            let transport = through(mode, &proxy.url(), CREDENTIALS);
            learn_to_reuse(&transport, &server.url()).await;
            let opened = server.accepted();
            for _ in 0..2 {
                let text = fetch(&transport, &server.url()).await.unwrap();
                assert!(text.starts_with(want) && !text.contains("proxy"), "{text}");
            }
            assert_eq!(
                (proxy.accepted(), server.accepted()),
                (opened, opened),
                "{proxy_mode:?} {mode:?}"
            );
        }
    }
}

#[tokio::test]
async fn plain_http_is_forwarded_with_its_whole_url() {
    let server = mirror(Mode::Plain);
    let proxy = http_proxy(Mode::Plain, &server);
    let url = format!("{}/a?b", server.url());
    let head = fetch(&through(Mode::Plain, &proxy.url(), CREDENTIALS), &url).await.unwrap();
    assert!(head.starts_with(&format!("POST {url} HTTP/1.1\r\n")), "{head}");
    assert!(head.contains(&format!("host: {}\r\n", server.address)), "{head}");
    assert_eq!(server.accepted(), 0);
}

#[tokio::test]
async fn socks_names_are_resolved_where_the_scheme_says() {
    let cases: [(_, _, &[u8]); 3] = [
        ("socks5h", Mode::Tls, b"\x03\x09localhost"),
        ("socks5", Mode::Tls, &[1, 127, 0, 0, 1]),
        ("socks5h", Mode::Plain, &[1, 127, 0, 0, 1]),
    ];
    for (scheme, mode, address) in cases {
        let server = mirror(mode);
        let proxy = socks_proxy(address, &server);
        let transport = through(mode, &format!("{scheme}://{}", proxy.address), CREDENTIALS);
        let head = fetch(&transport, &server.url()).await.unwrap();
        assert!(head.starts_with("POST / ") && !head.contains("proxy"), "{head}");
    }
}

#[tokio::test]
async fn refusals_say_why_and_whether_they_last() {
    let (secure, plain) = (mirror(Mode::Tls), mirror(Mode::Plain));
    let http = http_proxy(Mode::Plain, &secure);
    let socks = socks_proxy(b"", &secure);
    let socks_url = format!("socks5h://{}", socks.address);
    let forbidding = Server::replying(Mode::Plain, "HTTP/1.1 403 No\r\n\r\n");
    let failing = Server::replying(Mode::Plain, "HTTP/1.1 502 No\r\n\r\n");
    let cases = [
        (http.url(), "", &secure, "needs credentials", false),
        (http.url(), "me:hunter2", &secure, "needs credentials", false),
        (http.url(), "me:hunter2", &plain, "needs credentials", false),
        (socks_url.clone(), "", &secure, "needs credentials", false),
        (socks_url.clone(), "me:hunter2", &secure, "needs credentials", false),
        (socks_url, CREDENTIALS, &secure, "rules forbid", false),
        (forbidding.url(), CREDENTIALS, &secure, "403", false),
        (failing.url(), CREDENTIALS, &secure, "502", true),
    ];
    for (proxy, credentials, server, want, transient) in cases {
        let error =
            fetch(&through(Mode::Tls, &proxy, credentials), &server.url()).await.unwrap_err();
        let got = (error.kind(), error.is_unsent(), error.is_transient());
        assert_eq!(got, (ErrorKind::Connect, true, transient), "{error:?}");
        assert!(describe(&error).starts_with("the proxy 127.0.0.1:"), "{error:?}");
        assert!(describe(&error).contains(want) && !format!("{error:?}").contains("hunter2"));
    }
}

#[test]
fn a_malformed_url_is_refused_without_being_shown() {
    for url in [
        "",
        "http://",
        "ftp://me:hunter2@proxy",
        "socks4://me:hunter2@proxy",
        "http://me:hunter2@",
        "http://me:hunter2",
        "http://me:hunter2@proxy:99999",
        "http://me:a@hunter2@proxy",
        "http://hunter2:12/3@proxy",
        "http://me:hunter2 @proxy",
        &format!("socks5://me:{}@proxy", "hunter2".repeat(40)),
    ] {
        let builder = Transport::builder().proxy(url);
        let error = builder.clone().build().expect_err(url);
        assert!(error.kind() == ErrorKind::Config && !error.is_transient());
        assert!(!format!("{builder:?} {error:?}").contains("hunter2"), "{error:?}");
    }
}
