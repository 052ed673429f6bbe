//! `flashwire relay` between plain sockets and the mock.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::Duration;
use std::{env, fs};

use flashwire_mock::{Failure, Mock, Reply};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::support::command;

struct Relay {
    child: Child,
    address: String,
    key: String,
    folder: tempfile::TempDir,
}

impl Relay {
    fn start(mock: &Mock, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = command(&["relay", "--ledger=ledger", "--base-url", mock.url()]);
        let mut child = command.args(flags).current_dir(&folder).spawn().unwrap();
        let [mut url, mut note] = [String::new(), String::new()];
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
        let address = url.trim().strip_prefix("http://").unwrap().to_owned();
        Self { child, address, key: note.split_whitespace().last().unwrap().to_owned(), folder }
    }

    async fn send(&self, head: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        let request = format!("{head}\r\nhost: relay\r\nconnection: close\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }

    async fn ask(&self, prompt: &str) -> TcpStream {
        let request = flashwire::Request::new(prompt).user(prompt).stream(true).to_json();
        let (key, length) = (&self.key, request.len());
        let head =
            format!("POST /v1/messages HTTP/1.1\r\nx-api-key: {key}\r\ncontent-length: {length}");
        self.send(&head, &request).await
    }

    fn ledger(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.folder.path().join("ledger")).unwrap();
        text.split_inclusive('\n')
            .filter(|it| it.ends_with('\n'))
            .map(|it| it.parse().unwrap())
            .collect()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}

async fn read(mut socket: TcpStream) -> String {
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

async fn wait_for(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

#[tokio::test]
async fn only_a_caller_with_the_key_reaches_the_upstream() {
    let mock = Mock::start().unwrap();
    let relay = Relay::start(&mock, &["--model=ours"]);
    let (key, large) = (&relay.key, "x".repeat(4 << 20));
    for (head, body, status) in [
        ("GET /v1/models HTTP/1.1".to_owned(), "", 401),
        (format!("GET /v1/models HTTP/1.1\r\nx-api-key: {key}0"), "", 401),
        (format!("GET /v1/credits HTTP/1.1\r\nx-api-key: {key}"), "", 404),
        (
            format!("POST /v1/messages HTTP/1.1\r\nx-api-key: {key}\r\ncontent-length: 99999999"),
            &large,
            413,
        ),
        (
            format!("GET /v1/models HTTP/1.1\r\nx-api-key: no\r\nauthorization: BEARER {key}"),
            "",
            200,
        ),
    ] {
        assert_eq!(mock.request_count(), 0);
        let response = read(relay.send(&head, body).await).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
    assert!(read(relay.ask("theirs").await).await.contains("message_stop"));
    let [line] = &relay.ledger()[..] else { panic!() };
    assert_eq!(
        (&line["version"], &line["model"], &line["final"]),
        (&1.into(), &"ours".into(), &true.into())
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_lets_replies_finish_and_a_second_still_leaves_their_lines() {
    let slow = Reply::text("x".repeat(99)).drip(Duration::from_millis(20));
    let mock =
        Mock::builder().script([slow, Reply::text("Hello").stall_after(700)]).start().unwrap();
    let mut relay = Relay::start(&mock, &[]);
    let mut callers = Vec::new();
    for prompt in ["slow", "stuck"] {
        callers.push(relay.ask(prompt).await);
        wait_for(|| mock.request_count() == callers.len()).await;
    }
    crate::bulk::signal(&relay.child, "-TERM");
    assert!(read(callers.remove(0)).await.contains("message_stop"));
    BufReader::new(relay.child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    crate::bulk::signal(&relay.child, "-TERM");
    assert!(relay.child.wait().unwrap().success());
    assert_eq!(
        Vec::from_iter(relay.ledger().iter().map(|line| line["final"] == true)),
        [true, false]
    );
}

/// `FLASHWIRE_STREAMS` sets how many there are at once.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn every_stream_of_a_troubled_crowd_gets_one_line_and_leaves_nothing_behind() {
    const KINDS: [&str; 8] =
        ["whole", "slow", "stalls", "leaves", "leaves early", "cut", "fails", "refused"];

    let streams = env::var("FLASHWIRE_STREAMS").map_or(80, |count| count.parse().unwrap());
    let mock = Mock::builder().record(false).close_idle_after(Duration::from_millis(200));
    let mock = mock.respond(move |received| {
        let long = Reply::text("word ".repeat(100)).delay(Duration::from_millis(streams as u64));
        match &*received.prompt() {
            "stalls" | "leaves" => long.stall_after(2000),
            "leaves early" => long.delay(Duration::from_secs(3600)),
            "cut" => long.cut_after(2000),
            "fails" => long.fail_after(9, Failure::overloaded()),
            "refused" => Reply::error(400, "no"),
            _ => long,
        }
    });
    let mock = mock.start().unwrap();
    let relay = std::sync::Arc::new(Relay::start(&mock, &[]));
    let process = format!("/proc/{}", relay.child.id());
    let descriptors = || fs::read_dir(format!("{process}/fd")).unwrap().count();
    let at_rest = descriptors();
    for round in 1..=3 {
        let mut callers = tokio::task::JoinSet::new();
        let mut early_leavers = Vec::new();
        for kind in KINDS.into_iter().cycle().take(streams) {
            let mut socket = relay.ask(kind).await;
            match kind {
                "leaves early" => early_leavers.push(socket),
                _ => {
                    _ = callers.spawn(async move {
                        while socket.read(&mut [0; 512]).await.unwrap() > 0 && kind != "leaves" {
                            match kind {
                                "slow" => sleep(Duration::from_millis(10)).await,
                                "stalls" => return sleep(Duration::from_millis(300)).await,
                                _ => {}
                            }
                        }
                    })
                }
            }
        }
        callers.join_all().await;
        wait_for(|| mock.request_count() == round * streams).await;
        drop(early_leavers);
        wait_for(|| descriptors() == at_rest).await;

        let mut lines = BTreeMap::new();
        for line in relay.ledger() {
            let kind = line["model"].as_str().unwrap().to_owned();
            assert_eq!(line["final"], matches!(&*kind, "whole" | "slow" | "refused"), "{line}");
            *lines.entry(kind).or_insert(0) += 1;
        }
        assert_eq!(Vec::from_iter(lines.into_values()), [round * streams / KINDS.len(); 8]);
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        eprintln!(
            "round {round}: {:?}",
            Vec::from_iter(
                status.lines().filter(|it| it.starts_with("VmRSS") || it.starts_with("VmHWM"))
            )
        );
    }
}
