//! A request body that is sent without ever being whole in memory.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::media::{Repr, base64};
use crate::wire::JsonWriter;

/// A request's JSON text, with its length known and its media not yet encoded or copied.
///
/// Cloning is cheap, and the chunks can be read any number of times, so a retry costs nothing
/// until it is sent.
#[derive(Clone)]
pub struct Encoded {
    parts: Arc<[Part]>,
    length: u64,
}

impl Encoded {
    pub(crate) fn new(write: impl FnOnce(&mut JsonWriter)) -> Self {
        let mut out = JsonWriter { text: String::with_capacity(512), held_media: Some(Vec::new()) };
        write(&mut out);
        let text = Bytes::from(out.text);
        let mut length = text.len() as u64;
        let mut parts = Vec::new();
        let mut taken = 0;
        for (offset, data) in out.held_media.unwrap_or_default() {
            length += data.text_len() as u64;
            parts.push(Part::Verbatim(text.slice(taken..offset)));
            parts.push(match data.0 {
                Repr::Bytes(bytes) => Part::Base64(bytes),
                Repr::Text(text) => Part::Verbatim(Bytes::from_owner(SharedText(text))),
            });
            taken = offset;
        }
        parts.push(Part::Verbatim(text.slice(taken..)));
        Self { parts: parts.into(), length }
    }

    pub(crate) fn from_pieces(pieces: Vec<Bytes>) -> Self {
        let length = pieces.iter().map(|piece| piece.len() as u64).sum();
        Self { parts: pieces.into_iter().map(Part::Verbatim).collect(), length }
    }

    /// The length of the body, in bytes.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The body, in chunks of at most 256 KiB.
    pub fn chunks(&self) -> Chunks {
        Chunks { parts: self.parts.clone(), part: 0, offset: 0 }
    }
}

impl fmt::Debug for Encoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoded").field("length", &self.length).finish_non_exhaustive()
    }
}

/// The chunks of an [`Encoded`] body.
#[derive(Clone)]
pub struct Chunks {
    parts: Arc<[Part]>,
    part: usize,
    offset: usize,
}

impl Iterator for Chunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let part = self.parts.get(self.part)?;
        let (bytes, step) = match part {
            Part::Verbatim(bytes) => (bytes, CHUNK),
            // Whole groups of three, so that only the last chunk is padded.
            Part::Base64(bytes) => (bytes, CHUNK / 4 * 3),
        };
        let range = self.offset..bytes.len().min(self.offset + step);
        self.offset = range.end;
        if self.offset == bytes.len() {
            (self.part, self.offset) = (self.part + 1, 0);
        }
        Some(match part {
            Part::Verbatim(_) => bytes.slice(range),
            Part::Base64(_) => base64(&bytes[range]).into(),
        })
    }
}

impl fmt::Debug for Chunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunks").finish_non_exhaustive()
    }
}

enum Part {
    Verbatim(Bytes),
    Base64(Bytes),
}

struct SharedText(Arc<String>);

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

const CHUNK: usize = 256 * 1024;
