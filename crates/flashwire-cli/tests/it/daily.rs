//! Pipes, files, defaults from the environment, schemas and tables.

use std::fs;

use flashwire_mock::{Mock, Reply};

use crate::support::{command, finish, run};

#[test]
fn stdin_and_files_join_the_prompt() {
    let (mock, folder) = (Mock::start().unwrap(), tempfile::tempdir().unwrap());
    let [notes, pdf, binary] = ["notes.md", "a.pdf", "a.bin"].map(|name| folder.path().join(name));
    fs::write(&notes, "\u{feff}café").unwrap();
    fs::write(&pdf, "%PDF-1.7").unwrap();
    fs::write(&binary, b"\xff\0").unwrap();
    let [notes, pdf, binary] = [&notes, &pdf, &binary].map(|path| path.to_str().unwrap());
    let ask = |words: &[&str]| run(&[&["ask", "--base-url", mock.url()], words].concat(), "piped");

    let in_file = format!("<file name={notes:?}>\ncafé\n</file>Read");
    for (words, prompt) in [
        (&["Read"][..], "Read\n\npiped"),
        (&["Read", "-"], "Read piped"),
        (&["-", "is", "what?"], "piped is what?"),
        (&["5", "-", "3"], "5 - 3\n\npiped"),
        (&["--no-stdin", "Read", "-"], "Read -"),
        (&["--file", "-", "Read"], "<file name=\"stdin\">\npiped\n</file>Read"),
        (&["Read", "--no-stdin", "--file", notes], &in_file),
    ] {
        assert_eq!(ask(words).code, 0);
        assert_eq!(mock.requests().pop().unwrap().prompt(), prompt);
    }
    assert_eq!(ask(&["--file", pdf, "-m", "other"]).code, 0);
    assert!(
        String::from_utf8_lossy(&mock.requests().pop().unwrap().body).contains("application/pdf")
    );
    assert!(ask(&["--file", "-", "Read", "-"]).stderr.contains("stdin is named twice"));
    assert!(ask(&["--file", binary]).stderr.contains("neither UTF-8 text nor a PDF"));
    assert!(run(&["ask", "--offline", "--file", pdf], "").stderr.contains("does not take"));
}

#[test]
fn a_flag_sets_both_default_addresses_aside() {
    let (named, default) = (Mock::start().unwrap(), Mock::start().unwrap());
    let ask = |words: &[&str]| {
        let mut command = command(&[&["ask", "Hi", "--header", "X-Team: blue"], words].concat());
        command.envs([
            ("FLASHWIRE_PROVIDER", "EvoLink"),
            ("FLASHWIRE_BASE_URL", default.url()),
            ("FLASHWIRE_MODEL", "smol"),
            ("EVOLINK_API_KEY", "sk-evolink-key"),
        ]);
        finish(&mut command, "").code
    };
    assert_eq!((ask(&[]), ask(&["--base-url", named.url()])), (0, 0));
    let [first, second] = [&default, &named].map(|mock| mock.requests().pop().unwrap());
    assert_eq!(first.header("authorization"), Some("Bearer sk-evolink-key"));
    assert_eq!((second.header("authorization"), second.header("x-team")), (None, Some("blue")));
    assert_eq!(second.request.unwrap().model, "smol");

    let ran = run(&["ask", "--header", "Bearer sk-secret"], "");
    assert!(ran.code == 2 && !ran.stderr.contains("sk-secret"), "{ran:?}");
}

#[test]
fn a_key_stays_with_the_server_that_it_was_set_with() {
    let (other, default) = (Mock::start().unwrap(), Mock::start().unwrap());
    let same = format!("{}/v1", default.url());
    for (words, server, gets_key) in [
        (&[][..], &default, true),
        (&["--base-url", &same], &default, true),
        (&["--base-url", other.url()], &other, false),
        (&["--base-url", other.url(), "--provider", "custom"], &other, true),
    ] {
        let mut command = command(&[&["ask", "Hi"], words].concat());
        command.envs([("FLASHWIRE_BASE_URL", default.url()), ("FLASHWIRE_API_KEY", "sk-own-key")]);
        let ran = finish(&mut command, "");
        let sent = server.requests().pop().unwrap().header("authorization").is_some();
        assert_eq!((sent, ran.stderr.contains("is kept for")), (gets_key, !gets_key), "{words:?}");
    }
}

#[test]
fn a_schema_lets_only_its_json_through_and_the_session_keeps_that() {
    let mock = Mock::builder().script(["9", "4", "a", "b", "c"].map(Reply::text)).start().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let [schema, session] = ["schema", "session"].map(|name| folder.path().join(name));
    fs::write(&schema, "\u{feff}{\"type\":\"integer\",\r\n\"maximum\":5}").unwrap();
    let ask = || {
        let mut command = command(&["ask", "Rate it", "--base-url", mock.url(), "--schema"]);
        let ran = finish(command.arg(&schema).arg("--session").arg(&session), "");
        (ran.code, ran.stdout)
    };
    assert_eq!([ask(), ask()], [(0, "4\n".to_owned()), (1, String::new())]);
    let saved = flashwire::Conversation::load(&session).unwrap().unwrap();
    assert_eq!((saved.turns().len(), &*saved.answer().unwrap()), (2, "4"));
}

#[test]
fn a_table_goes_to_a_table_of_answers_in_two_commands() {
    let mock =
        Mock::builder().respond(|it| Reply::text(it.prompt().to_uppercase())).start().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (table, out) = ("id,text\n7,good\n8,bad\n", folder.path().join("out"));
    let out = out.to_str().unwrap();
    let words =
        ["bulk", "-", out, "--prompt", "{text}!", "--prices", "0,1e6", "--base-url", mock.url()];
    assert!(run(&words, table).stderr.contains("cost 3.00"));
    let ran = run(&["results", out, "--input", "-", "--csv"], table);
    let rows: Vec<_> = ran.stdout.lines().skip(1).collect();
    assert_eq!(rows, ["7,good,7,answered,GOOD!,,2,2", "8,bad,8,answered,BAD!,,1,1"]);
}

#[test]
fn scripted_answers_and_an_empty_input_are_noted() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let out = out.to_str().unwrap();
    assert!(run(&["bulk", "-", out, "--offline"], "").stderr.contains("the input has no rows"));
    assert_eq!(run(&["bulk", "-", out, "--offline"], "prompt\nHi").code, 0);
    let ran = run(&["results", out, "--prices", "1,1"], "");
    assert!(ran.stderr.contains("scripted") && !ran.stderr.contains("cost"), "{ran:?}");
}

#[test]
fn a_capture_with_headers_is_named_as_one() {
    let ran =
        run(&["decode", "-"], "HTTP/2 200\r\ncontent-type: text/event-stream\r\n\r\ndata: {}");
    assert!(ran.code == 1 && ran.stderr.contains("HTTP headers"), "{ran:?}");
}
