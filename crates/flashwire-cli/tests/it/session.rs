use std::fs;
use std::time::{Duration, Instant};

use flashwire::protocol::StopReason;
use flashwire::{Block, Conversation};
use flashwire_mock::{Mock, Reply};

use crate::support::{command, run};

fn scratch() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chat.json").to_str().unwrap().to_owned();
    (folder, path)
}

#[test]
fn a_session_keeps_turns_and_settings_and_a_failure_changes_nothing() {
    let (_folder, path) = scratch();
    let mock = Mock::builder()
        .script([Reply::default(), Reply::default().cut_after(900)])
        .start()
        .unwrap();
    let ask = |words: &[&str]| {
        run(&[&["ask", "--session", &path, "--base-url", mock.url()], words].concat(), "").code
    };
    assert_eq!(ask(&["one", "--system", "Terse"]), 0);
    let saved = fs::read(&path).unwrap();
    assert_eq!((ask(&["lost"]), fs::read(&path).unwrap()), (1, saved));
    assert_eq!(ask(&["two"]), 0);

    let last = mock.requests().pop().unwrap().request.unwrap();
    assert_eq!((last.system.unwrap().text(), last.messages.len()), ("Terse".to_owned(), 3));
    assert_eq!(last.messages[1].content.blocks()[0].kind(), "thinking");
}

#[test]
fn a_foreign_or_scripted_file_is_refused_before_anything_is_sent() {
    let (_folder, path) = scratch();
    let mock = Mock::start().unwrap();
    assert_eq!(run(&["ask", "Hi", "--offline", "--session", &path], "").code, 0);
    for content in [fs::read(&path).unwrap(), b"my notes".to_vec()] {
        fs::write(&path, &content).unwrap();
        assert_eq!(run(&["ask", "Hi", "--base-url", mock.url(), "--session", &path], "").code, 1);
        assert_eq!((fs::read(&path).unwrap(), mock.request_count()), (content, 0));
    }
}

#[test]
fn a_paid_turn_is_saved_past_a_closed_pipe_and_a_wordless_cut_is_not() {
    let (_folder, path) = scratch();
    let wordless = Reply::blocks([Block::thinking("Hm", None)]).stop_reason(StopReason::MaxTokens);
    let mock =
        Mock::builder().script([Reply::text("x".repeat(1 << 17)), wordless]).start().unwrap();
    let words = ["ask", "Hi", "--session", &path, "--base-url", mock.url()];
    let mut child = command(&words).args(["--max-tokens", "100"]).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(run(&[&words[..], &["--model", "other"]].concat(), "").code, 1);
    assert_eq!(Conversation::load(&path).unwrap().unwrap().answer().unwrap().len(), 1 << 17);
    assert_eq!(mock.requests()[1].request.as_ref().unwrap().max_tokens, Some(100));
}

#[test]
fn turns_that_a_program_without_the_lock_wrote_meanwhile_are_not_overwritten() {
    let (_folder, path) = scratch();
    let (other, theirs) =
        (path.clone(), Conversation::new(flashwire::Request::new("theirs")).unwrap());
    let mock = Mock::builder().respond(move |_| {
        std::fs::write(&other, theirs.to_json()).unwrap();
        Reply::text("paid for")
    });
    let ran = run(
        &["ask", "Hi", "--json", "--session", &path, "--base-url", mock.start().unwrap().url()],
        "",
    );
    assert_eq!(
        (ran.code, ran.json()["partial"]["content"][0]["text"].as_str()),
        (1, Some("paid for"))
    );
    assert_eq!(Conversation::load(&path).unwrap().unwrap().request().model, "theirs");
}

#[test]
fn a_kill_at_any_moment_leaves_the_old_file_or_the_new_one() {
    let (_folder, path) = scratch();
    let mock = Mock::builder()
        .reply(Reply::text("long ".repeat(100_000)).delta_len(1 << 20))
        .start()
        .unwrap();
    let words = ["ask", "Hi", "--session", &path, "--base-url", mock.url()];
    run(&words, "");
    let started = Instant::now();
    run(&words, "");
    let (whole_run, mut turns): (Duration, _) = (started.elapsed(), 4);
    for twentieth in 1..=24 {
        let mut child = command(&words).spawn().unwrap();
        std::thread::sleep(whole_run * twentieth / 20);
        child.kill().unwrap();
        child.wait().unwrap();
        let now = Conversation::load(&path).unwrap().unwrap().turns().len();
        assert!(now == turns || now == turns + 2);
        turns = now;
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_paid_turn_is_saved_when_stdout_is_full() {
    let ((_folder, path), mock) = (scratch(), Mock::start().unwrap());
    let mut ask = command(&["ask", "Hi", "--session", &path, "--base-url", mock.url()]);
    let ran = crate::support::finish(ask.stdout(fs::File::create("/dev/full").unwrap()), "");
    assert!(ran.code == 1 && ran.stderr.contains("cannot write to stdout"), "{ran:?}");
    assert_eq!(Conversation::load(&path).unwrap().unwrap().turns().len(), 2);
}

#[test]
fn a_reply_that_only_calls_a_tool_is_no_answer_and_is_not_saved() {
    let (_folder, path) = scratch();
    let mock = Mock::builder().reply(Reply::tool_call("f", serde_json::json!({}))).start().unwrap();
    let ran = run(&["ask", "Hi", "--session", &path, "--base-url", mock.url()], "");
    assert!(ran.code == 1 && ran.stderr.contains("only calls a tool"), "{ran:?}");
    assert!(Conversation::load(&path).unwrap().is_none());
}

#[test]
fn a_session_is_compacted_on_request_and_moves_to_another_model() {
    let ((_folder, path), mock) = (scratch(), Mock::start().unwrap());
    let ask = |words: &[&str]| {
        run(&[&["ask", "--session", &path, "--base-url", mock.url()], words].concat(), "").code
    };
    assert_eq!(["one", "two", "three", "four"].map(|word| ask(&[word])), [0; 4]);
    mock.push(Reply::text("They counted."));
    mock.push(Reply::error(400, "no"));
    assert_eq!((ask(&["lost", "--compact"]), ask(&["five", "--model", "other"])), (1, 0));

    let last = mock.requests().pop().unwrap().request.unwrap();
    assert!(last.messages[1].content.text().contains("They counted."));
    assert_eq!((last.messages.len(), last.max_tokens), (5, Some(8192)));
    assert!(!last.to_json().contains("signature"));
    let saved = Conversation::load(&path).unwrap().unwrap();
    assert_eq!(saved.request().to_json().matches("signature").count(), 2);
    assert_eq!(saved.ledger().total().summaries, 1);
}
