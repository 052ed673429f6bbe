use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use socket2::SockRef;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::read_on::ReadOn;
use crate::origin::Origin;
use crate::socket::{self, Socket};
use crate::{Error, ErrorKind, lock};

/// Streams on one connection, if the server allows as many.
const MAX_STREAMS: usize = 256;

/// How far the server may run ahead of a stream's reader.
const STREAM_WINDOW: u32 = 256 * 1024;

/// Invariant: this exceeds the windows of all streams together. Readers that pause therefore
/// never use up the window of those that do not.
const CONNECTION_WINDOW: u32 = 2 * MAX_STREAMS as u32 * STREAM_WINDOW;

/// A connection that the pool and its streams share. It closes when the last of them lets go.
pub(crate) struct Connection {
    sender: SendRequest<Bytes>,
    /// A second handle to the socket. The task owns it, so it also tells whether the task lives.
    probe: Weak<socket2::Socket>,
    task: AbortHandle,
    load: Mutex<Load>,
}

impl Connection {
    /// Exchanges settings with the server, and reserves the first stream.
    pub(crate) async fn open(socket: Socket, origin: &Origin) -> Result<Slot, Error> {
        let failed =
            || Error::new(ErrorKind::Connect, format!("the HTTP/2 handshake with {origin} failed"));
        let probe = SockRef::from(socket.tcp()).try_clone();
        let probe = Arc::new(probe.map_err(|error| failed().caused_by(error))?);
        // A duplicate need not inherit the mode on Windows, and a peek that blocked would hang a thread.
        #[cfg(windows)]
        probe.set_nonblocking(true).map_err(|error| failed().caused_by(error))?;
        // New requests keep data in flight on a dead path, and then TCP's keepalive never probes.
        #[cfg(target_os = "linux")]
        probe
            .set_tcp_user_timeout(Some(Duration::from_secs(120)))
            .map_err(|error| failed().caused_by(error))?;
        let (sender, driver) =
            handshake(socket).await.map_err(|error| failed().caused_by(error))?;

        let connection = Self {
            sender,
            probe: Arc::downgrade(&probe),
            load: Mutex::new(Load { streams: 1, last_used: Instant::now(), retired: false }),
            task: tokio::spawn(async move {
                // Each stream is told of a failure by itself.
                let _ = driver.await;
                drop(probe);
            })
            .abort_handle(),
        };
        Ok(Slot(Arc::new(connection)))
    }

    /// Whether the connection is still worth its place in the pool.
    pub(crate) fn is_usable(&self, idle_timeout: Duration) -> bool {
        let load = lock(&self.load);
        !load.retired
            && self.probe.strong_count() > 0
            && (load.streams > 0 || load.last_used.elapsed() < idle_timeout)
    }

    /// Reserves a stream, unless the connection is full or closing.
    pub(crate) fn reserve(self: &Arc<Self>) -> Option<Slot> {
        let mut load = lock(&self.load);
        if load.streams >= self.sender.current_max_send_streams().min(MAX_STREAMS) {
            return None;
        }
        // If the runtime stood still, the task has yet to see that the server hung up.
        let is_stale = load.streams == 0
            && !self.probe.upgrade().is_some_and(|probe| socket::is_quiet(&probe));
        let readiness = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        if is_stale || matches!(readiness, Poll::Ready(Err(_))) {
            load.retired = true;
            return None;
        }
        load.streams += 1;
        Some(Slot(self.clone()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One stream's place on a connection, from before its request until its body is gone.
pub(crate) struct Slot(Arc<Connection>);

impl Slot {
    pub(crate) fn connection(&self) -> Arc<Connection> {
        self.0.clone()
    }

    pub(super) fn sender(&self) -> SendRequest<Bytes> {
        self.0.sender.clone()
    }

    /// Keeps new requests off the connection. Its running streams go on.
    pub(super) fn retire(&self) {
        lock(&self.0.load).retired = true;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut load = lock(&self.0.load);
        load.streams -= 1;
        load.last_used = Instant::now();
    }
}

struct Load {
    streams: usize,
    last_used: Instant,
    retired: bool,
}

type Driver = h2::client::Connection<ReadOn, Bytes>;

/// Returns once the server has said how many streams it takes, so that none is refused or queued.
async fn handshake(socket: Socket) -> io::Result<(SendRequest<Bytes>, Driver)> {
    let (sender, mut driver) = Builder::new()
        .enable_push(false)
        .initial_max_send_streams(0)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(128 * 1024)
        // Overrunning either of these closes the connection for every stream, and callers can do
        // that just by pausing or dropping bodies. The windows bound what is buffered.
        .data_frame_budget(usize::MAX / 2)
        .max_local_error_reset_streams(None)
        .max_concurrent_reset_streams(MAX_STREAMS)
        .handshake(ReadOn::new(socket))
        .await
        .map_err(io::Error::other)?;
    poll_fn(|cx| match Pin::new(&mut driver).poll(cx) {
        Poll::Ready(Ok(())) => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
        Poll::Ready(Err(error)) => Poll::Ready(Err(io::Error::other(error))),
        Poll::Pending if driver.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
        Poll::Pending => Poll::Pending,
    })
    .await?;
    Ok((sender, driver))
}
