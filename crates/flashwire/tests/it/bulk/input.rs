use std::fs;

use flashwire::bulk::Job;
use flashwire_mock::{Mock, Reply};
use serde_json::Value;

use super::{Files, bulk, echo, line, prompts};

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_requests() {
    let params =
        r#"{"params": {"model":"m","messages":[{"role":"user","content":"b"}]}, "custom_id": "b"}"#;
    let files = Files::new(format!("\u{feff}{}\r\n \r\n\u{feff}  {params}", line("a", "a").trim()));
    let mock = echo();
    assert!(files.run(&mock).await.unwrap().is_complete());
    assert_eq!(prompts(&mock), ["a", "b"]);
    let first: Value = serde_json::from_slice(&mock.requests()[0].body).unwrap();
    assert_eq!(
        (&first["model"], &first["max_tokens"]),
        (&"MiniMax-M3.1-Flash".into(), &131_072.into())
    );
}

#[tokio::test]
async fn a_bad_line_is_named_before_anything_is_sent() {
    let deep = format!(
        r#"{{"custom_id":"z","params":{{"x":{}{}}}}}"#,
        "[".repeat(99_999),
        "]".repeat(99_999)
    );
    let cases: &[(&[u8], &str)] = &[
        (b"Hello", "not a JSON object"),
        (br#"["z","Hello",null]"#, "not a JSON object"),
        (b"{\"custom_id\":\"y\"}\r{\"custom_id\":\"z\"}\r", "CR alone"),
        (br#"{"custom_id":"z","prompt":"Hel"#, "the JSON ends too soon at byte 30"),
        (b"{\"custom_id\":\"z\",\"prompt\":\"caf\xe9\"}", "not UTF-8"),
        (br#"{"prompt":"Hello"}"#, "only some rows have"),
        (br#"{"custom_id":7.5,"prompt":"Hello"}"#, "`custom_id` is not a string or an integer"),
        (br#"{"custom_id":"","prompt":"Hello"}"#, "`custom_id` is empty"),
        (br#"{"custom_id":"z"}"#, "neither `prompt` nor `params`"),
        (br#"{"custom_id":"z","prompt":" "}"#, "the prompt is empty"),
        (br#"{"custom_id":"z","prompt":["Hello"]}"#, "`prompt` is not a string"),
        (br#"{"custom_id":"z","prompt":"a","prompt":"b"}"#, "several columns called `prompt`"),
        (br#"{"custom_id":"z","prompt":"a","params":{}}"#, "both `prompt` and `params`"),
        (br#"{"custom_id":"z","prompt":"a","system":"b"}"#, "`system` names a setting"),
        (br#"{"custom_id":"z","prompt":"a","Max_Tokens\n":1}"#, r"`Max_Tokens\n` names a setting"),
        (br#"{"custom_id":"z","params":{"model":"m","messages":7}}"#, "in `params`, `messages`"),
        (br#"{"custom_id":"z","params":{"model":"m","messages":[]}}"#, "messages"),
        (
            br#"{"custom_id":"z","params":{"model":"MiniMax-M3.1-Flash","temperature":3,"messages":[{"role":"user","content":"a"}]}}"#,
            "temperature",
        ),
        (deep.as_bytes(), "levels deep"),
        (br#"{"custom_id":"\u0061\n","prompt":"b"}"#, r#"the id "a\n" is already on line 1"#),
    ];
    for &(bad, cause) in cases {
        let files = Files::new([line("a\n", "a").as_bytes(), b"\n", bad].concat());
        let refusal = files.refusal().await;
        assert!(refusal.contains("in.jsonl, line 3: ") && refusal.contains(cause), "{refusal}");
        assert!(!refusal.contains(char::is_control), "{refusal}");
    }
}

#[tokio::test]
async fn several_bad_lines_are_named_at_once() {
    assert_eq!(Files::new("x\n".repeat(3)).refusal().await.lines().count(), 3);
    assert_eq!(Files::new("x\n".repeat(999)).refusal().await.lines().count(), 11);
}

#[tokio::test]
async fn a_file_that_changes_during_the_job_sends_nothing_unchecked() {
    // Long enough that the last line is not yet in a buffer.
    let long = "b".repeat(200_000);
    let before = [line("a", "a"), line("b", &long), line("c", "c")].concat();
    let changed = [line("a", "a"), line("b", &long), line("c", "x")].concat();
    for (after, sent) in [(changed, 2), (before.clone() + &line("d", "d"), 3), (String::new(), 1)] {
        let files = Files::new(&before);
        let input = files.input();
        let mock = Mock::builder().respond(move |_| {
            fs::write(&input, &after).unwrap();
            Reply::text("Hi")
        });
        let mock = mock.start().unwrap();
        let error = files.run(&mock).await.unwrap_err().to_string();
        assert!(error.contains("in.jsonl changed"), "{error}");
        assert_eq!((mock.request_count(), files.rows().len()), (sent, sent));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_input_may_be_a_pipe() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (files, mock) = (Files::of_prompts(&["b"]), echo());
    files.resume().await;
    let (reader, mut writer) = std::io::pipe().unwrap();
    write!(writer, "\u{feff}{}\r\n{}{}", line("a", "a"), line("b", "b"), line("c", "c")).unwrap();
    drop(writer);
    let job = Job::new(&bulk(&mock), format!("/dev/fd/{}", reader.as_raw_fd()), files.output());
    assert!(job.run().await.unwrap().is_complete());
    assert_eq!(prompts(&mock), ["a", "c"]);
}

#[cfg(unix)]
#[tokio::test]
async fn an_input_that_is_replaced_during_the_job_is_no_success() {
    let (files, mock) = (Files::of_prompts(&["a"]), echo());
    let (input, saved) = (files.input(), files.0.path().join("saved"));
    fs::write(&saved, line("a", "b")).unwrap();
    fs::File::open(&saved).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let job = files.job(&bulk(&mock)).on_progress(move |_| _ = fs::rename(&saved, &input));
    assert!(job.run().await.unwrap_err().to_string().contains("in.jsonl changed"));
}
