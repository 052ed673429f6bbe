//! The one error type.

mod origins;

use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use flashwire_protocol::{ErrorKind, Message};
use http::HeaderMap;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::head::Head;

/// A call that failed.
///
/// `Display` says what happened, in the server's own words where it gave any, and what to do. The
/// key appears nowhere in it, even if the server echoed it. It serialises as an object with `kind`,
/// `message`, `status`, `request_id` and `may_be_billed`, and with `code`, `type` and `retry_after`
/// (seconds) where they are known.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

impl Error {
    /// An error of the caller's own, for code that fails in the same ways as the client does.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner {
            kind,
            message: message.into(),
            prospect: Prospect::Hopeless,
            unsent: true,
            billed: false,
            attempts: 0,
            head: None,
            report: Report::default(),
            partial: None,
            cause: None,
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
        self.0.head.as_ref().and_then(Head::request_id).or(self.0.report.request_id.as_deref())
    }

    /// The response's headers, if a response began.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.head.as_ref().map(|head| &head.headers)
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.report.retry_after
    }

    /// Whether the model may have worked on the request, so that sending it again may pay twice.
    pub fn may_be_billed(&self) -> bool {
        self.0.billed
    }

    /// Whether the last attempt provably never reached the server.
    pub fn is_unsent(&self) -> bool {
        self.0.unsent
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// What came of the reply, with its usage so far. A call that had not ended is incomplete in it.
    pub fn partial(&self) -> Option<&Message> {
        self.0.partial.as_ref()
    }

    /// The transport's own error, to downcast. Its words are already part of `Display`.
    pub fn cause(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn unreadable(path: &Path, why: &io::Error) -> Self {
        Self::config(format!("cannot read {}: {why}", path.display()))
    }

    pub(crate) fn prospect(&self) -> Prospect {
        self.0.prospect
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.change(|inner| (inner.kind, inner.prospect) = (kind, Prospect::Hopeless))
    }

    /// Adds a sentence on what to do.
    pub(crate) fn advise(self, advice: &str) -> Self {
        self.change(|inner| {
            let stop = if inner.message.ends_with(['.', '!', '?', '。']) { " " } else { ". " };
            inner.message.extend([stop, advice]);
        })
    }

    /// The request may have reached the model, and nothing says what became of it.
    pub(crate) fn possibly_billed(self) -> Self {
        self.change(|inner| {
            (inner.unsent, inner.billed, inner.prospect) = (false, true, Prospect::Unconfirmed);
        })
    }

    /// The model has worked on this call, so it is not free to make again.
    pub(crate) fn billed(self) -> Self {
        self.change(|inner| (inner.unsent, inner.billed) = (false, true))
    }

    /// Sets the [`partial`](Self::partial) message. If that has content, the model has worked, so
    /// the error [may be billed](Self::may_be_billed) and is never retried.
    #[must_use]
    pub fn with_partial(self, partial: Option<Message>) -> Self {
        self.change(|inner| {
            if partial.as_ref().is_some_and(|message| !message.content.is_empty()) {
                (inner.unsent, inner.billed, inner.prospect) = (false, true, Prospect::Hopeless);
            }
            inner.partial = partial;
        })
    }

    /// Takes in what the call's earlier attempts did.
    pub(crate) fn after(self, attempts: u32, billed_before: bool) -> Self {
        self.change(|inner| {
            inner.attempts = attempts;
            inner.billed |= billed_before;
        })
    }

    fn change(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Leaves out the headers, the partial message and the cause, which can be long or private.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("message", &self.0.message)
            .field("status", &self.status())
            .field("code", &self.code())
            .field("request_id", &self.request_id())
            .field("may_be_billed", &self.may_be_billed())
            .finish_non_exhaustive()
    }
}

impl StdError for Error {}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", self.kind().as_str())?;
        map.serialize_entry("message", &self.0.message)?;
        map.serialize_entry("status", &self.status())?;
        map.serialize_entry("request_id", &self.request_id())?;
        map.serialize_entry("may_be_billed", &self.may_be_billed())?;
        for (name, value) in [("code", self.code()), ("type", self.error_type())] {
            value.map_or(Ok(()), |value| map.serialize_entry(name, value))?;
        }
        if let Some(wait) = self.retry_after() {
            map.serialize_entry("retry_after", &wait.as_secs_f64())?;
        }
        map.end()
    }
}

/// What sending the request again would mean.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prospect {
    /// It can help, and cannot pay twice.
    Safe,
    /// It can help, but the first attempt may still be running.
    Unconfirmed,
    /// It cannot help, or would repeat content.
    Hopeless,
}

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    prospect: Prospect,
    unsent: bool,
    billed: bool,
    attempts: u32,
    head: Option<Head>,
    report: Report,
    partial: Option<Message>,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
}

/// What the server said, without the key.
#[derive(Clone, Default)]
struct Report {
    code: Option<String>,
    error_type: Option<String>,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    body: Option<String>,
}
