//! How each layer's failure becomes an [`Error`].

use std::error::Error as StdError;
use std::time::SystemTime;

use flashwire_protocol::{ApiError, CutShort, ErrorKind, InvalidRequest, ParseError, StopReason};
use flashwire_transport as transport;

use super::{Error, Prospect, Report};
use crate::client::Shared;
use crate::head::Head;
use crate::key::Key;
use crate::service::BoxError;

impl Error {
    /// A failure that the server reported, by its status or inside a 200.
    pub(crate) fn reported(report: &ApiError, head: Head, client: &Shared) -> Self {
        let kind = report.kind();
        let redact = |text: &str| client.key.redact(text);
        let words = Some(redact(report.message())).filter(|words| !words.is_empty());
        let words = words.as_deref().unwrap_or("no reason was given");
        let message = match head.status.is_success() {
            true => format!("the server reported a failure: {words:.1000}"),
            false => format!("the server answered {}: {words:.1000}", head.status.as_u16()),
        };
        let retry_after = head.retry_after(SystemTime::now());
        let error = Self::new(kind, message).change(|inner| {
            // MiniMax's 1027 refuses the output, which the model has by then produced.
            inner.billed = kind == ErrorKind::Timeout || report.code() == Some("1027");
            inner.prospect = match head.should_retry() {
                Some(true) => Prospect::Safe,
                None if kind.is_transient() => Prospect::Safe,
                None if kind == ErrorKind::Timeout => Prospect::Unconfirmed,
                Some(false) | None => Prospect::Hopeless,
            };
            let envelope = Some(report.envelope()).filter(|members| !members.is_empty());
            inner.report = Report {
                code: report.code().map(redact),
                error_type: report.error_type().map(redact),
                request_id: report.request_id().map(redact),
                retry_after,
                body: envelope.map(|members| redact(&members.to_json())),
            };
            (inner.unsent, inner.attempts, inner.head) = (false, head.attempts, Some(head));
        });
        let advice = match (kind, retry_after) {
            (ErrorKind::Authentication, _) => &client.key.advice(),
            (ErrorKind::Quota, _) if client.provider.reserves_credit() => {
                "Add credit, or lower max_tokens: EvoLink reserves credit in proportion to max_tokens"
            }
            (ErrorKind::Quota, _) => "Add credit, or raise the key's spending cap",
            (ErrorKind::Permission, _) => "Check what the key is allowed to use",
            (ErrorKind::ContextOverflow, _) => "Shorten the prompt or the history",
            (ErrorKind::TooLarge, _) => "Send less, or pass media by URL",
            (ErrorKind::Timeout, _) => "The request may still be running, and billed",
            (_, Some(wait)) if kind.is_transient() => &format!("Try again in {wait:.0?}"),
            (_, None) if kind.is_transient() => "Try again later",
            _ => return error,
        };
        error.advise(advice)
    }

    /// Adds the head of the response in which the client found this failure.
    pub(crate) fn in_response(self, head: Head, key: &Key) -> Self {
        self.billed().change(|inner| {
            inner.message = key.redact(&inner.message);
            (inner.attempts, inner.head) = (head.attempts, Some(head));
        })
    }

    /// A request that got no response.
    pub(crate) fn unanswered(cause: BoxError, key: &Key) -> Self {
        let known = chain(&*cause).find_map(|error| error.downcast_ref::<transport::Error>());
        let error = match known {
            Some(known) => Self::from(known.clone()),
            None => Self::new(ErrorKind::Connect, describe(&*cause)).possibly_billed(),
        };
        error.caused_by(cause, key)
    }

    /// A response body that broke off.
    pub(crate) fn cut(cause: BoxError, key: &Key) -> Self {
        let preamble =
            if cause.is::<transport::Error>() { "" } else { "the reply was cut short: " };
        let message = format!("{preamble}{}", describe(&*cause));
        Self::new(ErrorKind::Truncated, message).caused_by(cause, key)
    }

    /// Whether no connection could be made, for a reason that another host may not have.
    pub(crate) fn is_unreachable(&self) -> bool {
        use transport::ErrorKind::{Connect, ConnectTimeout};

        let cause =
            self.cause().and_then(|cause| chain(cause).find_map(|error| error.downcast_ref()));
        cause.is_some_and(|cause: &transport::Error| {
            matches!(cause.kind(), Connect | ConnectTimeout)
        })
    }

    fn caused_by(self, cause: BoxError, key: &Key) -> Self {
        self.change(|inner| {
            inner.message = key.redact(&inner.message);
            inner.cause = Some(cause.into());
        })
    }
}

impl From<transport::Error> for Error {
    fn from(error: transport::Error) -> Self {
        let kind = match error.kind() {
            transport::ErrorKind::Config => ErrorKind::Config,
            _ => ErrorKind::Connect,
        };
        let mut ours = Self::new(kind, describe(&error));
        if !error.is_unsent() {
            ours = ours.possibly_billed().advise("The request may have arrived, and been billed");
        }
        ours.change(|inner| match (error.is_transient(), error.is_unsent()) {
            (true, true) => inner.prospect = Prospect::Safe,
            (true, false) => {}
            (false, _) => inner.prospect = Prospect::Hopeless,
        })
    }
}

impl From<flashwire_decode::Error> for Error {
    fn from(mut error: flashwire_decode::Error) -> Self {
        let report = error.api().map_or_else(Report::default, |report| Report {
            code: report.code().map(str::to_owned),
            error_type: report.error_type().map(str::to_owned),
            request_id: report.request_id().map(str::to_owned),
            ..Report::default()
        });
        Self::new(error.kind(), error.to_string())
            .change(|inner| inner.report = report)
            .with_partial(error.take_partial())
    }
}

impl From<InvalidRequest> for Error {
    fn from(error: InvalidRequest) -> Self {
        Self::new(ErrorKind::InvalidRequest, error.to_string())
    }
}

/// For a request that is read from JSON text.
impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        let kind = if error.is_past_limit() { ErrorKind::Limit } else { ErrorKind::InvalidRequest };
        Self::new(kind, format!("the request is not valid JSON of its kind: {error}"))
    }
}

/// A refusal is `content_filter`, a full context `context_overflow`, and any other cut `truncated`.
impl From<CutShort> for Error {
    fn from(cut: CutShort) -> Self {
        let kind = match cut.reason() {
            StopReason::Refusal => ErrorKind::ContentFilter,
            StopReason::ContextWindowExceeded => ErrorKind::ContextOverflow,
            _ => ErrorKind::Truncated,
        };
        Self::new(kind, cut.to_string()).billed()
    }
}

fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut levels: Vec<String> = chain(error).map(ToString::to_string).collect();
    levels.dedup();
    levels.join(": ")
}
