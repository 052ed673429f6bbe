use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::Error;

/// A request body of known length: bytes in memory, or chunks that are made while sending.
#[derive(Default)]
pub struct RequestBody {
    remaining: u64,
    source: Source,
}

impl RequestBody {
    /// A body of no bytes.
    pub fn empty() -> Self {
        Self::default()
    }

    /// A body of `length` bytes whose chunks are pulled as the connection takes them.
    ///
    /// At most 512 KiB and one chunk wait in the transport at any time. If the chunks add up to
    /// more or less than `length`, the server never gets a whole request, and the call fails with
    /// [`ErrorKind::Config`](crate::ErrorKind::Config). A `length` of zero pulls nothing.
    pub fn from_chunks(
        length: u64,
        chunks: impl Iterator<Item = Bytes> + Send + Sync + 'static,
    ) -> Self {
        let chunks = chunks.filter(|chunk| !chunk.is_empty());
        Self { remaining: length, source: Source::Chunks(Box::new(chunks)) }
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.remaining
    }

    /// A second handle to the same bytes. Chunks can be pulled only once.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        match &self.source {
            Source::Whole(bytes) => Some(bytes.clone().into()),
            Source::Chunks(_) => None,
        }
    }

    /// The next chunk, never an empty one. `None` while bytes remain means a wrong length.
    pub(crate) fn next_chunk(&mut self) -> Option<Bytes> {
        if self.remaining == 0 {
            return None;
        }
        let chunk = match &mut self.source {
            Source::Whole(bytes) => mem::take(bytes),
            Source::Chunks(chunks) => chunks.next()?,
        };
        let remaining = self.remaining.checked_sub(chunk.len() as u64)?;
        // Holding the last chunk back keeps the server from acting on a prefix of the body.
        if remaining == 0
            && let Source::Chunks(chunks) = &mut self.source
            && chunks.next().is_some()
        {
            return None;
        }
        self.remaining = remaining;
        Some(chunk)
    }

    pub(crate) fn wrong_length() -> Error {
        Error::config("the chunks of the request body do not add up to its stated length")
    }
}

impl From<Bytes> for RequestBody {
    fn from(bytes: Bytes) -> Self {
        Self { remaining: bytes.len() as u64, source: Source::Whole(bytes) }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.next_chunk().map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}

impl fmt::Debug for RequestBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}

enum Source {
    Whole(Bytes),
    Chunks(Box<dyn Iterator<Item = Bytes> + Send + Sync>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}
