use std::{collections::VecDeque, mem};

use bytes::{Buf, Bytes};
use flashwire_json::find_line_end;

/// Queued chunks, seen through a contiguous window that can be made to grow.
///
/// In stream order the bytes are in `buffer`, `chunk` and `queue`. The window is `buffer` from
/// `start`, or `chunk` from `start` while `buffer` is empty.
#[derive(Debug, Default)]
pub(super) struct Input {
    buffer: Vec<u8>,
    /// An `Option` because even an empty `Bytes` is dropped through a virtual call.
    chunk: Option<Bytes>,
    queue: VecDeque<Bytes>,
    start: usize,
}

impl Input {
    #[inline]
    pub(super) fn push(&mut self, chunk: Bytes) {
        if self.chunk.is_none() && self.queue.is_empty() {
            self.chunk = Some(chunk);
        } else {
            self.queue.push_back(chunk);
        }
    }

    #[inline]
    pub(super) fn push_slice(&mut self, chunk: &[u8]) {
        if self.chunk.is_none() && self.queue.is_empty() {
            self.buffer.extend_from_slice(chunk);
        } else {
            self.queue.push_back(Bytes::copy_from_slice(chunk));
        }
    }

    #[inline(always)]
    pub(super) fn window(&self) -> &[u8] {
        match &self.chunk {
            Some(chunk) if self.buffer.is_empty() => &chunk[self.start..],
            _ => &self.buffer[self.start..],
        }
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// Lets go of consumed bytes and lengthens the window, or returns `false` if there is no more.
    #[inline(always)]
    pub(super) fn refill(&mut self) -> bool {
        if self.buffer.is_empty() && self.queue.is_empty() && self.window().is_empty() {
            (self.start, self.chunk) = (0, None);
            return false;
        }
        self.carry_over()
    }

    /// Removes everything that was not consumed.
    pub(super) fn take(&mut self) -> Bytes {
        let start = mem::take(&mut self.start);
        if self.buffer.is_empty() && self.queue.is_empty() {
            return self.chunk.take().unwrap_or_default().split_off(start);
        }
        let mut all = mem::take(&mut self.buffer);
        for chunk in self.chunk.take().into_iter().chain(self.queue.drain(..)) {
            all.extend_from_slice(&chunk);
        }
        Bytes::from(all).split_off(start)
    }

    fn carry_over(&mut self) -> bool {
        let start = mem::take(&mut self.start);
        if self.buffer.is_empty() {
            self.buffer.extend_from_slice(&self.chunk.take().unwrap_or_default()[start..]);
        } else if start != 0 {
            self.buffer.drain(..start);
        }
        let Some(mut chunk) = self.chunk.take().or_else(|| self.queue.pop_front()) else {
            return false;
        };
        if !self.buffer.is_empty() {
            // A line at a time, so that the frames after this one are read in place.
            let len = match find_line_end(&chunk, 0) {
                Some(at) if chunk[at..].starts_with(b"\r\n") => at + 2,
                Some(at) => at + 1,
                None => chunk.len(),
            };
            self.buffer.extend_from_slice(&chunk[..len]);
            chunk.advance(len);
        }
        self.chunk = (!chunk.is_empty()).then_some(chunk);
        true
    }
}
