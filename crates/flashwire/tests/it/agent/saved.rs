use std::fs;
use std::path::PathBuf;

use flashwire::ErrorKind;
use flashwire::protocol::{Data, Source};
use tempfile::TempDir;

use super::*;

const VERSION_1: &str = include_str!("conversation-v1.json");
const VERSION_2: &str = include_str!("conversation-v2.json");

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chat.json");
    (folder, path)
}

fn with_video() -> Conversation {
    let bytes: Vec<u8> = (0..300_000_u32).map(|n| (n % 251) as u8).collect();
    let mut conversation = started();
    let video = Block::video(Source::base64("video/mp4", Data::from_bytes(bytes)));
    conversation.push_user([video, "é".repeat(50_000).into()]).unwrap();
    conversation
}

#[test]
fn a_version_2_file_is_read_and_written_exactly() {
    let (_folder, path) = scratch();
    let mut conversation = Conversation::from_json(VERSION_2).unwrap();
    conversation.save(&path).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), VERSION_2);

    conversation.push_result("c", "Snow").unwrap();
    let request = conversation.next_request(&provider()).unwrap();
    assert_eq!(
        outline(&request.messages),
        "U[Go] A[?a_1] U[=a_1] A[thinking ?b ?c] U[=b =c Faster]"
    );
    assert_eq!(
        (conversation.usage().total_tokens(), conversation.ledger().total().unknown),
        (45, 1)
    );
}

#[test]
fn a_version_1_file_loses_nothing_in_becoming_version_2() {
    let mut conversation = Conversation::from_json(VERSION_1).unwrap();
    let written = conversation.to_json();
    let (_, request) = VERSION_1.trim_end().split_once(r#""request":"#).unwrap();
    assert!(written.contains(r#""version":2"#) && written.ends_with(request));
    assert_eq!(Conversation::from_json(&written).unwrap(), conversation);

    let models = conversation.ledger().models().map(|(model, tally)| (model, tally.replies));
    assert_eq!(models.collect::<Vec<_>>(), [(MINIMAX_M3_1_FLASH, 1)]);
    assert_eq!(pending(&conversation), ["a"]);
    assert_eq!(conversation.usage().total_tokens(), 232);
    conversation.push_result("a", "Snow").unwrap();
    assert_eq!(outline(&conversation.turns()[2..]), "U[=a =b]");
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_same_conversation() {
    let (_folder, path) = scratch();
    let spread = VERSION_1.replace(",\"", ",\r\n  \"").replace("\":", "\": ");
    fs::write(&path, format!("\u{feff}\r\n{spread}\r\n\r\n")).unwrap();
    let conversation = Conversation::load(&path).unwrap().unwrap();
    assert_eq!(conversation.to_json(), Conversation::from_json(VERSION_1).unwrap().to_json());
    conversation.save(&path).unwrap();
}

#[test]
fn media_survives_and_leaves_no_other_file() {
    let (folder, path) = scratch();
    let conversation = with_video();
    for _ in 0..2 {
        conversation.save(&path).unwrap();
        let loaded = Conversation::load(&path).unwrap().unwrap();
        assert_eq!(loaded.request().to_json(), conversation.request().to_json());
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn an_incomplete_call_is_not_pending_after_loading() {
    let mut conversation = started();
    let reply = message("max_tokens", [call("a", "t"), incomplete("b", "t")]);
    conversation.commit(&reply, &provider()).unwrap();
    let loaded = Conversation::from_json(&conversation.to_json()).unwrap();
    assert_eq!(pending(&loaded), ["a"]);
    assert_eq!(loaded, conversation);
}

#[test]
fn other_files_are_refused_and_left_untouched() {
    let edited = |from: &str, to: &str| VERSION_1.replacen(from, to, 1).into_bytes();
    let mut holed = with_video().to_json().into_bytes();
    holed[200_000] = 0;
    let cases = [
        (b"Dear diary".to_vec(), "not a Flashwire conversation"),
        (VERSION_2.replace(r#"{"1":"#, r#"{"9":"#).into_bytes(), "`authors`"),
        (VERSION_2.replace(r#""turns":4"#, r#""turns":5"#).into_bytes(), "`measured`"),
        (VERSION_2.replace("Faster", " ").into_bytes(), "blank"),
        (b"[1]".to_vec(), "not a Flashwire conversation"),
        (br#"{"format":7,"version":1}"#.to_vec(), "not a Flashwire conversation"),
        (hello().to_json().into_bytes(), "not a Flashwire conversation"),
        (br#"{"format":"flashwire-conversation","version":3,"log":[]}"#.to_vec(), "newer"),
        (edited("\"version\":1", "\"version\":\"1\""), "`version`"),
        (VERSION_1.as_bytes()[..300].to_vec(), "damaged: EOF"),
        ([VERSION_1, "{}"].concat().into_bytes(), "damaged: trailing"),
        (b"{\"format\":\"\xff\"}".to_vec(), "utf-8"),
        (holed, "control character"),
        (edited("\"scripted\"", "\"note\":1,\"scripted\""), "`note`"),
        (edited("4096", "\"many\""), "`max_tokens`"),
        (edited("\"tool_use_id\":\"b\"", "\"tool_use_id\":\"z\""), "\"z\""),
        (edited("\"tool_result\"", "\"text\""), "no result"),
        (edited("\"finished\":false", "\"finished\":true"), "pending calls"),
        (
            edited("]}],\"temp", "]},{\"role\":\"user\",\"content\":\"Hi\"}],\"temp"),
            "no tool_result",
        ),
        (edited("\"z\":1", &format!("\"z\":{}{}", "[".repeat(99_999), "]".repeat(99_999))), "deep"),
    ];
    let (folder, path) = scratch();
    for (content, cause) in cases {
        fs::write(&path, &content).unwrap();
        for error in [Conversation::load(&path).unwrap_err(), started().save(&path).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Config);
            assert_says(&error, cause);
            assert_says(&error, "chat.json");
        }
        assert!(fs::read(&path).unwrap() == content, "{cause}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn no_file_yet_is_no_error_but_no_place_for_one_is() {
    let (folder, path) = scratch();
    assert_eq!(Conversation::load(&path).unwrap(), None);
    assert_says(Conversation::load(path.join("inner.json")).unwrap_err(), "folder");
    assert_says(Conversation::load(&folder).unwrap_err(), "not a regular file");
    assert_says(started().save(&folder).unwrap_err(), "not a regular file");

    fs::write(&path, "").unwrap();
    assert_eq!(Conversation::load(&path).unwrap(), None);
    started().save(&path).unwrap();
    assert_eq!(Conversation::load(&path).unwrap(), Some(started()));
}

#[test]
fn a_reader_never_sees_half_a_file() {
    let (_folder, path) = scratch();
    let versions = [started(), with_video()];
    versions[0].save(&path).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..8).for_each(|n| versions[n % 2].save(&path).unwrap()));
        while !writer.is_finished() {
            assert!(versions.contains(&Conversation::load(&path).unwrap().unwrap()));
        }
    });
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_respected() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, path) = scratch();
    let link = folder.path().join("link");
    symlink("chat.json", &link).unwrap();
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    let set_mode = |mode| fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();

    with_video().save(&link).unwrap();
    assert_eq!(mode(), 0o600);
    set_mode(0o664);
    started().save(&link).unwrap();
    assert_eq!(mode(), 0o664);
    assert!(link.is_symlink());

    set_mode(0o444);
    assert_says(with_video().save(&link).unwrap_err(), "read-only");
    assert_eq!(Conversation::load(&path).unwrap(), Some(started()));
}
