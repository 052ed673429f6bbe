use std::process::Command;
use std::{env, fs, thread};

use flashwire_transport::{ErrorKind, Transport};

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

    let roots = env::var("SSL_CERT_FILE").unwrap();
    fs::write(&roots, IDENTITY.cert.pem()).unwrap();
    fetch(&transport, &first.url()).await.unwrap();
    fs::remove_file(&roots).unwrap();
    fetch(&transport, &second.url()).await.unwrap();

    let without_roots = fetch(&Transport::new().unwrap(), &first.url()).await.unwrap_err();
    assert_eq!(without_roots.kind(), ErrorKind::Config);
}

#[tokio::test]
async fn loopback_goes_past_a_proxy_variable() {
    let proxy = Server::replying(Mode::Plain, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n");
    if is_under(&[("ALL_PROXY", &proxy.url())]) {
        let server = Server::replying(Mode::Plain, OK);
        assert_eq!(fetch(&Transport::new().unwrap(), &server.url()).await.unwrap(), "ok");
    }
}

#[test]
fn a_malformed_variable_is_an_error_unless_code_overrides_it() {
    if is_under(&[("https_proxy", "http://me:hunter2@proxy:99999")]) {
        let error = Transport::new().unwrap_err();
        assert_eq!(
            error.to_string(),
            "https_proxy is malformed: its port is not a number up to 65535"
        );
        assert!(Transport::builder().no_proxy().build().is_ok());
    }
}
