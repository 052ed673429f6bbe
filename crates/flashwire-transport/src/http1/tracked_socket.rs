use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lock;
use crate::socket::Socket;

/// The socket during one exchange. It knows how much of the request has left, and holds back what
/// follows the head of the response until it is settled who reads the body.
pub(super) struct TrackedSocket {
    socket: Socket,
    request_head: HeadScan,
    unwritten_body: u64,
    writing: Writing,
    reading: Reading,
    held: Bytes,
}

impl TrackedSocket {
    pub(super) fn new(socket: Socket, body_length: u64) -> Self {
        Self {
            socket,
            request_head: HeadScan::InLine,
            unwritten_body: body_length,
            writing: Writing::Flushed,
            reading: Reading::Head(HeadScan::InLine),
            held: Bytes::new(),
        }
    }

    /// Whether the server cannot have the whole request.
    pub(super) fn is_unsent(&self) -> bool {
        self.request_head != HeadScan::Ended || self.unwritten_body > 0
    }

    /// Whether the kernel has the whole request.
    pub(super) fn is_sent(&self) -> bool {
        !self.is_unsent() && self.writing == Writing::Flushed
    }

    /// Whether hyper has been given one head and not a byte more.
    pub(super) fn is_holding(&self) -> bool {
        matches!(self.reading, Reading::Holding)
    }

    /// Lets hyper read on.
    pub(super) fn release(&mut self) {
        self.reading = Reading::Open;
    }

    /// The socket, and what was read from it but not given to hyper.
    pub(super) fn into_parts(self) -> (Socket, Bytes) {
        (self.socket, self.held)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match &mut self.reading {
            Reading::Head(head) => {
                let start = buf.filled().len();
                ready!(Pin::new(&mut self.socket).poll_read(cx, buf))?;
                let after_head = head.skip(&buf.filled()[start..]);
                if *head == HeadScan::Ended {
                    self.held = Bytes::copy_from_slice(after_head);
                    buf.set_filled(buf.filled().len() - self.held.len());
                    self.reading = Reading::Holding;
                }
                Poll::Ready(Ok(()))
            }
            // No waker is needed: the exchange ends the hold before it waits.
            Reading::Holding => Poll::Pending,
            Reading::Open if self.held.is_empty() => Pin::new(&mut self.socket).poll_read(cx, buf),
            Reading::Open => {
                let length = self.held.len().min(buf.remaining());
                buf.put_slice(&self.held[..length]);
                self.held.advance(length);
                Poll::Ready(Ok(()))
            }
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<usize> {
        let written = ready!(self.poll_output(|socket| socket.poll_write_vectored(cx, bufs)));
        self.writing = Writing::Buffered;
        let mut uncounted = written;
        for buf in bufs {
            let part = &buf[..buf.len().min(uncounted)];
            uncounted -= part.len();
            let body = self.request_head.skip(part);
            self.unwritten_body = self.unwritten_body.saturating_sub(body.len() as u64);
        }
        Poll::Ready(written)
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.writing != Writing::Flushed {
            ready!(self.poll_output(|socket| socket.poll_flush(cx)));
            self.writing = Writing::Flushed;
        }
        Poll::Ready(())
    }

    /// Turns a failure to write into a write that never ends.
    ///
    /// A server that refuses an upload answers and closes. hyper would give up at the broken pipe;
    /// this way it goes on reading, and finds either the answer or the end of the stream.
    fn poll_output<T>(
        &mut self,
        output: impl FnOnce(Pin<&mut Socket>) -> Poll<io::Result<T>>,
    ) -> Poll<T> {
        if self.writing != Writing::Broken {
            match ready!(output(Pin::new(&mut self.socket))) {
                Ok(value) => return Poll::Ready(value),
                Err(_) => self.writing = Writing::Broken,
            }
        }
        Poll::Pending
    }
}

/// hyper's handle to the socket. The lock is never contended, as one task polls both sides.
pub(super) struct SocketHandle(pub(super) Arc<Mutex<TrackedSocket>>);

impl AsyncRead for SocketHandle {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        lock(&self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for SocketHandle {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        lock(&self.0).poll_write(cx, bufs).map(Ok)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.0).poll_flush(cx).map(Ok)
    }

    /// The socket outlives hyper's use of it, and closes when it is dropped.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[derive(PartialEq)]
enum Writing {
    Flushed,
    Buffered,
    Broken,
}

enum Reading {
    Head(HeadScan),
    Holding,
    Open,
}

/// The search for the empty line that ends a head. Like hyper, it takes a bare LF for a line end.
#[derive(Clone, Copy, PartialEq)]
enum HeadScan {
    InLine,
    AtLineStart,
    AfterLeadingCr,
    Ended,
}

impl HeadScan {
    /// Returns what follows the head in `bytes`.
    fn skip<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        while *self != Self::Ended {
            if *self == Self::InLine {
                bytes = &bytes[memchr::memchr(b'\n', bytes).unwrap_or(bytes.len())..];
            }
            let Some(&byte) = bytes.split_off_first() else { break };
            *self = match (*self, byte) {
                (Self::InLine, _) => Self::AtLineStart,
                (_, b'\n') => Self::Ended,
                (Self::AtLineStart, b'\r') => Self::AfterLeadingCr,
                _ => Self::InLine,
            };
        }
        bytes
    }
}
