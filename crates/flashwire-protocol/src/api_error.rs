//! Failures, as servers report them.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::Extra;
use crate::classify::{Evidence, bracketed_code, split_request_id};

/// A failure that a server reported: in an HTTP error, in a 200 body or in an event.
///
/// It reads the envelopes of Anthropic, MiniMax and EvoLink, and bodies that are not JSON at all.
///
/// ```
/// # use flashwire_protocol::{ApiError, ErrorKind};
/// let body = r#"{"error":{"type":"api_error","message":"insufficient balance (1008)"}}"#;
/// let error = ApiError::new(Some(500), body);
/// assert_eq!((error.kind(), error.code()), (ErrorKind::Quota, Some("1008")));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError(Arc<Report>);

impl ApiError {
    /// Classifies a body that is known to be a failure. An event has no `status`.
    ///
    /// The status misleads, so it counts last: after the vendor's code, telling wording, and
    /// `error.type`.
    pub fn new(status: Option<u16>, body: &str) -> Self {
        let body = body.trim_start_matches('\u{feff}').trim();
        let root: Value = serde_json::from_str(body).unwrap_or_default();
        // `message_start` and `message_delta` can carry the report one level down.
        let report = [&root, &root["message"], &root["delta"]]
            .into_iter()
            .find(|report| !report["error"].is_null() || is_failure(&report["base_resp"]))
            .unwrap_or(&root);
        let (error, base) = (&report["error"], &report["base_resp"]);
        let base = if is_failure(base) { base } else { &Value::Null };

        let words = [
            &error["message"],
            &base["status_msg"],
            &report["error_description"],
            error,
            &report["message"],
            &report["msg"],
            &report["detail"],
        ];
        let message = words.into_iter().find_map(text).unwrap_or(body);
        // In JSON that is cut, framed as an event or otherwise unreadable, a quote ends the message.
        let quoted = body.rfind(")\"").filter(|_| root.is_null()).map(|end| &body[..=end]);
        let (said, appended_id) = split_request_id(quoted.unwrap_or(message));
        let codes = [
            &base["status_code"],
            &error["code"],
            &error["details"]["error_code"],
            &report["code"],
        ];
        let mut codes: Vec<String> = codes.into_iter().filter_map(code).collect();
        codes.extend(bracketed_code(said).map(str::to_owned));
        let error_type = [&error["type"], error, &root["type"]]
            .into_iter()
            .filter_map(text)
            .find(|name| *name != "error" && *name != message);

        let (kind, code) = Evidence { codes: &codes, message, error_type, status }.classify();
        let request_id = text(&root["request_id"]).or(text(&error["request_id"])).or(appended_id);
        Self(Arc::new(Report {
            kind,
            status,
            code: code.map(str::to_owned),
            error_type: error_type.map(str::to_owned),
            message: message.to_owned(),
            request_id: request_id.map(str::to_owned),
            envelope: Extra::from_json(body).unwrap_or_default(),
        }))
    }

    /// The failure that a JSON body reports in spite of a successful status, if it does.
    pub fn in_body(body: &str) -> Option<Self> {
        let members = Extra::from_json(body).ok()?;
        let is = |name, json| members.get(name).is_some_and(|value| value.as_str() == json);
        let failed =
            Self::is_reported_by(&members) || is("type", r#""error""#) || is("success", "false");
        failed.then(|| Self::new(None, body))
    }

    #[inline]
    pub(crate) fn is_reported_by(members: &Extra) -> bool {
        let base_resp = members.get("base_resp").and_then(|base| base.deserialize_into().ok());
        members.get("error").is_some_and(|error| !error.is_null())
            || base_resp.is_some_and(|base| is_failure(&base))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if the failure came as one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The vendor's code, such as `1008` or `key_expired`.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The envelope's `error.type`.
    pub fn error_type(&self) -> Option<&str> {
        self.0.error_type.as_deref()
    }

    /// The server's own words, uncut. If it gave none, this is the whole body.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The request's id, if the body gave it.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// Every member of the body, if it was a JSON object.
    pub fn envelope(&self) -> &Extra {
        &self.0.envelope
    }
}

/// The server's words, cut to 1,000 characters.
impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            "" => f.write_str("the server gave no reason"),
            words => write!(f, "{words:.1000}"),
        }
    }
}

impl std::error::Error for ApiError {}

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

#[derive(Debug, PartialEq)]
struct Report {
    kind: ErrorKind,
    status: Option<u16>,
    code: Option<String>,
    error_type: Option<String>,
    message: String,
    request_id: Option<String>,
    envelope: Extra,
}

fn is_failure(base_resp: &Value) -> bool {
    code(&base_resp["status_code"]).is_some_and(|code| code != "0")
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Vendors give codes as strings and as numbers.
fn code(value: &Value) -> Option<String> {
    text(value).map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}
