use flashwire::Block;
use flashwire::protocol::StopReason;
use flashwire_mock::{Mock, Reply};
use serde_json::{Value, json};

use crate::support::{command, finish, run};

fn mock(reply: Reply) -> Mock {
    Mock::builder().reply(reply).start().unwrap()
}

#[test]
fn offline_needs_no_key_and_says_that_it_is_scripted() {
    let ran = run(&["ask", "--offline", "Hello!"], "");
    assert!(
        ran.code == 0 && ran.stdout.contains("Hello!") && ran.stderr.contains("scripted"),
        "{ran:?}"
    );
}

#[test]
fn a_pipe_gets_the_answer_alone_and_stderr_gets_no_control_character() {
    let reply = Reply::blocks([Block::thinking("Hm\x1b[2J", None), Block::text("a\tb\r\nc")]);
    let ran = run(&["ask", "Hi", "--base-url", mock(reply).url()], "");
    assert_eq!((ran.code, &*ran.stdout), (0, "a\tb\r\nc\n"));
    assert!(ran.stderr.starts_with("Hm\\u001b[2J\n") && ran.stderr.contains("tokens/s"), "{ran:?}");
}

#[test]
fn flags_words_and_stdin_make_the_request() {
    let mock = Mock::start().unwrap();
    let flags =
        "--system Terse --effort low --temperature 0.5 --video https://example.com/a.mp4 --fps 2";
    let words: Vec<_> = ["ask", "Sum", "up", "-", "--base-url", mock.url()]
        .into_iter()
        .chain(flags.split(' '))
        .collect();
    assert_eq!(run(&words, "\u{feff}this").code, 0);
    let video = json!({"type": "video", "source": {"type": "url", "url": "https://example.com/a.mp4", "fps": 2.0}});
    let wanted = json!({
        "model": "MiniMax-M3.1-Flash", "max_tokens": 131_072, "system": "Terse", "temperature": 0.5,
        "output_config": {"effort": "low"}, "stream": true,
        "messages": [{"role": "user", "content": [video, {"type": "text", "text": "Sum up this"}]}],
    });
    assert_eq!(serde_json::from_slice::<Value>(&mock.requests()[0].body).unwrap(), wanted);
}

#[test]
fn a_spent_budget_prints_what_came_and_fails() {
    let cut = || mock(Reply::text("Hel").stop_reason(StopReason::MaxTokens));
    let ran = run(&["ask", "Hi", "--base-url", cut().url()], "");
    assert!(
        ran.code == 1 && ran.stdout == "Hel\n" && ran.stderr.contains("--max-tokens"),
        "{ran:?}"
    );
    let ran = run(&["ask", "Hi", "--json", "--base-url", cut().url()], "");
    assert_eq!((ran.code, &ran.json()["stop_reason"]), (0, &json!("max_tokens")));
}

#[test]
fn each_mistake_names_its_cause() {
    for (flags, code, cause) in [
        ("Hi --provider evolink --base-url http://127.0.0.1:1", 1, "EVOLINK_API_KEY"),
        ("Hi --base-url http://127.0.0.1:1 --retries 0", 1, "127.0.0.1:1"),
        ("Hi --base-url localhost", 1, "https://"),
        ("Hi --offline --temperature 3", 1, "temperature"),
        ("Hi --offline --image missing.png", 1, "missing.png"),
        ("Hi --offline --ca-cert missing.pem", 1, "missing.pem"),
        ("--offline", 1, "empty"),
        ("Hi --offline --effort none", 2, "xhigh"),
        ("Hi --offline --idle-timeout NaN", 2, "seconds"),
        ("Hi --provider custom", 2, "--base-url"),
    ] {
        let ran = run(&["ask"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>(), "");
        assert!(
            ran.code == code && ran.stdout.is_empty() && ran.stderr.contains(cause),
            "{flags}: {ran:?}"
        );
    }
}

#[test]
fn a_base_url_alone_gets_no_vendors_key() {
    let mock = Mock::start().unwrap();
    let mut ask = command(&["ask", "Hi", "--base-url", mock.url()]);
    finish(ask.env("EVOLINK_API_KEY", "vendors").env("ANTHROPIC_API_KEY", "vendors"), "");
    finish(ask.env("FLASHWIRE_API_KEY", " own\r\n"), "");
    let sent = mock.requests();
    assert_eq!([0, 1].map(|n| sent[n].header("authorization")), [None, Some("Bearer own")]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let mock = mock(Reply::text("x".repeat(1 << 20)).delta_len(4096));
    let mut child = command(&["ask", "Hi", "--base-url", mock.url()]).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
}

#[test]
fn completions_know_the_flags() {
    assert!(run(&["completions", "bash"], "").stdout.contains("--stall-timeout"));
}
