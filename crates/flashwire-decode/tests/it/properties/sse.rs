use std::time::Duration;

use bytes::Bytes;
use flashwire_decode::sse::Parser;

use super::chunkings;

/// Any chunking gives what the standard's algorithm gives for the whole, and loses no byte.
pub fn matches_the_standard(wire: &[u8]) {
    let wanted = by_the_standard(wire);
    let limited = parse(&[wire], 24, wire);
    for chunks in chunkings(wire) {
        assert_eq!(parse(&chunks, usize::MAX, wire), wanted);
        let Seen { events, too_large, .. } = parse(&chunks, 24, wire);
        assert_eq!((&events, too_large), (&limited.events, limited.too_large));
    }
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    /// Name, data and last id.
    events: Vec<[String; 3]>,
    retry: Option<Duration>,
    too_large: bool,
}

fn parse(chunks: &[&[u8]], limit: usize, wire: &[u8]) -> Seen {
    let (mut parser, mut seen, mut relayed) = (Parser::with_limit(limit), Seen::default(), vec![]);
    for (number, chunk) in chunks.iter().enumerate() {
        match chunk.len() % 3 {
            0 => parser.push_slice(chunk),
            _ => parser.push(Bytes::copy_from_slice(chunk)),
        }
        if number % 5 < 2 && number + 1 < chunks.len() {
            continue;
        }
        while parser.advance().inspect_err(|_| seen.too_large = true) == Ok(true) {
            let frame = parser.frame();
            relayed.extend_from_slice(frame.raw());
            if let Some(data) = frame.data() {
                let name = frame.name().unwrap_or_default();
                seen.events.push([name.into(), data.into(), parser.last_event_id().into()]);
            }
        }
    }
    seen.retry = parser.retry();
    relayed.extend(parser.take_unread());
    assert_eq!(relayed, wire);
    seen
}

fn by_the_standard(wire: &[u8]) -> Seen {
    let text = String::from_utf8_lossy(wire).replace("\r\n", "\n").replace('\r', "\n");
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let (mut seen, mut name, mut data, mut id) = (Seen::default(), "", Vec::new(), "");
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            _ if line.is_empty() => {
                if !data.is_empty() {
                    seen.events.push([name.into(), data.join("\n"), id.into()]);
                }
                (name, data) = ("", Vec::new());
            }
            "event" => name = value,
            "data" => data.push(value),
            "id" if !value.contains('\0') => id = value,
            "retry" if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) => {
                seen.retry = Some(Duration::from_millis(value.parse().unwrap_or(u64::MAX)));
            }
            _ => {}
        }
    }
    seen
}
