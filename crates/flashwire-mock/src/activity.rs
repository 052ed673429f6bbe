//! What hyper does not tell about a connection: whether it is idle, and when bytes have left.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::lock;

#[derive(Default)]
pub(crate) struct Activity {
    in_progress: watch::Sender<usize>,
    awaiting_flush: Mutex<Vec<oneshot::Sender<()>>>,
}

impl Activity {
    pub(crate) fn watch<T>(self: &Arc<Self>, socket: T) -> Watched<T> {
        Watched { socket, activity: Arc::clone(self) }
    }

    pub(crate) fn begin_request(self: &Arc<Self>) -> InProgress {
        self.in_progress.send_modify(|count| *count += 1);
        InProgress { activity: Arc::clone(self), place: None }
    }

    pub(crate) async fn idle_for(&self, limit: Duration) {
        let mut in_progress = self.in_progress.subscribe();
        loop {
            _ = in_progress.wait_for(|&count| count == 0).await;
            if timeout(limit, in_progress.changed()).await.is_err() {
                return;
            }
        }
    }
}

/// A request in progress, which keeps its connection from being idle.
pub(crate) struct InProgress {
    activity: Arc<Activity>,
    /// Counts it among the server's requests in flight.
    pub(crate) place: Option<Arc<()>>,
}

impl InProgress {
    /// The same bytes, and a receiver that resolves once they have been written to the socket.
    ///
    /// hyper discards what it has buffered when a body fails, so a cut has to wait for this. It
    /// drops a chunk once it has written or buffered all of it, so the next flush completes it.
    pub(crate) fn track(&self, bytes: Bytes) -> (Bytes, oneshot::Receiver<()>) {
        let (written, receiver) = oneshot::channel();
        let tracked =
            Tracked { bytes, activity: Arc::clone(&self.activity), written: Some(written) };
        (Bytes::from_owner(tracked), receiver)
    }
}

impl Drop for InProgress {
    fn drop(&mut self) {
        self.activity.in_progress.send_modify(|count| *count -= 1);
    }
}

struct Tracked {
    bytes: Bytes,
    activity: Arc<Activity>,
    written: Option<oneshot::Sender<()>>,
}

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        lock(&self.activity.awaiting_flush).extend(self.written.take());
    }
}

/// A socket that reports its flushes.
pub(crate) struct Watched<T> {
    socket: T,
    activity: Arc<Activity>,
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buf)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        lock(&self.activity.awaiting_flush).clear();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
