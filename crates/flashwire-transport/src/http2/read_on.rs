use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::socket::Socket;

/// A socket that lets h2 read on after a write has failed, by discarding all later output.
///
/// h2 would give up at a broken pipe, and never read what the server said before it closed: an
/// early response, or the `GOAWAY` that proves a request unprocessed. This way it reads on to the
/// end of the stream. Writes cannot just stay pending, because h2 answers some frames before it
/// reads the next.
pub(super) struct ReadOn {
    socket: Socket,
    is_broken: bool,
}

impl ReadOn {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, is_broken: false }
    }

    fn poll_output<T>(
        &mut self,
        if_discarded: T,
        output: impl FnOnce(Pin<&mut Socket>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if !self.is_broken {
            match output(Pin::new(&mut self.socket)) {
                Poll::Ready(Err(_)) => self.is_broken = true,
                progress => return progress,
            }
        }
        Poll::Ready(Ok(if_discarded))
    }
}

impl AsyncRead for ReadOn {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buf)
    }
}

impl AsyncWrite for ReadOn {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = bufs.iter().map(|buf| buf.len()).sum();
        self.poll_output(length, |socket| socket.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_output((), |socket| socket.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_output((), |socket| socket.poll_shutdown(cx))
    }
}
