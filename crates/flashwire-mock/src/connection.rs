//! Accepting connections, and running HTTP on them.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::{Either, select};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::activity::Activity;
use crate::service::Service;

#[derive(Default)]
pub(crate) struct Acceptor {
    pub(crate) service: Service,
    pub(crate) idle_limit: Option<Duration>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::tls::Tls>,
    #[cfg(feature = "tls")]
    pub(crate) http2_streams: Option<u32>,
    pub(crate) opened: AtomicUsize,
    pub(crate) open: AtomicUsize,
}

impl Acceptor {
    pub(crate) fn scheme(&self) -> &'static str {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return "https";
        }
        "http"
    }

    pub(crate) async fn accept_all(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => _ = tokio::spawn(Connection::new(&self).serve(socket)),
                // Most likely out of file descriptors, which a closing connection will give back.
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

/// Counts as open for as long as it lives.
struct Connection(Arc<Acceptor>);

impl Connection {
    fn new(acceptor: &Arc<Acceptor>) -> Self {
        acceptor.opened.fetch_add(1, SeqCst);
        acceptor.open.fetch_add(1, SeqCst);
        Self(Arc::clone(acceptor))
    }

    async fn serve(self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.0.tls {
            return self.speak_http(tls.acceptor.accept(socket).await?).await;
        }
        self.speak_http(socket).await
    }

    async fn speak_http(
        &self,
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let activity = Arc::new(Activity::default());
        let service = service_fn(|request| {
            let (acceptor, in_progress) = (Arc::clone(&self.0), activity.begin_request());
            async move { acceptor.service.serve(request, in_progress).await }
        });
        let http = &mut auto::Builder::new(TokioExecutor::new());
        #[cfg(feature = "tls")]
        http.http2().max_concurrent_streams(self.0.http2_streams);
        let mut connection =
            pin!(http.serve_connection(TokioIo::new(activity.watch(socket)), service));
        if let Some(limit) = self.0.idle_limit {
            match select(connection.as_mut(), pin!(activity.idle_for(limit))).await {
                Either::Left((outcome, _)) => return outcome.map_err(io::Error::other),
                Either::Right(_) => connection.as_mut().graceful_shutdown(),
            }
        }
        connection.await.map_err(io::Error::other)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}
