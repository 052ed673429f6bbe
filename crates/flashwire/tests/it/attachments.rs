use flashwire::protocol::{Detail, ModelLimits};
use flashwire::{Attachment, Block, ErrorKind, Request};
use flashwire_mock::Reply;

use crate::allocations::{live_on_this_thread, take_peak};
use crate::support::{client, mock};

const FLASH: &ModelLimits = &ModelLimits::MINIMAX_M3_1_FLASH;
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const MP4: &[u8] = b"\0\0\0\x18ftypisom\0\0\x02\0isommp41";

fn file(name: &str, start: &[u8], len: u64) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(name).tempfile().unwrap();
    std::fs::write(&file, start).unwrap();
    file.as_file().set_len(len).unwrap();
    file
}

#[test]
fn the_type_comes_from_the_content() {
    let cases: [(&[u8], &str, &str); 8] = [
        (PNG, "image", "image/png"),
        (b"\xff\xd8\xff\xe0", "image", "image/jpeg"),
        (b"GIF89a", "image", "image/gif"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "image", "image/webp"),
        (MP4, "video", "video/mp4"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", "video", "video/mov"),
        (b"RIFF\0\0\0\0AVI LIST", "video", "video/x-msvideo"),
        (b"\x1a\x45\xdf\xa3\x93\x42\x82\x88matroska", "video", "video/x-matroska"),
    ];
    for (start, kind, media_type) in cases {
        let attachment = Attachment::from_path(file("MISNAMED.TXT", start, 400), FLASH).unwrap();
        let block = serde_json::to_value(Block::from(attachment)).unwrap();
        assert_eq!(
            (&block["type"], &block["source"]["media_type"]),
            (&kind.into(), &media_type.into())
        );
    }
}

#[test]
fn options_go_inside_the_source() {
    let clip =
        Attachment::video_url("mm_file://1").detail(Detail::Low).fps(0.5).max_long_side_pixel(720);
    assert_eq!(
        Block::from(clip).to_json(),
        r#"{"type":"video","source":{"type":"url","url":"mm_file://1","detail":"low","fps":0.5,"max_long_side_pixel":720}}"#
    );
}

#[test]
fn an_unusable_file_is_refused_unread_with_its_cause() {
    for (start, len, words) in [
        (PNG, (10 << 20) + 1, "10 MiB for an image"),
        (MP4, 49 << 20, "64 MiB for a request"),
        (b"plain text", 10, "is not a JPEG"),
        (b"", 0, "is not a JPEG"),
    ] {
        let (file, _) = (file(".png", start, len), take_peak());
        let error = Attachment::from_path(&file, FLASH).unwrap_err();
        assert!(take_peak() - live_on_this_thread() < 1 << 20);
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert!(error.to_string().contains(words), "{error}");
    }
    assert!(Attachment::from_path(file("", PNG, 10 << 20), FLASH).is_ok());
    assert_eq!(Attachment::from_path("no/such.png", FLASH).unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn base64_is_made_while_sending_and_again_on_a_retry() {
    let clip = Attachment::from_path(file(".mp4", MP4, 8 << 20), FLASH).unwrap();
    let request = Request::new("m").user(clip);
    let mock = mock([Reply::error(529, "busy")]);
    let client = client(&mock);
    take_peak();
    client.send(&request.clone()).await.unwrap();
    assert!(take_peak() - live_on_this_thread() < 2 << 20);
    let sent = mock.requests();
    assert_eq!(sent[0].body, sent[1].body);
    assert_eq!(sent[1].header("content-length").unwrap(), sent[1].body.len().to_string());
    assert_eq!(sent[1].request.as_ref().unwrap().messages, request.messages);
}
