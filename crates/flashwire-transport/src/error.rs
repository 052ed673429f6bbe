use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

/// A request that failed, or settings that cannot be used.
///
/// `Display` names the host and the step that failed; the cause, if there is one, is in
/// [`source`](StdError::source). Neither ever holds a header, a path or a proxy's credentials.
#[derive(Clone, Debug)]
pub struct Error(Arc<Inner>);

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the server provably did not process the request, so that sending it again cannot
    /// do the work twice.
    ///
    /// That is so if the request's last byte never left, or if an HTTP/2 server said so.
    pub fn is_unsent(&self) -> bool {
        self.0.unsent
    }

    /// Whether trying again can help. [`is_unsent`](Self::is_unsent) says whether it is safe.
    ///
    /// False for bad settings, a refused certificate, a proxy that refuses the credentials, and a
    /// peer that does not speak the protocol.
    pub fn is_transient(&self) -> bool {
        self.0.transient
    }

    /// What a person can do about it, where the words of the error and its causes leave that open.
    pub fn advice(&self) -> Option<&'static str> {
        self.0.advice
    }

    /// An error that is transient and unsent as far as its kind allows.
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: message.into(),
            unsent: kind != ErrorKind::Lost,
            transient: !matches!(kind, ErrorKind::Config | ErrorKind::Certificate),
            advice: None,
            source: None,
        }))
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn caused_by(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    pub(crate) fn advise(mut self, advice: &'static str) -> Self {
        Arc::make_mut(&mut self.0).advice = Some(advice);
        self
    }

    pub(crate) fn unsent(mut self, unsent: bool) -> Self {
        Arc::make_mut(&mut self.0).unsent = unsent;
        self
    }

    pub(crate) fn transient(mut self, transient: bool) -> Self {
        Arc::make_mut(&mut self.0).transient = transient;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a proxy variable or the request itself cannot be used.
    Config,
    /// DNS, TCP, the proxy or the TLS handshake failed, other than over a certificate.
    Connect,
    /// No connection was ready within the connect timeout.
    ConnectTimeout,
    /// The certificate of the server or the proxy was refused.
    Certificate,
    /// The connection or stream broke, or stopped being HTTP, before the response was whole.
    Lost,
}

#[derive(Clone, Debug)]
struct Inner {
    kind: ErrorKind,
    message: String,
    unsent: bool,
    transient: bool,
    advice: Option<&'static str>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}
