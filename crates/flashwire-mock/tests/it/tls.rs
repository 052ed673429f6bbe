use std::io;
use std::sync::Arc;

use flashwire_mock::{Mock, Reply};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::{Seen, hello, messages, post};

async fn handshake(mock: &Mock, name: &'static str) -> io::Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(mock.ca_pem().unwrap().as_bytes()).unwrap()).unwrap();
    let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let socket = TcpStream::connect(mock.address()).await?;
    socket.set_nodelay(true)?;
    TlsConnector::from(Arc::new(config)).connect(name.try_into().unwrap(), socket).await
}

#[tokio::test]
async fn the_certificate_is_for_loopback_unless_another_name_is_given() {
    let mock = Mock::builder().tls().reply(Reply::raw("data: a").cut_after(3)).start().unwrap();
    assert!(mock.url().starts_with("https://"));
    handshake(&mock, "localhost").await.unwrap();
    let socket = handshake(&mock, "127.0.0.1").await.unwrap();
    assert_eq!(socket.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await.unwrap();
    tokio::spawn(connection);
    let seen = Seen::read(sender.send_request(messages(&hello())).await.unwrap()).await;
    assert_eq!((&*seen.text(), seen.whole), ("dat", false));

    let mock = Mock::builder().tls_for("other.example").start().unwrap();
    let refusal = handshake(&mock, "127.0.0.1").await.unwrap_err().to_string();
    assert!(refusal.contains("not valid for name"), "{refusal}");
}

#[tokio::test]
async fn on_http2_a_cut_delivers_its_bytes_and_spares_the_connection() {
    let mock = Mock::builder().http2(7).start().unwrap();
    let socket = handshake(&mock, "127.0.0.1").await.unwrap();
    assert_eq!(socket.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let (mut sender, mut connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await.unwrap();

    let body = format!("data: a\n\ndata: {}\n\n", "b".repeat(3 << 20));
    let requests = async {
        for bytes in (0..20).chain([body.len()]) {
            let sent = &body[..body.len().min(bytes + 1)];
            mock.push(Reply::raw(sent.to_owned()).cut_after(bytes));
            let request = post(&format!("{}/v1/messages", mock.url()), hello().to_json());
            let seen = Seen::read(sender.send_request(request).await.unwrap()).await;
            assert!(seen.text() == body[..bytes] && !seen.whole, "cut after {bytes}");
        }
    };
    tokio::select! {
        ended = &mut connection => panic!("{ended:?}"),
        () = requests => assert_eq!(connection.current_max_send_streams(), 7),
    }
}
