//! Server-sent events, by the WHATWG grammar, for any event stream.
//!
//! ```
//! use flashwire_decode::sse::Parser;
//!
//! let mut parser = Parser::new();
//! let mut seen = Vec::new();
//! for chunk in ["id: 7\ndata: he", "llo\r\n\r\n: keep-alive\n\ndata: [DONE]\n\n"] {
//!     parser.push(chunk.into());
//!     while parser.advance()? {
//!         seen.extend(parser.frame().data().map(String::from));
//!     }
//! }
//! assert_eq!(seen, ["hello", "[DONE]"]);
//! assert_eq!(parser.last_event_id(), "7");
//! # Ok::<(), flashwire_decode::sse::FrameTooLarge>(())
//! ```

mod frame;
mod input;
mod scanner;

use std::{error, fmt, time::Duration};

use bytes::Bytes;

pub use self::frame::Frame;
use self::{input::Input, scanner::Scanner};

/// Splits a byte stream into [`Frame`]s.
///
/// [`push`](Self::push) a chunk, then call [`advance`](Self::advance) until it returns `false`,
/// reading [`frame`](Self::frame) after each `true`. Frames borrow from the chunk: only one that
/// straddles chunks is copied, into a buffer that is reused.
///
/// Every byte belongs to one frame, so the frames' [`raw`](Frame::raw) bytes followed by
/// [`take_unread`](Self::take_unread) are the stream, unchanged.
#[derive(Debug)]
pub struct Parser {
    input: Input,
    scanner: Scanner,
    /// The length of the current frame, which starts the input's window. Zero if there is none.
    frame_len: usize,
    limit: usize,
    overflowed: bool,
}

impl Parser {
    /// The size of the largest frame that [`new`](Self::new) allows: 32 MiB.
    pub const DEFAULT_LIMIT: usize = 32 << 20;

    /// A parser at the start of a stream.
    pub fn new() -> Self {
        Self::with_limit(Self::DEFAULT_LIMIT)
    }

    /// A parser that refuses frames of more than `limit` bytes.
    pub fn with_limit(limit: usize) -> Self {
        let (input, scanner) = Default::default();
        Self { input, scanner, frame_len: 0, limit, overflowed: false }
    }

    /// Queues a chunk, which may end anywhere.
    #[inline]
    pub fn push(&mut self, chunk: Bytes) {
        self.input.push(chunk);
    }

    /// Queues a copy of `chunk`.
    #[inline]
    pub fn push_slice(&mut self, chunk: &[u8]) {
        self.input.push_slice(chunk);
    }

    /// Moves to the next frame, or returns `false` until more is pushed.
    ///
    /// # Errors
    ///
    /// Fails as soon as a frame outgrows the limit, and from then on.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, FrameTooLarge> {
        self.release();
        while !self.overflowed {
            let window = self.input.window();
            if !window.is_empty() {
                // The LF of a CRLF at either edge is not counted, since chunking decides which
                // frame gets it.
                let window = &window[..window.len().min(self.limit.saturating_add(2))];
                let end = self.scanner.scan(window);
                if end.unwrap_or(window.len()) > self.limit
                    && self.scanner.size(window, end) > self.limit
                {
                    self.overflowed = true;
                    break;
                }
                if let Some(end) = end {
                    self.frame_len = end;
                    return Ok(true);
                }
            }
            if !self.input.refill() {
                return Ok(false);
            }
        }
        Err(FrameTooLarge { limit: self.limit })
    }

    /// Like [`advance`](Self::advance) for a stream that has ended, but also yields a last frame
    /// that lacks its blank line.
    ///
    /// The standard discards such a frame, since it may be cut short. Use this only if the data
    /// itself shows whether it is whole.
    ///
    /// # Errors
    ///
    /// As for [`advance`](Self::advance).
    pub fn advance_to_end(&mut self) -> Result<bool, FrameTooLarge> {
        if !self.advance()? {
            let window = self.input.window();
            self.scanner.close(window);
            self.frame_len = window.len();
        }
        Ok(self.frame_len != 0)
    }

    /// The current frame. It is empty unless the last `advance` returned `true`.
    #[inline]
    pub fn frame(&self) -> Frame<'_> {
        match self.frame_len {
            0 => Frame::default(),
            len => self.scanner.frame(&self.input.window()[..len]),
        }
    }

    /// The latest `id` of a finished frame: what to send as `Last-Event-ID` on reconnecting.
    pub fn last_event_id(&self) -> &str {
        &self.scanner.last_id
    }

    /// The latest valid `retry` field: how long to wait before reconnecting.
    pub fn retry(&self) -> Option<Duration> {
        self.scanner.retry
    }

    /// Removes and returns all bytes after the current frame: an unfinished frame at the end of
    /// the stream, or everything from an oversized frame on.
    pub fn take_unread(&mut self) -> Bytes {
        self.release();
        self.scanner.next_frame();
        self.input.take()
    }

    #[inline]
    fn release(&mut self) {
        if self.frame_len != 0 {
            self.input.consume(self.frame_len);
            self.frame_len = 0;
            self.scanner.next_frame();
        }
    }
}

/// A way round the line scanner, for a caller that recognises whole frames by their bytes.
#[cfg(feature = "messages")]
impl Parser {
    /// The bytes at hand from the start of the next frame, up to the limit. They are empty while a
    /// frame is half scanned, and `None` if more must be pushed.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<&[u8]> {
        self.release();
        if self.input.window().is_empty() && !self.input.refill() {
            return None;
        }
        let window = self.input.window();
        Some(if self.scanner.is_between_frames(window) {
            &window[..window.len().min(self.limit)]
        } else {
            &[]
        })
    }

    /// Makes the first `len` peeked bytes the current frame, of which only `raw` is then known.
    #[inline(always)]
    pub(crate) fn accept(&mut self, len: usize, ends_in_cr: bool) {
        self.frame_len = len;
        self.scanner.after_cr = ends_in_cr;
    }

    /// After `advance` has returned `false`: the start of the frame that has yet to end.
    pub(crate) fn unfinished(&self) -> &[u8] {
        self.input.window()
    }

    /// Whether the current frame has a line that the standard ignores.
    #[inline]
    pub(crate) fn has_unknown_fields(&self) -> bool {
        self.scanner.has_unknown_fields
    }

    /// Leaves the current frame to [`take_unread`](Self::take_unread).
    pub(crate) fn put_back(&mut self) {
        self.frame_len = 0;
    }
}

impl Default for Parser {
    fn default() -> Self {
        Self::new()
    }
}

/// A frame was larger than the parser's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameTooLarge {
    limit: usize,
}

impl fmt::Display for FrameTooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event is larger than the limit of {} bytes", self.limit)
    }
}

impl error::Error for FrameTooLarge {}
