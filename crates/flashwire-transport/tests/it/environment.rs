use std::process::Command;
use std::{env, fs, thread};

use flashwire_transport::{ErrorKind, Transport};
use rustls::CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256;

use crate::support::*;

/// Runs the calling test again in a process that has only these variables. Returns true there.
fn is_under(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "FLASHWIRE_TEST_CHILD";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env_clear()
        .env(MARK, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[tokio::test]
async fn system_roots_are_read_once_and_only_for_https() {
    let directory = tempfile::tempdir().unwrap();
    if !is_under(&[("SSL_CERT_FILE", directory.path().join("roots.pem").to_str().unwrap())]) {
        return;
    }
    let (plain, first, second) =
        [Mode::Plain, Mode::Tls, Mode::Tls].map(|mode| Server::replying(mode, OK)).into();
    let transport = Transport::new().unwrap();
    fetch(&transport, &plain.url()).await.unwrap();
    // A failure to load them is not remembered.
    assert_eq!(fetch(&transport, &first.url()).await.unwrap_err().kind(), ErrorKind::Config);

    let roots = env::var("SSL_CERT_FILE").unwrap();
    fs::write(&roots, IDENTITY.cert.pem()).unwrap();
    fetch(&transport, &first.url()).await.unwrap();
    fs::remove_file(&roots).unwrap();
    fetch(&transport, &second.url()).await.unwrap();
}

#[tokio::test]
async fn loopback_goes_past_a_proxy_variable() {
    let proxy = Server::replying(Mode::Plain, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
    if is_under(&[("ALL_PROXY", &proxy.url())]) {
        let server = Server::replying(Mode::Plain, OK);
        assert_eq!(fetch(&Transport::new().unwrap(), &server.url()).await.unwrap(), "ok");
    }
}

#[tokio::test]
async fn a_malformed_variable_fails_only_the_requests_that_would_use_it() {
    if is_under(&[("all_proxy", "http://me:hunter2@proxy:99999")]) {
        let (transport, server) = (Transport::new().unwrap(), Server::replying(Mode::Plain, OK));
        assert_eq!(fetch(&transport, &server.url()).await.unwrap(), "ok");
        let error = fetch(&transport, "https://name.invalid").await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "all_proxy is malformed: its port is not a number up to 65535"
        );
    }
}

#[tokio::test]
async fn tls_takes_the_provider_of_the_process_or_else_that_of_a_feature() {
    if !is_under(&[]) {
        return;
    }
    let server = Server::replying(Mode::Tls, OK);
    let fresh = || Transport::builder().root_certificates_pem(IDENTITY.cert.pem()).build().unwrap();
    let failure = fetch(&fresh(), &server.url()).await.err().map(|error| error.kind());
    let has_feature = cfg!(any(feature = "aws-lc-rs", feature = "ring"));
    assert_eq!(failure, (!has_feature).then_some(ErrorKind::Config));

    // This one has no suite for the server's ECDSA key, so a failure shows that it is in use.
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.cipher_suites.retain(|suite| suite.suite() == TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256);
    provider.install_default().unwrap();
    assert_eq!(fetch(&fresh(), &server.url()).await.unwrap_err().kind(), ErrorKind::Connect);
}
