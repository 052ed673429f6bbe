use std::{collections::VecDeque, mem};

use bytes::{Buf, Bytes};
use memchr::memchr2;

/// Queued chunks, seen through a contiguous window that can be made to grow.
///
/// In stream order the bytes are in `buffer`, `chunk` and `queue`. The window is `buffer` from
/// `start`, or `chunk` from `start` while `buffer` is empty.
#[derive(Debug, Default)]
pub(super) struct Input {
    buffer: Vec<u8>,
    chunk: Bytes,
    queue: VecDeque<Bytes>,
    start: usize,
}

impl Input {
    #[inline]
    pub(super) fn push(&mut self, chunk: Bytes) {
        if self.chunk.is_empty() && self.queue.is_empty() {
            self.chunk = chunk;
        } else {
            self.queue.push_back(chunk);
        }
    }

    #[inline]
    pub(super) fn push_slice(&mut self, chunk: &[u8]) {
        if self.chunk.is_empty() && self.queue.is_empty() {
            self.buffer.extend_from_slice(chunk);
        } else {
            self.queue.push_back(Bytes::copy_from_slice(chunk));
        }
    }

    #[inline(always)]
    pub(super) fn window(&self) -> &[u8] {
        let bytes: &[u8] = if self.buffer.is_empty() { &self.chunk } else { &self.buffer };
        &bytes[self.start..]
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// Lets go of consumed bytes and lengthens the window, or returns `false` if there is no more.
    #[inline]
    pub(super) fn refill(&mut self) -> bool {
        if self.buffer.is_empty() && self.start == self.chunk.len() && self.queue.is_empty() {
            self.start = 0;
            self.chunk = Bytes::new();
            return false;
        }
        self.carry_over()
    }

    /// Removes everything that was not consumed.
    pub(super) fn take(&mut self) -> Bytes {
        let start = mem::take(&mut self.start);
        if self.buffer.is_empty() && self.queue.is_empty() {
            return mem::take(&mut self.chunk).split_off(start);
        }
        let mut all = mem::take(&mut self.buffer);
        for chunk in [mem::take(&mut self.chunk)].into_iter().chain(self.queue.drain(..)) {
            all.extend_from_slice(&chunk);
        }
        Bytes::from(all).split_off(start)
    }

    fn carry_over(&mut self) -> bool {
        let start = mem::take(&mut self.start);
        if self.buffer.is_empty() {
            self.buffer.extend_from_slice(&mem::take(&mut self.chunk)[start..]);
        } else if start != 0 {
            self.buffer.drain(..start);
        }
        while self.chunk.is_empty() {
            let Some(chunk) = self.queue.pop_front() else { return false };
            self.chunk = chunk;
        }
        if !self.buffer.is_empty() {
            // A line at a time, so that the frames after this one are read in place.
            let len = match memchr2(b'\n', b'\r', &self.chunk) {
                Some(at) if self.chunk[at..].starts_with(b"\r\n") => at + 2,
                Some(at) => at + 1,
                None => self.chunk.len(),
            };
            self.buffer.extend_from_slice(&self.chunk[..len]);
            self.chunk.advance(len);
        }
        true
    }
}
