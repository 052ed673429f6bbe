//! Bodies that are not event streams: one JSON message, or text of some other kind.

use std::str;

use flashwire_protocol::internal::{replace_lone_surrogates, shows_work};
use flashwire_protocol::{ApiError, Message};
use memchr::memchr;
use serde::de::IgnoredAny;

use crate::{
    BOM,
    messages::{
        anomaly::{Anomalies, Anomaly},
        error::{EXCERPT_BYTES, Error},
        limits::Limits,
    },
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

/// Reads a whole JSON body: its message, and the failure that it reports beside that, if any.
pub(super) fn read_message(
    body: &[u8],
    limits: Limits,
    anomalies: &mut Anomalies,
) -> Result<(Message, Option<ApiError>), Error> {
    let body = body.strip_prefix(BOM).unwrap_or(body).trim_ascii();
    let failure = |error: Error| match is_cut_short(body) {
        true => Error::truncated("the reply ended in the middle of its JSON"),
        false => error.quoting(body),
    };
    let text = str::from_utf8(body);
    let text = text.map_err(|_| failure(Error::malformed("the reply is not UTF-8")))?;
    let mended = replace_lone_surrogates(text);
    if mended.is_some() {
        anomalies.note(Anomaly::LoneSurrogate);
    }
    let text = mended.as_deref().unwrap_or(text);

    let message = Message::from_json_within(text, limits.items());
    let is_plainly_good = |message: &Message| {
        message.kind == "message"
            && ["error", "success"].iter().all(|name| message.extra.get(name).is_none())
            && message.base_resp.as_ref().is_none_or(|base| base.status_code == 0)
    };
    if !message.as_ref().is_ok_and(is_plainly_good)
        && let Some(error) = ApiError::in_body(text)
    {
        return match message {
            Ok(message) if shows_work(text) => Ok((message, Some(error))),
            _ => Err(Error::reported(error)),
        };
    }
    let message = message.map_err(|error| failure(Error::unreadable("the reply", &error)))?;
    // Every field of a message may be absent, so any object at all would read as an empty one.
    let looks_like_one = !message.content.is_empty() || message.stop_reason.is_some();
    if message.kind == "message" || (message.kind.is_empty() && looks_like_one) {
        Ok((message, None))
    } else {
        Err(Error::malformed("the reply is JSON, but not a message").quoting(body))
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

/// Whether `json` is the start of a value, but not all of it.
pub(super) fn is_cut_short(json: &[u8]) -> bool {
    // After `-`, `1.` or `1e`, serde_json calls the end of its input an invalid number.
    let ends_in_number = matches!(json.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'));
    let is_eof =
        |json: &[u8]| serde_json::from_slice::<IgnoredAny>(json).is_err_and(|e| e.is_eof());
    is_eof(json) || (ends_in_number && is_eof(&[json, b"0"].concat()))
}

/// The start of what an event stream would not hold, kept in case no message ever begins.
#[derive(Debug, Default)]
pub(super) struct Foreign(Vec<u8>);

impl Foreign {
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
