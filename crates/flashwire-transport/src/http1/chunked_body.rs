use std::io;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, ReadBuf};

use super::chunked::Dechunker;
use crate::Error;
use crate::pool::{PoolHandle, ReplyKind};
use crate::socket::Socket;

/// The most that is read for one frame. It is on the stack, so a waiting stream holds no buffer.
const READ_SIZE: usize = 32 * 1024;

/// A chunked response body, read straight from the socket. All the chunks that have arrived
/// become one frame.
pub(crate) struct ChunkedBody {
    /// Gone once the body has ended or failed.
    socket: Option<Socket>,
    dechunker: Dechunker,
    /// Data, and then the failure that came after it, that the caller has yet to take.
    data: Vec<u8>,
    failure: Option<io::Error>,
    pool: PoolHandle,
    reuse: Option<ReplyKind>,
}

impl ChunkedBody {
    /// `unread` is the start of the body, which came with the head.
    pub(super) fn new(
        socket: Socket,
        unread: Bytes,
        pool: PoolHandle,
        reuse: Option<ReplyKind>,
    ) -> Self {
        let mut body = Self {
            socket: Some(socket),
            dechunker: Dechunker::default(),
            data: Vec::new(),
            failure: None,
            pool,
            reuse,
        };
        body.decode(&unread);
        body
    }

    /// Each read draws on tokio's budget for the task, so an endless burst still yields.
    pub(crate) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        while self.data.is_empty() {
            let Some(socket) = &mut self.socket else {
                let failure = self.failure.take();
                return Poll::Ready(failure.map(|error| Err(self.pool.origin().cut_short(error))));
            };
            let mut storage = [MaybeUninit::uninit(); READ_SIZE];
            let mut buffer = ReadBuf::uninit(&mut storage);
            let result = ready!(poll_fill(socket, cx, &mut buffer));
            self.decode(buffer.filled());
            // What happens to the connection after the body's end is no failure of the body.
            if let Err(error) = result
                && self.socket.take().is_some()
            {
                self.failure = Some(error);
            }
        }
        Poll::Ready(Some(Ok(mem::take(&mut self.data).into())))
    }

    fn decode(&mut self, input: &[u8]) {
        self.data.reserve_exact(input.len());
        match self.dechunker.decode(input, &mut self.data) {
            Ok(None) => {}
            Ok(Some(surplus)) => {
                if let Some(socket) = self.socket.take().filter(|_| surplus.is_empty()) {
                    self.pool.put(socket, self.reuse);
                }
            }
            Err(error) => {
                self.socket = None;
                self.failure = Some(error);
            }
        }
    }
}

/// Reads what has arrived. The end of the stream is an error, and `buffer` may hold bytes that
/// came before an error.
fn poll_fill(
    socket: &mut Socket,
    cx: &mut Context<'_>,
    buffer: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    loop {
        let before = buffer.filled().len();
        match Pin::new(&mut *socket).poll_read(cx, buffer)? {
            Poll::Pending if before == 0 => return Poll::Pending,
            Poll::Pending => return Poll::Ready(Ok(())),
            Poll::Ready(()) if buffer.filled().len() == before => {
                let cause = "the connection closed before the last chunk";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause)));
            }
            // TCP gives all that it has in one read, TLS only one record.
            Poll::Ready(()) if matches!(socket, Socket::Tcp(_)) || buffer.remaining() == 0 => {
                return Poll::Ready(Ok(()));
            }
            Poll::Ready(()) => {}
        }
    }
}
