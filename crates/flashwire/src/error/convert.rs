//! How each layer's failure becomes an [`Error`].

use std::error::Error as StdError;

use flashwire_protocol::{CutShort, ErrorKind, InvalidRequest, ParseError, StopReason};
use flashwire_transport as transport;

use super::{Delivery, Error, Secrets, chain};

impl Error {
    /// The failure of a service or of its response's body, in the words of all its causes.
    pub(crate) fn of_service(
        kind: ErrorKind,
        cause: Box<dyn StdError + Send + Sync>,
        secrets: &Secrets,
    ) -> Self {
        let mut levels: Vec<String> = chain(&*cause).map(ToString::to_string).collect();
        levels.dedup();
        let words = levels.join(": ");
        let ours = chain(&*cause).find_map(|it| it.downcast_ref::<transport::Error>()).cloned();
        let is_config = ours.as_ref().is_some_and(|it| it.kind() == transport::ErrorKind::Config);
        let kind = if is_config { ErrorKind::Config } else { kind };
        let advice = ours.as_ref().and_then(transport::Error::advice);

        let error = Self::new(kind, secrets.redact(&words));
        // Another service's error may quote the URL or the headers, and cannot be edited.
        let error = match (secrets.remove_from(&format!("{words} {cause:?}")), ours) {
            (None, _) => error.with_source(cause),
            (Some(_), Some(ours)) => error.with_source(ours),
            (Some(_), None) => error,
        };
        match advice {
            Some(advice) => error.advise(advice),
            None => error,
        }
    }
}

impl From<transport::Error> for Error {
    fn from(error: transport::Error) -> Self {
        let delivery = if error.is_unsent() { Delivery::NotSent } else { Delivery::Unknown };
        Self::of_service(ErrorKind::Connect, error.into(), &Secrets::default())
            .with_delivery(delivery)
    }
}

/// For a body that the caller decoded. Nothing shows how it was delivered, unless it holds work.
impl From<flashwire_decode::Error> for Error {
    fn from(mut error: flashwire_decode::Error) -> Self {
        let ours = Self::new(error.kind(), error.to_string()).with_partial(error.take_partial());
        let ours = match error.api() {
            Some(report) => ours.with_report(report, &Secrets::default()),
            None => ours,
        };
        if error.shows_work() { ours.with_delivery(Delivery::Worked) } else { ours }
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
            Some(reason) if reason.is_refusal() => ErrorKind::ContentFilter,
            Some(StopReason::ContextWindowExceeded) => ErrorKind::ContextOverflow,
            _ => ErrorKind::Truncated,
        };
        Self::new(kind, cut.to_string()).with_delivery(Delivery::Worked)
    }
}
