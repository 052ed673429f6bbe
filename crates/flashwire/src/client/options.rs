use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use flashwire_decode::Limits;
use flashwire_protocol::{Extra, Json};
use http::header::{HeaderValue, IntoHeaderName};

use crate::call::{Hook, Pacer, Recorder, Settings};

/// How calls are made: retries, clocks, limits, extra headers and extra body fields.
///
/// Change them with [`Client::with`](crate::Client::with), for a client that you keep or for one call.
///
/// ```
/// # let client = flashwire::Client::builder().base_url("http://127.0.0.1:8080").build()?;
/// let patient = client.with(|options| options.retries(5).idle_timeout(std::time::Duration::from_secs(900)));
/// # Ok::<_, flashwire::Error>(())
/// ```
#[derive(Clone)]
pub struct Options {
    pub(super) settings: Arc<Settings>,
    pub(super) check: bool,
    pub(super) body_fields: Extra,
}

impl Options {
    /// How often a request that was turned away, or never sent, is tried again. The default is 2.
    #[must_use]
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings_mut().retry.retries = retries;
        self
    }

    /// Also retries when the [`Delivery`](crate::Delivery) is unknown, as after a timeout, a lost
    /// connection or a proxy's 502. Off by default, because both attempts may be billed.
    #[must_use]
    pub fn retry_unconfirmed(mut self, retry_unconfirmed: bool) -> Self {
        self.settings_mut().retry.unconfirmed = retry_unconfirmed;
        self
    }

    /// The wait before the first retry, which doubles up to `longest`: 0.5 s and 8 s by default.
    #[must_use]
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.settings_mut().retry.first_backoff = first;
        self.settings_mut().retry.longest_backoff = longest;
        self
    }

    /// How long the server may send no byte. The default is 600 s, or 3,600 s for a request that
    /// says `stream: false`.
    #[must_use]
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings_mut().idle_timeout = Some(timeout);
        self
    }

    /// How long a reply may bring only pings, comments, unknown events and empty deltas. The default is 900 s, or the idle
    /// timeout if that is longer.
    #[must_use]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.settings_mut().stall_timeout = Some(timeout);
        self
    }

    /// How long after its start a call may still wait on the server, retries included. There is
    /// no deadline by default.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.settings_mut().deadline = Some(deadline);
        self
    }

    /// Has every attempt at a Messages request wait for this pacer. There is none by default.
    #[must_use]
    pub fn pacer(mut self, pacer: Pacer) -> Self {
        self.settings_mut().pacer = Some(pacer);
        self
    }

    /// Adds a hook, after any that are there.
    #[must_use]
    pub fn hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.settings_mut().hooks.push(hook);
        self
    }

    /// Writes every exchange to the recorder's folder.
    #[must_use]
    pub fn record(mut self, recorder: Recorder) -> Self {
        self.settings_mut().recorder = Some(recorder);
        self
    }

    /// Whether a [`pacer`](Self::pacer) is set.
    pub fn is_paced(&self) -> bool {
        self.settings.pacer.is_some()
    }

    /// The largest event and message that are decoded.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings_mut().limits = limits;
        self
    }

    /// The most bytes that are read of an error's body. The default is 1 MiB.
    #[must_use]
    pub fn error_body_limit(mut self, bytes: usize) -> Self {
        self.settings_mut().error_body_limit = bytes;
        self
    }

    /// Whether requests are checked before they are sent. They are by default.
    #[must_use]
    pub fn check(self, check: bool) -> Self {
        Self { check, ..self }
    }

    /// Sets a header, such as `anthropic-beta`. It replaces the client's own of that name.
    ///
    /// The value is kept out of errors and replies, as the key is, if it is
    /// [sensitive](HeaderValue::set_sensitive) or its name ends in a word such as `auth`, `key` or `token`.
    #[must_use]
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        let settings = self.settings_mut();
        let name = settings.headers.entry(name).key().clone();
        settings.secrets.add_header(&name, &value);
        settings.headers.insert(name, value);
        self
    }

    /// Adds a member to the body of each Messages request that does not set it itself.
    #[must_use]
    pub fn body_field(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.body_fields.insert(name, value);
        self
    }

    pub(crate) fn header_value(&self, name: &str) -> Option<&HeaderValue> {
        self.settings.headers.get(name)
    }

    pub(super) fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.settings)
    }

    /// Options that were made afresh know nothing of the client's key.
    pub(super) fn keeping_secrets_of(mut self, earlier: &Self) -> Self {
        if !self.settings.secrets.includes(&earlier.settings.secrets) {
            self.settings_mut().secrets.extend(&earlier.settings.secrets);
        }
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { settings: Arc::default(), check: true, body_fields: Extra::new() }
            // An hour of thinking meets no gateway's time limit as long as events flow.
            .body_field("stream", serde_json::Value::Bool(true))
    }
}

/// Leaves out the extra headers and fields, which can hold secrets.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("retry", &self.settings.retry)
            .field("idle_timeout", &self.settings.idle_timeout)
            .field("stall_timeout", &self.settings.stall_timeout)
            .field("deadline", &self.settings.deadline)
            .field("pacer", &self.settings.pacer)
            .field("limits", &self.settings.limits)
            .finish_non_exhaustive()
    }
}
