use std::fs::{self, File};

use flashwire::bulk::Job;
use flashwire_mock::{Mock, Reply};

use super::{Files, bulk, echo, line};

#[tokio::test]
async fn a_file_of_version_1_is_still_understood() {
    let files = Files::new(include_str!("version-1/in.jsonl"));
    fs::write(files.output(), include_str!("version-1/out.jsonl")).unwrap();
    assert_eq!(files.resume().await, ["scripted", "overloaded", "invalid", "unsent"]);
    assert_eq!(files.rows()["scripted"]["version"], 1);
}

#[tokio::test]
async fn a_line_torn_at_any_byte_is_cut_off() {
    let reply = r#"{"id":"é","content":[{"type":"text","text":"a"}],"stop_reason":"end_turn","x":[-1.5e+3,true,null,"\u001b"]}"#;
    let mock = Mock::builder().respond(move |_| Reply::raw(reply)).start().unwrap();
    let files = Files::of_prompts(&["a", "b"]);
    assert!(files.run(&mock).await.unwrap().is_complete());
    let whole = fs::read(files.output()).unwrap();
    let ends: Vec<_> = (0..whole.len()).filter(|&at| whole[at] == b'\n').collect();

    // A job that is already stopped mends the file, and sends nothing.
    let stopped = bulk(&mock);
    stopped.stop();
    for length in 0..=whole.len() {
        fs::write(files.output(), &whole[..length]).unwrap();
        let answered = files.job(&stopped).run().await.unwrap().answered as usize;
        assert_eq!(answered, ends.iter().filter(|&&end| end <= length).count(), "at {length}");
        assert_eq!(files.rows().len(), answered, "at {length}");
    }
}

#[tokio::test]
async fn a_file_that_was_saved_again_loses_nothing() {
    let saves: [fn(&str) -> String; 7] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n\r\n"),
        |text| text.trim_end().to_owned(),
        |text| text.replace("\":", "\": "),
        |text| format!("{text}{{\"custom_id\":\"c\",\"mess\r\n\r\n"),
        |text| format!("{text}\0\0\0\0"),
        |text| format!("{{\"custom_id\":\"gone\",\"message\":{{}}}}\n{text}"),
    ];
    for save in saves {
        let files = Files::of_prompts(&["a", "b"]);
        files.resume().await;
        let before = files.rows();
        fs::write(files.output(), save(&fs::read_to_string(files.output()).unwrap())).unwrap();
        fs::write(files.input(), ["a", "b", "c"].map(|id| line(id, id)).concat()).unwrap();
        assert_eq!(files.resume().await, ["c"]);
        let after = files.rows();
        assert!(before.iter().all(|(id, row)| after[id] == *row) && after.contains_key("c"));
    }
}

#[tokio::test]
async fn any_other_file_is_refused_untouched() {
    let row = "{\"custom_id\":\"b\",\"message\":{}}\n";
    for (text, cause) in [
        ("My notes", "line 1: it is not a bulk result"),
        ("{\n  \"name\": \"settings\"\n}\n", "line 1: it is not a bulk result"),
        (r#"{"name":"settings"}"#, "missing field `custom_id`"),
        (r#"{"name":"sett"#, "not a bulk result"),
        (r#"{"custom_id":"a","prompt":"a"}"#, "either a `message` or an `error`"),
        (r#"{"custom_id":"a","prompt":"Hel"#, "not a bulk result"),
        (r#"{"custom_id":"a","message":"Hello"}"#, "not a bulk result"),
        (r#"{"custom_id":"a","version":3,"message":{}}"#, "format version 3"),
        ("\0\0\0\0", "not a bulk result"),
        (&format!("{row}My notes"), "line 2"),
        (&format!("{row}{{\"custom_id\":\"a\",\"mess\n{row}"), "line 2"),
    ] {
        let files = Files::of_prompts(&["a"]);
        fs::write(files.output(), text).unwrap();
        let refusal = files.refusal().await;
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
}

#[tokio::test]
async fn a_file_that_another_job_is_writing_is_refused() {
    let files = Files::of_prompts(&["a"]);
    let other = File::create(files.output()).unwrap();
    other.lock().unwrap();
    assert!(files.refusal().await.contains("another job is writing"));
}

#[cfg(unix)]
#[tokio::test]
async fn the_input_is_never_the_output_by_any_name() {
    for link in [fs::hard_link, std::os::unix::fs::symlink] {
        let files = Files::of_prompts(&["a"]);
        link(files.input(), files.output()).unwrap();
        assert!(files.refusal().await.contains("the same file as the input"));
    }
}

#[tokio::test]
async fn an_output_that_is_not_a_file_is_refused() {
    let files = Files::of_prompts(&["a"]);
    let error = Job::new(&bulk(&echo()), files.input(), files.0.path()).run().await.unwrap_err();
    assert!(error.to_string().contains("not a regular file"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn an_output_that_is_tampered_with_loses_no_result_that_can_be_saved() {
    use std::path::Path;

    type Tamper = fn(&Path);

    fn replace(path: &Path, text: &str) {
        fs::write(path.with_extension("new"), text).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }
    let first_line =
        |path: &Path| replace(path, fs::read_to_string(path).unwrap().lines().next().unwrap());
    // What is done after two results; then the results that are gone, and those handed back.
    let cases: [(Tamper, usize, bool); 4] = [
        (first_line, 0, false),
        (|path| fs::remove_file(path).unwrap(), 0, false),
        (|path| replace(path, "My notes"), 0, true),
        (|path| fs::write(path, "").unwrap(), 2, false),
    ];
    for (tamper, gone, hands_back) in cases {
        let (files, mock) = (Files::of_prompts(&["a", "b", "c", "d", "e"]), echo());
        let output = files.output();
        let job = files.job(&bulk(&mock)).on_progress(move |progress| {
            if progress.written == 2 {
                tamper(&output);
            }
        });
        let error = job.run().await.unwrap_err();
        assert!(error.to_string().contains("while the job ran"), "{error}");
        let kept = if hands_back {
            error.unwritten().len()
        } else {
            fs::read_to_string(files.output()).unwrap().lines().count()
        };
        assert_eq!(kept + gone, mock.request_count(), "{error}");
    }
}
