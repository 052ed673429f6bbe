use crate::sse;

/// How much a reply may hold. Past a limit, decoding fails at once with `ErrorKind::Limit`.
///
/// Below them, time and memory are linear in the input. JSON may nest 127 deep, which is fixed.
///
/// ```
/// # use flashwire_decode::{Decoder, Limits};
/// let decoder = Decoder::with_limits(Limits::default().with_event_bytes(1 << 20));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one SSE frame. The default is 32 MiB.
    pub event_bytes: usize,
    /// The size of a JSON body, or of a stream's text plus the JSON of its other events that add to
    /// the message. The default is 256 MiB.
    pub message_bytes: usize,
    /// The number of content blocks. The default is 100,000.
    pub blocks: usize,
}

impl Limits {
    /// Sets [`event_bytes`](Self::event_bytes).
    #[must_use]
    pub fn with_event_bytes(self, event_bytes: usize) -> Self {
        Self { event_bytes, ..self }
    }

    /// Sets [`message_bytes`](Self::message_bytes).
    #[must_use]
    pub fn with_message_bytes(self, message_bytes: usize) -> Self {
        Self { message_bytes, ..self }
    }

    /// Sets [`blocks`](Self::blocks).
    #[must_use]
    pub fn with_blocks(self, blocks: usize) -> Self {
        Self { blocks, ..self }
    }

    /// The blocks and citations that are read from one event or body. Parsed, each takes up to a
    /// hundred times its text, so they cannot wait to be counted afterwards.
    pub(super) fn items(self) -> usize {
        self.blocks.max(Self::default().blocks).saturating_mul(2)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { event_bytes: sse::Parser::DEFAULT_LIMIT, message_bytes: 256 << 20, blocks: 100_000 }
    }
}
