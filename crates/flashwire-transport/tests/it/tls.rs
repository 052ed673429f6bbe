use std::time::Duration;

use flashwire_transport::{ErrorKind, Transport};

use crate::support::*;

#[tokio::test]
async fn extra_roots_are_read_from_pem_as_people_save_it() {
    let server = Server::replying(Mode::Tls, OK);
    let pem = IDENTITY.cert.pem();
    let other = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    for pem in [
        pem.clone(),
        format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        format!("# a bundle\n\n{other}\n{}{}", IDENTITY.signing_key.serialize_pem(), pem.trim()),
    ] {
        let transport = Transport::builder().no_proxy().root_certificates_pem(pem).build().unwrap();
        assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
    }
}

#[test]
fn unusable_roots_are_refused_when_building() {
    let with = |pem: &str| Transport::builder().no_proxy().root_certificates_pem(pem);
    let cases = [
        (with(""), "BEGIN CERTIFICATE"),
        (with(&IDENTITY.signing_key.serialize_pem()), "BEGIN CERTIFICATE"),
        (with(&IDENTITY.cert.pem()[..100]), "damaged"),
        (with("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"), "damaged"),
        (builder(Mode::Tls).root_certificates_pem(IDENTITY.cert.pem()), "rustls configuration"),
    ];
    for (builder, want) in cases {
        assert!(!format!("{builder:?}").contains("BEGIN"));
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(want), "{error}");
    }
}

#[tokio::test]
async fn a_bad_certificate_is_refused_for_good_with_its_cause() {
    let server = Server::replying(Mode::Tls, OK);
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, "another root");
    let other = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    let mut params = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let signing_key = rcgen::KeyPair::generate().unwrap();
    let cert = params.self_signed(&signing_key).unwrap();
    let authority = Box::leak(Box::new(rcgen::CertifiedKey { cert, signing_key }));
    let as_its_own = Server::with_identity(Mode::Tls, authority, |_| async {});
    let cases = [
        (other, server.url(), "UnknownIssuer", "--ca-cert"),
        (
            IDENTITY.cert.pem(),
            format!("https://{}", server.address),
            "not valid for name",
            "subjectAltName",
        ),
        (authority.cert.pem(), as_its_own.url(), "CaUsedAsEndEntity", "CA:FALSE"),
    ];
    for (root, url, cause, advice) in cases {
        let transport =
            Transport::builder().no_proxy().root_certificates_pem(root).build().unwrap();
        let error = fetch(&transport, &url).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Certificate && error.is_unsent() && !error.is_transient()
        );
        assert!(describe(&error).contains(cause), "{}", describe(&error));
        assert!(error.advice().unwrap().contains(advice), "{error:?}");
    }
}

#[tokio::test]
async fn other_handshake_failures_are_transient_only_if_the_peer_may_speak_tls() {
    for (reply, transient) in [("", true), ("HTTP/1.1 400 Bad Request\r\n\r\n", false)] {
        let server = Server::start(Mode::Plain, move |mut peer| async move {
            _ = tokio::io::AsyncBufReadExt::fill_buf(&mut peer.io).await;
            peer.write(reply).await
        });
        let url = format!("https://{}", server.address);
        let error = fetch(&transport(Mode::Tls), &url).await.unwrap_err();
        assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Connect, transient));
        assert!(error.to_string().contains("TLS handshake"));
    }
}

#[tokio::test]
async fn the_connect_timeout_covers_every_handshake() {
    let silent =
        |mut peer: Peer| async move { tokio::io::copy(&mut peer.io, &mut tokio::io::sink()).await };
    let (no_tls, no_settings) =
        (Server::start(Mode::Plain, silent), Server::start(Mode::Http2, silent));
    let url = format!("https://{}", no_tls.address);
    let cases = [
        (builder(Mode::Tls), &url),
        (builder(Mode::Tls).proxy(no_tls.url()), &url),
        (builder(Mode::Tls).proxy(format!("socks5://{}", no_tls.address)), &url),
        (builder(Mode::Http2), &no_settings.url()),
    ];
    for (builder, url) in cases {
        let transport = builder.connect_timeout(Duration::from_millis(50)).build().unwrap();
        let error = fetch(&transport, url).await.unwrap_err();
        assert!(error.kind() == ErrorKind::ConnectTimeout && error.is_unsent(), "{error:?}");
        assert!(error.to_string().ends_with("within 50ms"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_turn_to_shake_hands_is_not_connect_time() {
    // More than can shake hands at once, with a server that never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    let (transport, start) = (transport(Mode::Tls), tokio::time::Instant::now());
    let mut requests = tokio::task::JoinSet::new();
    for _ in 0..300 {
        let (transport, url) = (transport.clone(), url.clone());
        requests
            .spawn(async move { (fetch(&transport, &url).await.unwrap_err(), start.elapsed()) });
    }
    let ended = requests.join_all().await;
    assert!(ended.iter().all(|(error, _)| error.kind() == ErrorKind::ConnectTimeout));
    assert_eq!(ended.iter().filter(|(_, at)| *at >= Duration::from_secs(20)).count(), 300 - 256);
}
