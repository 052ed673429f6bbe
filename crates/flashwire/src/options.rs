use std::fmt;
use std::time::Duration;

use flashwire_decode::Limits;
use flashwire_protocol::{Extra, Json};
use http::header::{HeaderMap, HeaderValue, IntoHeaderName};

use crate::Pacer;
use crate::bulk::Terms;

/// How calls are made: retries, clocks, limits, extra headers and extra body fields.
///
/// Change them with [`Client::with`](crate::Client::with), for a client that you keep or for one call.
#[derive(Clone)]
pub struct Options {
    pub(crate) retries: u32,
    pub(crate) retry_unconfirmed: bool,
    pub(crate) first_backoff: Duration,
    pub(crate) longest_backoff: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) stall_timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) limits: Limits,
    pub(crate) error_body_limit: usize,
    pub(crate) check: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) body_fields: Extra,
    pub(crate) pacer: Option<Pacer>,
    pub(crate) bulk: Option<Terms>,
}

impl Options {
    /// How often a request that was turned away, or never sent, is tried again. The default is 2.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Also retries after a timeout, or a connection lost before any response. Off by default,
    /// because the first attempt may still be running, and then both are billed.
    #[must_use]
    pub fn retry_unconfirmed(self, retry_unconfirmed: bool) -> Self {
        Self { retry_unconfirmed, ..self }
    }

    /// The wait before the first retry, which doubles up to `longest`: 0.5 s and 8 s by default.
    #[must_use]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// How long the server may send no byte. The default is 600 s, or 3,600 s for a request that
    /// says `stream: false`.
    #[must_use]
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// How long a reply may bring only pings and comments. The default is 900 s, or the idle
    /// timeout if that is longer.
    #[must_use]
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        Self { stall_timeout: Some(timeout), ..self }
    }

    /// How long after its start a call may still wait on the server, retries included. There is
    /// no deadline by default.
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Has every attempt at a Messages request wait for this pacer. There is none by default.
    #[must_use]
    pub fn pacer(self, pacer: Pacer) -> Self {
        Self { pacer: Some(pacer), ..self }
    }

    /// The largest event and message that are decoded.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The most bytes that are read of an error's body. The default is 1 MiB.
    #[must_use]
    pub fn error_body_limit(self, bytes: usize) -> Self {
        Self { error_body_limit: bytes, ..self }
    }

    /// Whether requests are checked before they are sent. They are by default.
    #[must_use]
    pub fn check(self, check: bool) -> Self {
        Self { check, ..self }
    }

    /// Sets a header, such as `anthropic-beta`. It replaces the client's own of that name.
    ///
    /// Give a key to [`ClientBuilder::key`](crate::ClientBuilder::key) instead, which guards it.
    #[must_use]
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Adds a member to the body of each Messages request that does not set it itself.
    #[must_use]
    pub fn body_field(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.body_fields.insert(name, value);
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            retries: 2,
            retry_unconfirmed: false,
            first_backoff: Duration::from_millis(500),
            longest_backoff: Duration::from_secs(8),
            idle_timeout: None,
            stall_timeout: None,
            deadline: None,
            limits: Limits::default(),
            error_body_limit: 1 << 20,
            check: true,
            headers: HeaderMap::new(),
            body_fields: Extra::new(),
            pacer: None,
            bulk: None,
        }
        // An hour of thinking meets no gateway's time limit as long as events flow.
        .body_field("stream", serde_json::Value::Bool(true))
    }
}

/// Leaves out the extra headers and fields, which can hold secrets.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("retries", &self.retries)
            .field("retry_unconfirmed", &self.retry_unconfirmed)
            .field("idle_timeout", &self.idle_timeout)
            .field("stall_timeout", &self.stall_timeout)
            .field("deadline", &self.deadline)
            .field("pacer", &self.pacer)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
