//! From an origin to a connection: DNS, TCP, the proxy, TLS and the HTTP/2 preface.

mod tls;

use std::fmt::Display;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower_service::Service;

pub(crate) use self::tls::Tls;
use crate::origin::Origin;
use crate::pool::Connection;
use crate::proxy::{Protocol, Proxy};
use crate::socket::Socket;
use crate::{Error, ErrorKind, http1, http2};

/// A handshake needs several times the memory of an open stream, so only this many run at once.
const MOST_HANDSHAKES: usize = 256;

pub(crate) struct Connector {
    tcp: HttpConnector,
    tls: Tls,
    handshakes: Semaphore,
    http2: bool,
    timeout: Duration,
}

impl Connector {
    pub(crate) fn new(tls: Tls, http2: bool, timeout: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connection_attempt_delay(Some(Duration::from_millis(250)));
        // A model can think in silence for minutes. Probes keep NAT tables from forgetting the
        // connection meanwhile, and find a dead peer in two minutes.
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(15)));
        tcp.set_keepalive_retries(Some(6));
        Self { tcp, tls, handshakes: Semaphore::new(MOST_HANDSHAKES), http2, timeout }
    }

    pub(crate) fn offers_http2(&self, origin: &Origin) -> bool {
        self.http2 && origin.is_tls()
    }

    pub(crate) async fn connect(
        &self,
        origin: &Origin,
        proxy: Option<&Proxy>,
    ) -> Result<Connection, Error> {
        // These two waits are our own, so they come before the clock starts.
        let _permit = if origin.is_tls() || proxy.is_some_and(|proxy| proxy.origin.is_tls()) {
            self.tls.config().await?;
            self.handshakes.acquire().await.ok()
        } else {
            None
        };
        // Boxed, so that those who wait for a permit do not each hold its size.
        timeout(self.timeout, Box::pin(self.open(origin, proxy))).await.unwrap_or_else(|_| {
            let through = proxy.map(|proxy| format!(" through {proxy}")).unwrap_or_default();
            let message =
                format!("could not connect to {origin}{through} within {:?}", self.timeout);
            Err(Error::new(ErrorKind::ConnectTimeout, message))
        })
    }

    async fn open(&self, origin: &Origin, proxy: Option<&Proxy>) -> Result<Connection, Error> {
        let mut socket = match proxy {
            Some(proxy) => self.through(proxy, origin).await?,
            None => self.dial(origin, origin).await?,
        };
        if origin.is_tls() {
            socket = self.tls.handshake(socket, origin, self.http2).await?;
            if socket.is_http2() {
                return http2::Connection::open(socket, origin).await.map(Connection::Http2);
            }
        }
        Ok(Connection::Http1(socket))
    }

    /// A stream whose other end is `origin`, or a proxy that forwards to it.
    async fn through(&self, proxy: &Proxy, origin: &Origin) -> Result<Socket, Error> {
        let mut socket = self.dial(&proxy.origin, proxy).await?;
        if proxy.origin.is_tls() {
            socket = self.tls.handshake(socket, &proxy.origin, false).await?;
        }
        match &proxy.protocol {
            Protocol::Http { .. } if proxy.forwards(origin) => Ok(socket),
            Protocol::Http { .. } => http1::tunnel(socket, proxy, origin).await,
            Protocol::Socks5(socks) => socks.tunnel(socket, proxy, origin).await,
        }
    }

    async fn dial(&self, peer: &Origin, name: impl Display) -> Result<Socket, Error> {
        match self.tcp.clone().call(peer.to_uri()?).await {
            Ok(stream) => Ok(Socket::Tcp(stream.into_inner())),
            Err(error) => {
                let message = format!("could not connect to {name}");
                Err(Error::new(ErrorKind::Connect, message).caused_by(error))
            }
        }
    }
}
