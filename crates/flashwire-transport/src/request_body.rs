use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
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
    withdrawal: Option<Withdrawal>,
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
        Self { remaining: length, source: Source::Chunks(Box::new(chunks)), withdrawal: None }
    }

    /// A handle with which the body can be called back, whichever service it is given to.
    pub fn withdrawal(&mut self) -> Withdrawal {
        let state = if self.remaining == 0 { RELEASED } else { HELD };
        self.withdrawal.get_or_insert_with(|| Withdrawal(Arc::new(state.into()))).clone()
    }

    pub(crate) fn remaining(&self) -> u64 {
        self.remaining
    }

    /// A second handle to the same bytes. Chunks can be pulled only once.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        match &self.source {
            Source::Whole(bytes) => {
                Some(Self { withdrawal: self.withdrawal.clone(), ..bytes.clone().into() })
            }
            Source::Chunks(_) => None,
        }
    }

    /// The next chunk, never an empty one. `None` while bytes remain means a wrong length,
    /// or a withdrawal.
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
        if remaining == 0 && self.withdrawal.as_ref().is_some_and(|it| !it.settle(RELEASED)) {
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
        Self { remaining: bytes.len() as u64, source: Source::Whole(bytes), withdrawal: None }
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

/// Lets a caller who stops waiting for a response find out that the request was never sent.
#[derive(Clone, Debug)]
pub struct Withdrawal(Arc<AtomicU8>);

impl Withdrawal {
    /// Keeps the body's last chunk from ever being pulled, and returns whether that was in time.
    /// If it was, no server can have the whole request. An empty body cannot be withdrawn.
    pub fn withdraw(&self) -> bool {
        self.settle(WITHDRAWN)
    }

    /// The first call decides. Returns whether the body ends up in `state`.
    fn settle(&self, state: u8) -> bool {
        self.0.compare_exchange(HELD, state, SeqCst, SeqCst).err().is_none_or(|it| it == state)
    }
}

const HELD: u8 = 0;
const RELEASED: u8 = 1;
const WITHDRAWN: u8 = 2;

enum Source {
    Whole(Bytes),
    Chunks(Box<dyn Iterator<Item = Bytes> + Send + Sync>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}
