//! From an origin to a connection: DNS, TCP, the proxy, TLS and the HTTP/2 preface.

mod proxy;
mod socks;
mod tls;

use std::fmt::Display;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use tower_service::Service;

use self::proxy::Protocol;
pub(crate) use self::proxy::{Proxies, Proxy, ProxySetting};
pub(crate) use self::tls::Tls;
use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, ErrorKind, http1, http2};

/// The right to send one request.
pub(crate) enum Connection {
    Http1(Socket),
    Http2(http2::Slot),
}

pub(crate) struct Connector {
    tcp: HttpConnector,
    proxies: Proxies,
    tls: Tls,
    http2: bool,
    timeout: Duration,
}

impl Connector {
    pub(crate) fn new(proxies: Proxies, tls: Tls, http2: bool, timeout: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connection_attempt_delay(Some(Duration::from_millis(250)));
        // A model can think in silence for minutes. Probes keep NAT tables from forgetting the
        // connection meanwhile, and find a dead peer in two minutes.
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(15)));
        tcp.set_keepalive_retries(Some(6));
        Self { tcp, proxies, tls, http2, timeout }
    }

    pub(crate) fn offers_http2(&self, origin: &Origin) -> bool {
        self.http2 && origin.is_tls()
    }

    /// The proxy that reads and forwards the requests for `origin`, as opposed to tunnelling them.
    pub(crate) fn forwarding_proxy(&self, origin: &Origin) -> Option<&Proxy> {
        if origin.is_tls() {
            return None;
        }
        self.proxies.route(origin).filter(|proxy| matches!(proxy.protocol, Protocol::Http { .. }))
    }

    pub(crate) async fn connect(&self, origin: &Origin) -> Result<Connection, Error> {
        self.in_time(origin, async {
            let mut socket = self.reach(origin).await?;
            if origin.is_tls() {
                socket = self.tls.handshake(socket, origin, self.http2).await?;
                if socket.is_http2() {
                    return http2::Connection::open(socket, origin).await.map(Connection::Http2);
                }
            }
            Ok(Connection::Http1(socket))
        })
        .await
    }

    /// Runs `work` under the connect timeout.
    pub(crate) async fn in_time<T>(
        &self,
        origin: &Origin,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(|_| {
            let route = match self.proxies.route(origin) {
                Some(proxy) => format!("{origin} through {proxy}"),
                None => origin.to_string(),
            };
            let message = format!("could not connect to {route} within {:?}", self.timeout);
            Err(Error::new(ErrorKind::ConnectTimeout, message))
        })
    }

    /// A stream whose other end is `origin`, or a proxy that forwards to it.
    async fn reach(&self, origin: &Origin) -> Result<Socket, Error> {
        let Some(proxy) = self.proxies.route(origin) else {
            return self.dial(origin, origin).await;
        };
        let mut socket = self.dial(&proxy.origin, proxy).await?;
        if proxy.origin.is_tls() {
            socket = self.tls.handshake(socket, &proxy.origin, false).await?;
        }
        match &proxy.protocol {
            Protocol::Http { .. } if origin.is_tls() => http1::tunnel(socket, proxy, origin).await,
            Protocol::Http { .. } => Ok(socket),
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
