use crate::sse;

/// How much a reply may hold. Past a limit, decoding fails at once with `ErrorKind::Limit`.
///
/// Below them, time is linear in the input, and memory is at most ten times the input plus
/// 8 MiB. Two more limits are fixed. JSON may nest 127 deep. And a flood of thousands of blocks or
/// citations that are smaller than real ones is refused, since it would take more memory than that.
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
}

impl Default for Limits {
    fn default() -> Self {
        Self { event_bytes: sse::Parser::DEFAULT_LIMIT, message_bytes: 256 << 20, blocks: 100_000 }
    }
}
