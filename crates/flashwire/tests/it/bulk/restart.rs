use std::fs;
use std::time::Duration;

use flashwire::Provider;
use flashwire::bulk::{Bulk, Halt};
use flashwire_mock::{Failure, Mock, Reply};

use super::{Files, bulk, client, echo, line, prompts, too_fast};

#[tokio::test]
async fn a_failure_is_sent_again_only_if_it_cost_nothing() {
    let begun = |failure| Reply::text("Half an answer").delta_len(4).fail_after(5, failure);
    for (reply, kind, resent, has_text) in [
        (Reply::error(402, "no credit"), "quota", true, false),
        (Reply::error(401, "who?"), "authentication", true, false),
        (Reply::error(529, "busy"), "overloaded", true, false),
        (Reply::error(500, "oops"), "server", true, false),
        (Reply::error(400, "no"), "invalid_request", true, false),
        (Reply::error(404, "where?"), "not_found", true, false),
        (Reply::error(504, "late"), "timeout", false, false),
        (Reply::hang_up(), "connect", false, false),
        (begun(Failure::overloaded()), "overloaded", false, true),
        (begun(Failure::new(429, "slow down")), "rate_limit", false, true),
    ] {
        let (files, mock) =
            (Files::of_prompts(&["a"]), Mock::builder().reply(reply).start().unwrap());
        let progress = files.run(&mock).await.unwrap();
        assert_eq!(
            (progress.failed, progress.is_complete(), mock.request_count()),
            (1, false, 1),
            "{kind}"
        );
        let row = &files.rows()["a"];
        assert_eq!(row["error"]["kind"], kind);
        assert_eq!(
            row["partial"]["content"][0]["text"]
                .as_str()
                .is_some_and(|text| text.starts_with("Half")),
            has_text
        );

        assert_eq!(files.resume().await.len(), usize::from(resent), "{kind}");
        assert!(files.job(&bulk(&mock)).retry_failed(true).run().await.unwrap().is_complete());
        assert_eq!(mock.request_count(), 1 + usize::from(!resent), "{kind}");
    }
}

#[tokio::test]
async fn an_item_that_was_only_refused_as_too_fast_has_not_failed() {
    let (files, mock) =
        (Files::of_prompts(&["a", "b"]), Mock::builder().respond(|_| too_fast()).start().unwrap());
    let bulk = bulk(&mock).patience(Duration::from_millis(100));
    let progress = files.job(&bulk).run().await.unwrap();
    assert!(matches!(bulk.halt(), Some(Halt::NoSuccess(..))));
    assert_eq!((progress.failed, progress.left(), files.rows().len()), (0, 2, 0));
    assert_eq!(files.resume().await, ["a", "b"]);
}

#[tokio::test]
async fn a_stop_writes_what_is_in_flight() {
    // Slow enough for the pacer to open all three places first.
    let slow = Mock::builder().respond(|it| Reply::text(it.prompt()).delay(Duration::from_secs(1)));
    let (files, mock) = (Files::of_prompts(&["a", "b", "c", "d", "e"]), slow.start().unwrap());
    let bulk = bulk(&mock).concurrency(3);
    let job = files.job(&bulk).on_progress(move |progress| {
        if progress.written == 1 {
            bulk.stop();
        }
    });
    assert_eq!(job.run().await.unwrap().answered, 3);
    assert_eq!(files.resume().await, ["d", "e"]);
}

#[tokio::test]
async fn only_a_real_change_makes_an_answer_stale() {
    let item = |rest: &str, text: &str| {
        format!(
            r#"{{"custom_id":"a","params":{{{rest},"messages":[{{"role":"user","content":"{text}"}}]}}}}"#
        )
    };
    let files = Files::new(item(
        r#""model":"m","top_p":0.5,"x":{"a":100,"b":[null,123456789012345678901]}"#,
        "é/",
    ));
    assert_eq!(files.resume().await.len(), 1);

    let respelled =
        r#""x": {"b":[null, 123456789012345678901.0], "\u0061":1E+2}, "top_p":5e-1, "model":"m""#;
    fs::write(
        files.input(),
        item(&format!(r#"{respelled},"system":null,"stream":false"#), r"\u00e9\/"),
    )
    .unwrap();
    assert!(files.resume().await.is_empty());

    for (rest, text) in [
        (respelled.to_owned(), "e/"),
        (respelled.replace(r#""m""#, r#""n""#), "é/"),
        (respelled.replace("901.0", "902"), "é/"),
        (respelled.replace("1E+2", r#""1e2""#), "é/"),
        (respelled.replace("1E+2", "-100"), "é/"),
        (respelled.replace("null, ", ""), "é/"),
    ] {
        fs::write(files.input(), item(&rest, text)).unwrap();
        assert!(
            files
                .refusal()
                .await
                .contains(r#"line 1: the id "a" was answered for another request"#)
        );
    }
}

#[tokio::test]
async fn a_request_that_was_mended_after_it_failed_is_sent() {
    let files = Files::of_prompts(&["a"]);
    files.run(&Mock::builder().reply(Reply::error(400, "no")).start().unwrap()).await.unwrap();
    fs::write(files.input(), line("a", "mended")).unwrap();
    assert_eq!(files.resume().await, ["mended"]);
}

#[tokio::test]
async fn scripted_and_real_results_never_stand_for_each_other() {
    let (files, mock) = (Files::of_prompts(&["a", "b"]), echo());
    let scripted = Bulk::new(&client(Provider::evolink().scripted(), &mock)).concurrency(1);
    for _ in 0..2 {
        assert!(files.job(&scripted).run().await.unwrap().is_complete());
    }
    assert_eq!(prompts(&mock), ["a", "b"]);
    assert_eq!(files.rows()["a"]["scripted"], true);

    assert_eq!(files.resume().await, ["a", "b"]);
    let real = fs::read(files.output()).unwrap();
    assert!(
        files.job(&scripted).run().await.unwrap_err().to_string().contains("this run is scripted")
    );
    assert_eq!(fs::read(files.output()).unwrap(), real);
}

#[tokio::test]
async fn an_item_whose_deadline_passes_in_the_queue_is_recorded_and_sent_next_time() {
    let (files, mock) = (Files::of_prompts(&["a", "b"]), echo());
    let hurried = client(Provider::evolink(), &mock).with(|options| {
        let pacer = flashwire::Pacer::new().requests_per_minute(1);
        options.pacer(pacer).deadline(std::time::Duration::from_secs(1))
    });
    let progress = files.job(&Bulk::new(&hurried)).run().await.unwrap();
    assert_eq!((progress.answered, progress.failed, progress.left()), (1, 1, 0));
    assert_eq!(files.resume().await, ["b"]);
}

#[tokio::test]
async fn a_missing_input_keeps_its_kind_of_error() {
    let files = Files::new("");
    fs::remove_file(files.input()).unwrap();
    let error = files.run(&echo()).await.unwrap_err();
    assert_eq!(error.io_kind(), Some(std::io::ErrorKind::NotFound));
}
