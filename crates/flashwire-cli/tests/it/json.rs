//! The commands that print JSON, and the other endpoints.

use std::io::{BufRead, BufReader};

use flashwire::protocol::{StopReason, Usage};
use flashwire::{Block, Event, Message};
use serde_json::json;

use crate::support::{command, run};

const REQUEST: &str = r#"{"model":"m","messages":[{"role":"user","content":"Hi"}],"x":1.50}"#;

fn message() -> Message {
    let mut message = Message::new("m1", "m");
    message.content = vec![Block::text("Héllo")];
    (message.stop_reason, message.usage) = (Some(StopReason::EndTurn), Usage::new(1, 2));
    message
}

fn frames() -> Vec<String> {
    message().to_events(3).iter().map(Event::to_frame).collect()
}

#[test]
fn a_dry_run_adds_only_the_stream_flag_and_needs_no_key() {
    let as_saved = format!("\u{feff}\r\n{}\r\n\r\n", REQUEST.replace(',', ",\r\n  "));
    let ran = run(&["send", "-", "--dry-run"], as_saved);
    assert_eq!(ran.stdout.trim_end(), REQUEST.replace(r#""x""#, r#""stream":true,"x""#));
}

#[test]
fn a_failure_is_one_object_on_stdout() {
    let cut = frames()[..3].concat();
    for (words, stdin, kind, cause) in [
        ("send - --offline", "{\"model\":", "invalid_request", "line 1"),
        ("send - --offline", r#"{"model":7}"#, "invalid_request", "model"),
        ("send missing.json --offline", "", "config", "missing.json"),
        ("send - --base-url http://127.0.0.1:1 --retries 0", REQUEST, "connect", "127.0.0.1"),
        ("ask --json --offline --max-tokens 0", "Hi", "invalid_request", "max_tokens"),
        ("decode -", "<html>", "malformed", "<html>"),
        ("decode - --usage", &cut, "truncated", ""),
    ] {
        let ran = run(&words.split(' ').collect::<Vec<_>>(), stdin);
        let error = &ran.json()["error"];
        assert!(ran.code == 1 && error["kind"] == kind, "{ran:?}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{ran:?}");
    }
    let broken = run(&["decode", "-"], cut + "data: oops\n\n").json();
    assert_eq!(broken["partial"]["content"], json!([{"type": "text", "text": "Hé"}]));
}

#[test]
fn decode_gives_the_message_its_events_or_its_usage() {
    let body = frames().concat();
    for input in [&body, &message().to_json()] {
        assert_eq!(
            run(&["decode", "-", "--chunk", "1"], input).stdout.trim_end(),
            message().to_json()
        );
        assert_eq!(run(&["decode", "-", "--usage"], input).json(), json!(message().usage));
    }
    let lines: Vec<_> = message().to_events(3).iter().map(Event::to_json).collect();
    assert_eq!(run(&["decode", "-", "--events"], body).stdout.lines().collect::<Vec<_>>(), lines);
}

#[test]
fn the_mock_replays_a_file_to_send() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, frames().concat()).unwrap();
    let mut mock = command(&["mock", "--replay", file.path().to_str().unwrap()]).spawn().unwrap();
    let url = BufReader::new(mock.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ran = run(&["send", "-", "--base-url", &url], REQUEST);
    mock.kill().unwrap();
    mock.wait().unwrap();
    assert_eq!(ran.stdout.trim_end(), message().to_json());
}

#[test]
fn the_other_endpoints_print_their_answers() {
    assert!(run(&["count", "--offline"], REQUEST).json().as_u64() > Some(0));
    assert!(run(&["count", "--offline", "--prompt", "Hello"], "").json().as_u64() > Some(0));
    assert!(run(&["models", "--offline"], "").stdout.lines().any(|id| id == "MiniMax-M3.1-Flash"));
    assert!(run(&["credits", "--offline"], "").json()["account"]["remaining"].is_number());
    assert!(run(&["upload", "--offline", "Cargo.toml"], "").stdout.starts_with("http"));
}
