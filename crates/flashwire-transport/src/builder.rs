use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use rustls::ClientConfig;

use crate::connect::{Connector, Tls};
use crate::pool::Pool;
use crate::proxy::{Proxies, ProxySetting};
use crate::{Error, Transport};

impl Transport {
    /// A transport with the default settings.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`], though none of its reasons applies to the default settings.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// The default settings, to be changed.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

/// The settings of a [`Transport`]. Nothing is checked before [`build`](Self::build).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    connect_timeout: Duration,
    idle_timeout: Duration,
    http2: bool,
    proxy: ProxySetting,
    root_pems: Vec<Bytes>,
    tls_config: Option<ClientConfig>,
}

impl Builder {
    /// Limits the time from the DNS query to the end of the last handshake. The default is 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Sets how long an unused connection is kept. The default is 30 s; zero keeps none.
    ///
    /// Within that time, an HTTP/1.1 connection is reused only at an age that the server has been
    /// seen to outlast.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// Offers HTTP/2 to `https` servers, and falls back to HTTP/1.1. Off by default.
    ///
    /// HTTP/2 needs fewer connections, but costs more CPU time for each chunk of a response.
    pub fn http2(mut self, enabled: bool) -> Self {
        self.http2 = enabled;
        self
    }

    /// Sends every request through this proxy, even to loopback, and ignores the proxy variables.
    ///
    /// The scheme is `http`, `https`, `socks5` (names are resolved here) or `socks5h` (by the
    /// proxy). Credentials go in the URL, percent-encoded: `http://user:password@host:3128`.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = ProxySetting::Url(url.into());
        self
    }

    /// Connects directly, and ignores the proxy variables.
    pub fn no_proxy(mut self) -> Self {
        self.proxy = ProxySetting::Direct;
        self
    }

    /// Trusts the certificates of a PEM file as well as the system's. Calls add up.
    pub fn root_certificates_pem(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.root_pems.push(Bytes::copy_from_slice(pem.as_ref()));
        self
    }

    /// Uses this configuration for all TLS, and leaves the system's roots unread.
    ///
    /// Its `alpn_protocols` are replaced to match [`http2`](Self::http2).
    pub fn tls_config(mut self, config: ClientConfig) -> Self {
        self.tls_config = Some(config);
        self
    }

    /// Checks the settings and reads the proxy variables. This needs no runtime.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`](crate::ErrorKind::Config) if the proxy's URL is malformed,
    /// if a PEM file is damaged or holds no certificate, or if there are both extra roots and a
    /// `tls_config`. A malformed proxy variable fails only the requests that would use it.
    pub fn build(self) -> Result<Transport, Error> {
        let proxies = Proxies::new(&self.proxy)?;
        let tls = Tls::new(self.tls_config, &self.root_pems)?;
        let connector = Connector::new(tls, self.http2, self.connect_timeout);
        Ok(Transport::from_parts(proxies, connector, Pool::new(self.idle_timeout)))
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(30),
            http2: false,
            proxy: ProxySetting::Environment,
            root_pems: Vec::new(),
            tls_config: None,
        }
    }
}

// A PEM file may hold a private key, so only their number is shown.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("connect_timeout", &self.connect_timeout)
            .field("idle_timeout", &self.idle_timeout)
            .field("http2", &self.http2)
            .field("proxy", &self.proxy)
            .field("root_pems", &self.root_pems.len())
            .field("tls_config", &self.tls_config.is_some())
            .finish()
    }
}
