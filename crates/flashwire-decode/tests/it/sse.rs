//! The SSE layer alone.

use std::time::Duration;

use bytes::Bytes;
use flashwire_decode::sse::Parser;

use crate::properties::sse::matches_the_standard;

#[test]
fn frames_follow_the_standard() {
    let cases: &[(&str, &[&str])] = &[
        ("data: a\r\ndata: b\r\n\r\n", &["a\nb"]),
        ("data:a\r\rdata:  b\n\r", &["a", " b"]),
        ("\u{feff}data: é\n\n\u{feff}data: no\n\n", &["é"]),
        ("data\n\ndata\ndata\n\n", &["", "\n"]),
        (": c\nevent: e\n\nData: no\ndata : no\n\n", &[]),
        ("data: a\n: c\ndata: b: c\n\ndata: unfinished\n", &["a\nb: c"]),
    ];
    for &(wire, wanted) in cases {
        matches_the_standard(wire.as_bytes());
        let (mut parser, mut seen) = (Parser::new(), Vec::new());
        parser.push(wire.into());
        while parser.advance().unwrap() {
            seen.extend(parser.frame().data().map(String::from));
        }
        assert_eq!(seen, wanted, "{wire:?}");
    }
}

#[test]
fn comments_ids_and_retry_are_readable() {
    let mut parser = Parser::new();
    parser.push(": alive\nid: 1\n:x\nretry: 50\nretry: +9\ndata: d\n\nid: 2\ndata: last".into());
    for comment in ["alive", "x"] {
        assert_eq!(parser.advance(), Ok(true));
        assert_eq!(parser.frame().comments().collect::<Vec<_>>(), [comment]);
    }
    assert_eq!(parser.advance(), Ok(false));
    assert_eq!((parser.last_event_id(), parser.retry()), ("1", Some(Duration::from_millis(50))));
    assert_eq!(parser.advance_to_end(), Ok(true));
    assert_eq!(parser.frame().data().as_deref(), Some("last"));
    assert_eq!(parser.advance_to_end(), Ok(false));
}

#[test]
fn only_a_frame_that_straddles_chunks_is_copied() {
    let chunk = Bytes::from("a\n\ndata: b\n\n");
    let mut parser = Parser::new();
    parser.push("data: ".into());
    parser.push(chunk.clone());
    assert_eq!((parser.advance(), parser.advance()), (Ok(true), Ok(true)));
    assert_eq!(parser.frame().raw().as_ptr(), chunk[3..].as_ptr());
}

#[test]
fn the_limit_is_exact() {
    for (limit, fits) in [(9, true), (8, false)] {
        let mut parser = Parser::with_limit(limit);
        parser.push("data: a\n\n".into());
        assert_eq!(parser.advance().is_ok(), fits);
    }
}
