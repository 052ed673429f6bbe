use std::fmt;

/// What kind of failure a call met. Every layer of the stack shares these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server, or a local check, refused the request as it is.
    InvalidRequest,
    /// The prompt is too long for the model.
    ContextOverflow,
    /// The key is missing, wrong or expired.
    Authentication,
    /// The key may not do this.
    Permission,
    /// There is no such path or model.
    NotFound,
    /// The body is too large.
    TooLarge,
    /// The credit, or a spending cap, is used up.
    Quota,
    /// Moderation refused the input or the output.
    ContentFilter,
    /// Requests or tokens came too fast.
    RateLimit,
    /// The server is too busy.
    Overloaded,
    /// The server failed.
    Server,
    /// A clock of the client's or of a gateway's ran out.
    Timeout,
    /// No connection was made, or it was lost before any response.
    Connect,
    /// The reply ended before it was complete.
    Truncated,
    /// The reply does not follow the protocol.
    Malformed,
    /// The reply is past a limit on size or depth.
    Limit,
    /// The key, address, proxy or a file that was named cannot be used.
    Config,
    /// The system failed a write or a lock, or ran out of something: a full disk, for one.
    Io,
    /// The program called the library in an order or a way that its documentation rules out.
    Misuse,
    /// The caller cancelled the call while it waited to be sent.
    Cancelled,
}

impl ErrorKind {
    /// Its stable name, such as `rate_limit`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidRequest => "invalid_request",
            Self::ContextOverflow => "context_overflow",
            Self::Authentication => "authentication",
            Self::Permission => "permission",
            Self::NotFound => "not_found",
            Self::TooLarge => "too_large",
            Self::Quota => "quota",
            Self::ContentFilter => "content_filter",
            Self::RateLimit => "rate_limit",
            Self::Overloaded => "overloaded",
            Self::Server => "server",
            Self::Timeout => "timeout",
            Self::Connect => "connect",
            Self::Truncated => "truncated",
            Self::Malformed => "malformed",
            Self::Limit => "limit",
            Self::Config => "config",
            Self::Io => "io",
            Self::Misuse => "misuse",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the server turned the request away for now, so that it may take it later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Overloaded | Self::Server)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
