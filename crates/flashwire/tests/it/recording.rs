//! Recording exchanges, and the mock's replay of them.

use std::fs;

use flashwire::{ErrorKind, Recorder};
use flashwire_mock::{Mock, Reply};

use crate::support::{KEY, client, hello, mock, rich_message};

#[tokio::test]
async fn a_recording_has_no_secret_and_replays_each_outcome_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let echo = Reply::error(529, format!("busy for {KEY}"))
        .header("x-echo", KEY)
        .header("set-cookie", "c=crumb");
    let live =
        mock([echo, Reply::message(rich_message()), Reply::text("Never whole").cut_after(600)]);
    let other = hello().system(format!("The key is {KEY}"));
    let cut = hello().temperature(0.5);
    for request in [&hello(), &cut, &other] {
        // Each recorder carries on where the last one stopped.
        let recorder = Recorder::create(&folder).unwrap();
        drop(client(&live).with(|options| options.record(recorder.clone())).send(request).await);
        recorder.check().unwrap();
    }
    let recording = client(&live).with(|it| it.record(Recorder::create(&folder).unwrap()));
    let models = recording.models().await.unwrap();
    let files =
        fs::read_dir(&folder).unwrap().map(|it| fs::read_to_string(it.unwrap().path()).unwrap());
    let files: Vec<_> = files.collect();
    assert!(
        files.len() == 10 && !files.iter().any(|text| text.contains(KEY) || text.contains("crumb"))
    );

    let replay = Mock::builder().replay(&folder).unwrap().start().unwrap();
    let client = client(&replay);
    for attempts in [2, 1] {
        let reply = client.send(&hello()).await.unwrap();
        assert_eq!((&reply.content, reply.attempts()), (&rich_message().content, attempts));
    }
    assert_eq!(client.send(&cut).await.unwrap_err().kind(), ErrorKind::Truncated);
    assert_eq!((client.models().await.unwrap(), replay.unexpected_count()), (models, 0));
    let unknown = client.send(&hello().user("More")).await.unwrap_err();
    assert!(unknown.to_string().contains("no reply") && client.credits().await.is_err());
    assert_eq!(replay.unexpected_count(), 2);
}

#[tokio::test]
async fn a_recording_that_cannot_be_written_loses_no_reply() {
    let (folder, mock) = (tempfile::tempdir().unwrap(), mock([]));
    let recorder = Recorder::create(&folder).unwrap();
    folder.close().unwrap();
    client(&mock).with(|options| options.record(recorder.clone())).send(&hello()).await.unwrap();
    assert_eq!(recorder.check().unwrap_err().kind(), ErrorKind::Io);
}

#[tokio::test]
async fn a_version_1_recording_is_read_as_an_editor_saves_it_and_others_are_refused() {
    let exchange = r#"{"format":"flashwire-exchange","version":1,"path":"/v1/models","status":200,
        "headers":{"content-type":"application/json"},"cut":false,"request":null}"#;
    let folder = tempfile::tempdir().unwrap();
    let replay = |exchange: &str| {
        fs::write(folder.path().join("000001.json"), exchange).unwrap();
        Mock::builder().replay(&folder).map_err(|error| error.to_string())
    };
    assert!(replay(exchange).unwrap_err().contains(".body"));
    fs::write(folder.path().join("000001.body"), r#"{"data":[{"id":"m"}]}"#).unwrap();
    assert!(replay(&exchange.replace(":1,", ":2,")).unwrap_err().contains("version 2"));
    assert!(replay("[]").unwrap_err().contains("not a recorded exchange"));

    let mock =
        replay(&format!("\u{feff}{}", exchange.replace('\n', "\r\n"))).unwrap().start().unwrap();
    assert_eq!(client(&mock).models().await.unwrap()[0].id, "m");
}

#[tokio::test]
async fn a_key_that_deltas_spell_is_not_recorded_and_an_odd_request_still_replays() {
    let folder = tempfile::tempdir().unwrap();
    let live = mock([Reply::text(format!("It is {KEY}.")).delta_len(3)]);
    let recording = client(&live).with(|it| it.record(Recorder::create(&folder).unwrap()));
    recording.send(&hello()).await.unwrap();
    let odd = flashwire::protocol::RawRequest::parse(r#"{"model":"\ud83d","n":1e999}"#).unwrap();
    let refusal = recording.send_raw(&odd, None).await.unwrap_err().to_string();

    let body = fs::read_to_string(folder.path().join("000001.body")).unwrap();
    assert!(body.contains("It is [redacted]."), "{body}");
    let replay = Mock::builder().replay(&folder).unwrap().start().unwrap();
    assert_eq!(client(&replay).send_raw(&odd, None).await.unwrap_err().to_string(), refusal);
}
