//! Telling what a body is, and what can be said of bytes that gave no event.

use flashwire_json::Reader;
use flashwire_protocol::internal::shows_work;
use memchr::memchr;

use super::layout::range_in;
use crate::{
    BOM,
    messages::error::{EXCERPT_BYTES, Error},
    sse::Frame,
};

/// What a body is, going by its first byte after any BOM and white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    /// With the number of bytes seen, up to the length of a BOM.
    Undecided(usize),
    Stream,
    Json,
}

impl Format {
    #[inline(always)]
    pub(super) fn sniff(&mut self, chunk: &[u8]) {
        let Self::Undecided(seen) = self else { return };
        for &byte in chunk {
            if BOM.get(*seen) == Some(&byte) {
                *seen += 1;
            } else if byte.is_ascii_whitespace() {
                *seen = BOM.len();
            } else {
                *self = if byte == b'{' { Self::Json } else { Self::Stream };
                return;
            }
        }
    }
}

/// Whether a frame or a JSON body that did not become an event shows that the model worked.
pub(super) fn unread_shows_work(bytes: &[u8]) -> bool {
    let json_at = memchr(b'{', bytes).unwrap_or(bytes.len());
    let (fields, json) = bytes.split_at(json_at);
    let json = json.utf8_chunks().next().map_or("", |start| start.valid());
    let is_field = |name: &[u8]| fields.trim_ascii_start().starts_with(name);
    is_field(b"event: content_block_") || is_field(b"event:content_block_") || shows_work(json)
}

/// The start of what an event stream would not hold, kept in case no message ever begins.
#[derive(Debug, Default)]
pub(super) struct NonSseText(Vec<u8>);

impl NonSseText {
    /// Looks at a frame without data. The last line of one that is `cut` may be part of a field.
    pub(super) fn observe(&mut self, frame: &Frame<'_>, cut: bool) {
        let is_known = |name: &[u8]| {
            let mut fields = [&b""[..], b"data", b"event", b"id", b"retry"].into_iter();
            name.trim_ascii().is_empty()
                || fields.any(|field| name == field || (cut && field.starts_with(name)))
        };
        if self.0.len() <= EXCERPT_BYTES && !frame.fields().all(|(name, _)| is_known(name)) {
            self.0.extend(frame.lines().iter().take(EXCERPT_BYTES + 1));
        }
    }

    pub(super) fn error(&self) -> Option<Error> {
        let error = || Error::malformed("the reply is neither an event stream nor a JSON message");
        (!self.0.is_empty()).then(|| error().quoting(&self.0))
    }
}

/// What follows in a frame from a line that begins a JSON object, with no `data:` before it. A
/// gateway that has sent keep-alives may go on with a plain body.
#[cold]
pub(super) fn find_bare_json<'a>(frame: &Frame<'a>) -> Option<&'a str> {
    let (line, _) = frame.fields().find(|(name, _)| name.trim_ascii_start().starts_with(b"{"))?;
    let rest = &frame.lines()[range_in(frame.lines(), line)?.start..];
    Reader::new(rest.utf8_chunks().next()?.valid()).skip().ok()
}

/// A JSON body without the `[DONE]` that a gateway adds to every reply.
pub(super) fn without_done(body: &[u8]) -> &[u8] {
    let Some(rest) = body.strip_suffix(b"[DONE]").map(<[u8]>::trim_ascii_end) else { return body };
    rest.strip_suffix(b"data:").unwrap_or(rest)
}

/// Whether a frame's name or its data is a word for a keep-alive, in any spelling.
pub(super) fn is_keep_alive(word: &[u8]) -> bool {
    let letters = || word.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    let is = |known: &str| letters().map(u8::to_ascii_lowercase).eq(known.bytes());
    ["ping", "pong", "heartbeat", "keepalive"].into_iter().any(is)
}
