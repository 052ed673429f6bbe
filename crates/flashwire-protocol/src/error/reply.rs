//! A failure as a server of your own reports it.

use super::{ApiError, ErrorKind};
use crate::wire::{JsonWriter, MemberSink, Write};

/// Any failure as an HTTP status and Anthropic's envelope, which every SDK understands.
///
/// ```
/// # use flashwire_protocol::{ApiError, ErrorReply};
/// let upstream = r#"{"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}"#;
/// let reply = ErrorReply::from(&ApiError::new(Some(200), upstream));
/// assert_eq!(reply.status(), 402);
/// assert_eq!(
///     reply.to_json(),
///     r#"{"type":"error","error":{"type":"billing_error","message":"insufficient balance","code":"1008"}}"#
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorReply {
    kind: ErrorKind,
    message: String,
    code: Option<String>,
    request_id: Option<String>,
}

impl ErrorReply {
    /// A failure of this kind, in these words.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // Anthropic has no `error.type` for these two, so only a code tells them from a bad request.
        let code = match kind {
            ErrorKind::ContextOverflow => Some("context_length_exceeded".to_owned()),
            ErrorKind::ContentFilter => Some("content_filter".to_owned()),
            _ => None,
        };
        Self { kind, message: message.into(), code, request_id: None }
    }

    /// Sets `error.code`.
    #[must_use]
    pub fn code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    /// Sets `request_id`.
    #[must_use]
    pub fn request_id(self, id: impl Into<String>) -> Self {
        Self { request_id: Some(id.into()), ..self }
    }

    /// The status that Anthropic gives for the kind. A broken or unreachable upstream is a 502.
    pub fn status(&self) -> u16 {
        self.status_and_type().0
    }

    /// The body of a response with that status.
    pub fn to_json(&self) -> String {
        let mut out = JsonWriter::default();
        self.write(&mut out);
        out.text
    }

    /// An `error` event, blank line included, for a stream that has begun.
    pub fn to_frame(&self) -> String {
        format!("event: error\ndata: {}\n\n", self.to_json())
    }

    fn write(&self, out: &mut JsonWriter) {
        out.text.push_str(r#"{"type":"error","error":"#);
        out.object(|out| {
            out.member("type", self.status_and_type().1)?;
            out.member("message", &self.message)?;
            self.code.iter().try_for_each(|code| out.member("code", code))
        });
        if let Some(id) = &self.request_id {
            out.text.push_str(r#","request_id":"#);
            id.write(out);
        }
        out.text.push('}');
    }

    fn status_and_type(&self) -> (u16, &'static str) {
        use ErrorKind::*;

        match self.kind {
            InvalidRequest | ContextOverflow | ContentFilter => (400, "invalid_request_error"),
            Authentication => (401, "authentication_error"),
            Quota => (402, "billing_error"),
            Permission => (403, "permission_error"),
            NotFound => (404, "not_found_error"),
            TooLarge => (413, "request_too_large"),
            RateLimit => (429, "rate_limit_error"),
            Server | Config | Io | Misuse | Cancelled => (500, "api_error"),
            Connect | Truncated | Malformed | Limit => (502, "api_error"),
            Timeout => (504, "timeout_error"),
            Overloaded => (529, "overloaded_error"),
        }
    }
}

/// Keeps the server's words as they display, its code and the request's id.
impl From<&ApiError> for ErrorReply {
    fn from(error: &ApiError) -> Self {
        let reply = Self::new(error.kind(), error.to_string());
        // A code that was guessed from the message would pass for a stated one.
        let stated = error.code().filter(|_| !error.is_guess()).map(str::to_owned);
        let request_id = error.request_id().map(str::to_owned);
        Self { code: stated.or(reply.code), request_id, ..reply }
    }
}
