//! The handle of a running server.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

use crate::connection::Acceptor;
use crate::lock;
use crate::service::Service;
use crate::{Received, Reply};

/// A Messages server on `127.0.0.1`.
///
/// It has a thread and a runtime of its own, so it serves synchronous code and any runtime alike.
/// Dropping it closes its port and all of its connections.
///
/// ```
/// let mock = flashwire_mock::Mock::start()?;
/// assert!(mock.url().starts_with("http://127.0.0.1:"));
/// # Ok::<_, std::io::Error>(())
/// ```
pub struct Mock {
    address: SocketAddr,
    url: String,
    acceptor: Arc<Acceptor>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Mock {
    pub(crate) fn spawn(port: u16, acceptor: Acceptor) -> io::Result<Self> {
        let acceptor = Arc::new(acceptor);
        let (report, listening) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let serving = Arc::clone(&acceptor);
        // The runtime is made and dropped on the thread, since the caller may be inside another.
        let thread =
            thread::Builder::new().name("flashwire-mock".to_owned()).spawn(
                move || match listen(port) {
                    Ok((runtime, listener)) => {
                        _ = report.send(listener.local_addr());
                        runtime.spawn(serving.accept_all(listener));
                        _ = runtime.block_on(stopped);
                    }
                    Err(error) => _ = report.send(Err(error)),
                },
            )?;
        let address = listening.recv().map_err(io::Error::other)?.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on 127.0.0.1:{port}: {error}"))
        })?;
        let url = format!("{}://{address}", acceptor.scheme());
        Ok(Self { address, url, acceptor, running: Some((stop, thread)) })
    }

    /// The base URL, such as `http://127.0.0.1:40123`, which answers as EvoLink does.
    ///
    /// With `/anthropic` appended, the token count and the list of models have MiniMax's shapes.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The certificate that a client must trust, as PEM, if the server speaks TLS.
    #[cfg(feature = "tls")]
    pub fn ca_pem(&self) -> Option<&str> {
        self.acceptor.tls.as_ref().map(|tls| tls.ca_pem.as_str())
    }

    /// Adds a reply to the end of the script.
    pub fn push(&self, reply: impl Into<Reply>) {
        lock(&self.service().script).push_back(reply.into());
    }

    /// The requests so far, in the order of arrival, those that were refused included.
    pub fn requests(&self) -> Vec<Received> {
        lock(&self.service().received).clone()
    }

    /// How many requests have arrived, recorded or not.
    pub fn request_count(&self) -> usize {
        self.service().requests.load(SeqCst)
    }

    /// How many of them were refused by a limit, such as the [rate limit](crate::Builder::rate_limit),
    /// or at random.
    pub fn rate_limited_count(&self) -> usize {
        self.service().rate_limited.load(SeqCst)
    }

    /// How many requests a [strict](crate::Builder::strict) mock had no reply for.
    pub fn unexpected_count(&self) -> usize {
        self.service().unexpected.load(SeqCst)
    }

    /// How many connections have been accepted.
    pub fn connections_opened(&self) -> usize {
        self.acceptor.opened.load(SeqCst)
    }

    /// How many of them are still open. The server sees a close a moment after the client makes it.
    pub fn connections_open(&self) -> usize {
        self.acceptor.open.load(SeqCst)
    }

    fn service(&self) -> &Service {
        &self.acceptor.service
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock").field("url", &self.url).finish_non_exhaustive()
    }
}

fn listen(port: u16) -> io::Result<(Runtime, TcpListener)> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let socket = TcpSocket::new_v4()?;
    // On Windows the same option would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = runtime.block_on(async { socket.listen(BACKLOG) })?;
    Ok((runtime, listener))
}

/// Room for thousands of clients that connect at once.
const BACKLOG: u32 = 16_384;
