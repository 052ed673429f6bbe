//! The one error type.

mod convert;
mod delivery;
mod head;
mod secrets;

use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use flashwire_protocol::{ApiError, ErrorKind, Extra, Message};
use flashwire_transport as transport;
use http::HeaderMap;
use serde::ser::{Serialize, SerializeMap, Serializer};

pub use self::delivery::Delivery;
pub(crate) use self::head::{ResponseHead, duration, text};
pub(crate) use self::secrets::{REDACTED, Secrets};

/// A call that failed.
///
/// `Display` is complete by itself: it says what happened, in the server's own words where it gave
/// any, what to do, and whether it may be billed.
/// [`source`](StdError::source) is the transport's or the system's error, to
/// downcast. No secret appears in either, even if the server echoed it.
///
/// It serialises as an object with `kind`, `message`, `status`, `request_id`, `delivery` and
/// `may_be_billed`, and with `code`, `type` and `retry_after` (seconds) where they are known.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
/// if let Err(error) = client.send(&request).await {
///     eprintln!("{}: {error} (may be billed: {})", error.kind(), error.may_be_billed());
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

impl Error {
    /// An error of the caller's own, for code that fails in the same ways as the client does.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: message.into(),
            delivery: Delivery::NotSent,
            attempts: 0,
            head: None,
            report: Report::default(),
            partial: None,
            source: None,
        }))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if a response began. It is 200 for a failure inside a reply.
    pub fn status(&self) -> Option<u16> {
        self.0.head.as_ref().map(|head| head.status.as_u16())
    }

    /// The vendor's code, such as `1008` or `key_expired`.
    pub fn code(&self) -> Option<&str> {
        self.0.report.code.as_deref()
    }

    /// The `error.type` that the server gave.
    pub fn error_type(&self) -> Option<&str> {
        self.0.report.error_type.as_deref()
    }

    /// The server's report as JSON text, if it was a JSON object. EvoLink's tells of credits and caps.
    pub fn body(&self) -> Option<&str> {
        self.0.report.body.as_deref()
    }

    /// The id to quote to the provider, from the headers or else the body.
    pub fn request_id(&self) -> Option<&str> {
        self.0.head.as_ref().and_then(ResponseHead::request_id).or(self
            .0
            .report
            .request_id
            .as_deref())
    }

    /// The response's headers, if a response began.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.head.as_ref().map(|head| &head.headers)
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.report.retry_after
    }

    /// What became of the request. Of several attempts, this is the one that may have cost most.
    pub fn delivery(&self) -> Delivery {
        self.0.delivery
    }

    /// Whether the model may have worked on the request, so that sending it again may pay twice.
    pub fn may_be_billed(&self) -> bool {
        self.delivery().may_be_billed()
    }

    /// Whether the cause may pass by itself, as an overload or a lost connection does.
    /// [`delivery`](Self::delivery) says whether it is safe to find out.
    pub fn is_transient(&self) -> bool {
        use ErrorKind::{Connect, Timeout, Truncated};

        match self.transport() {
            Some(error) => error.is_transient(),
            None => {
                self.kind().is_transient() || matches!(self.kind(), Connect | Timeout | Truncated)
            }
        }
    }

    /// Whether the [`kind`](Self::kind) rests only on the wording of the server's message, which
    /// may be quoting the prompt, and not on its status, type or code.
    pub fn is_guess(&self) -> bool {
        self.0.report.is_guess
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// What came of the reply, with its usage so far. A call that had not ended is incomplete in it.
    pub fn partial(&self) -> Option<&Message> {
        self.0.partial.as_ref()
    }

    /// Sets the [`partial`](Self::partial) message. If that has content, the model has worked.
    #[must_use]
    pub fn with_partial(self, partial: Option<Message>) -> Self {
        let has_content = partial.as_ref().is_some_and(|message| !message.content.is_empty());
        let error = self.change(|inner| inner.partial = partial);
        if has_content { error.with_delivery(Delivery::Worked) } else { error }
    }

    /// Raises the [`delivery`](Self::delivery), for a failure that comes after work was paid for.
    /// It is never lowered.
    #[must_use]
    pub fn with_delivery(self, delivery: Delivery) -> Self {
        self.change(|inner| inner.delivery = inner.delivery.max(delivery))
    }

    /// Sets the [`source`](StdError::source). Its words should be in the message too.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.change(|inner| inner.source = Some(source.into().into()))
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn unreadable(path: &Path, why: io::Error) -> Self {
        Self::config(format!("cannot read {}: {why}", path.display())).with_source(why)
    }

    /// The transport's error, through any layers that wrap it.
    pub(crate) fn transport(&self) -> Option<&transport::Error> {
        chain(self.source()?).find_map(|error| error.downcast_ref())
    }

    /// The server's own verdict on sending the request again.
    pub(crate) fn should_retry(&self) -> Option<bool> {
        self.0.head.as_ref()?.should_retry()
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.change(|inner| (inner.kind, inner.report.is_guess) = (kind, false))
    }

    pub(crate) fn with_attempts(self, attempts: u32) -> Self {
        self.change(|inner| inner.attempts = attempts)
    }

    /// Hides the secrets in the message. Call it after the last advice.
    pub(crate) fn redacted(self, secrets: &Secrets) -> Self {
        self.change(|inner| inner.message = secrets.redact(&inner.message))
    }

    /// Adds the head of the response in which the failure was found.
    pub(crate) fn with_head(self, head: ResponseHead) -> Self {
        self.change(|inner| {
            if !head.status.is_success() || inner.kind.is_transient() {
                inner.report.retry_after = head.retry_after(SystemTime::now());
            }
            inner.head = Some(head);
        })
    }

    /// Keeps what a server said of its failure.
    pub(crate) fn with_report(self, report: &ApiError, secrets: &Secrets) -> Self {
        let redact = |text: &str| secrets.redact(text);
        let envelope = Some(report.envelope()).filter(|members| !members.is_empty());
        self.change(|inner| {
            inner.report = Report {
                code: report.code().map(redact),
                error_type: report.error_type().map(redact),
                request_id: report.request_id().map(redact),
                retry_after: None,
                body: envelope.map(Extra::to_json).map(|it| secrets.remove_from(&it).unwrap_or(it)),
                is_guess: report.is_guess(),
            };
        })
    }

    /// Adds a sentence on what to do.
    pub(crate) fn advise(self, advice: &str) -> Self {
        self.change(|inner| {
            inner.message.extend([sentence_break(&inner.message), advice]);
        })
    }

    fn change(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.0.message;
        // Only an error that ended an attempt speaks of a request.
        let warning = match self.delivery() {
            _ if self.attempts() == 0 => return f.write_str(message),
            Delivery::NotSent | Delivery::Refused => return f.write_str(message),
            Delivery::Unknown => "The request may have reached the model, and be billed",
            Delivery::Worked => "The model had worked on the request, so it may be billed",
        };
        write!(f, "{message}{}{warning}", sentence_break(message))
    }
}

