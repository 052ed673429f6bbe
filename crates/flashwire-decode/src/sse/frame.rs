use std::{borrow::Cow, iter};

use flashwire_json::{find_line_end, to_str};
use memchr::memchr;

/// The lines up to a blank line, or one comment line between events.
///
/// A frame is an event if it has [`data`](Self::data). As the standard asks, the methods that
/// return text replace invalid UTF-8 with U+FFFD, and allocate only then.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame<'a> {
    pub(super) raw: &'a [u8],
    pub(super) lead: usize,
    pub(super) name: &'a [u8],
    pub(super) data: Option<&'a [u8]>,
}

impl<'a> Frame<'a> {
    /// The `event` field. Browsers call an event that has none `message`.
    #[inline]
    pub fn name(&self) -> Option<Cow<'a, str>> {
        self.name_bytes().map(text)
    }

    /// The `data` fields, joined by line feeds.
    #[inline]
    pub fn data(&self) -> Option<Cow<'a, str>> {
        self.data.map(text)
    }

    /// [`name`](Self::name), undecoded.
    #[inline]
    pub fn name_bytes(&self) -> Option<&'a [u8]> {
        (!self.name.is_empty()).then_some(self.name)
    }

    /// [`data`](Self::data), undecoded.
    #[inline]
    pub fn data_bytes(&self) -> Option<&'a [u8]> {
        self.data
    }

    /// The text of each comment line, without the colon and one space after it.
    pub fn comments(&self) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        self.fields().filter(|(name, _)| name.is_empty()).map(|(_, value)| text(value))
    }

    /// The name and value of each line, unknown fields included. A comment has an empty name.
    pub fn fields(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (bytes, mut at) = (self.lines(), 0);
        let lines = iter::from_fn(move || {
            let start = Some(at).filter(|start| *start < bytes.len())?;
            at = find_line_end(bytes, start).unwrap_or(bytes.len()) + 1;
            Some(&bytes[start..at - 1])
        });
        lines.filter(|line| !line.is_empty()).map(split_field)
    }

    /// The bytes as they came, line ends included. When a chunk ends between the CR and the LF
    /// that close a frame, the LF starts the next one.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        self.raw
    }

    /// [`raw`](Self::raw), from the first line on.
    pub(crate) fn lines(&self) -> &'a [u8] {
        &self.raw[self.lead..]
    }
}

#[inline(always)]
pub(super) fn split_field(line: &[u8]) -> (&[u8], &[u8]) {
    let (name, value): (&[u8], _) = if let Some(value) = line.strip_prefix(b"data:") {
        (b"data", value)
    } else if let Some(value) = line.strip_prefix(b"event:") {
        (b"event", value)
    } else {
        memchr(b':', line).map_or((line, &[][..]), |colon| (&line[..colon], &line[colon + 1..]))
    };
    (name, value.strip_prefix(b" ").unwrap_or(value))
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    to_str(bytes).map_or_else(|| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