/// Leaves out the headers, the partial message and the source, which can be long or private.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("message", &self.0.message)
            .field("status", &self.status())
            .field("code", &self.code())
            .field("request_id", &self.request_id())
            .field("delivery", &self.delivery())
            .finish_non_exhaustive()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", self.kind().as_str())?;
        map.serialize_entry("message", &self.to_string())?;
        map.serialize_entry("status", &self.status())?;
        map.serialize_entry("request_id", &self.request_id())?;
        map.serialize_entry("delivery", self.delivery().as_str())?;
        map.serialize_entry("may_be_billed", &self.may_be_billed())?;
        for (name, value) in [("code", self.code()), ("type", self.error_type())] {
            if let Some(value) = value {
                map.serialize_entry(name, value)?;
            }
        }
        if let Some(wait) = self.retry_after() {
            map.serialize_entry("retry_after", &wait.as_secs_f64())?;
        }
        map.end()
    }
}

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    delivery: Delivery,
    attempts: u32,
    head: Option<ResponseHead>,
    report: Report,
    partial: Option<Message>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// What the server said, without any secret.
#[derive(Clone, Default)]
struct Report {
    code: Option<String>,
    error_type: Option<String>,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    body: Option<String>,
    is_guess: bool,
}

fn sentence_break(before: &str) -> &'static str {
    if before.ends_with(['.', '!', '?', '。']) { " " } else { ". " }
}

fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}
