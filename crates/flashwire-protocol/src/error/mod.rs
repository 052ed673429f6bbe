//! Failures, as servers report them.

mod classify;
mod envelope;
mod kind;
mod reply;
mod wording;
mod work;

use std::fmt;
use std::sync::Arc;

use flashwire_json::replace_lone_surrogates;

use self::classify::{Classification, classify, split_request_id};
pub(crate) use self::envelope::is_all_clear;
use self::envelope::{ErrorBody, find_envelope, is_failure, reports_failure};
pub use self::kind::ErrorKind;
pub use self::reply::ErrorReply;
use self::work::Work;
use crate::Extra;
use crate::json::Peek;
use crate::scrub::{Replace, Scrub, scrub};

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
pub struct ApiError(Arc<Inner>);

impl ApiError {
    /// Classifies a body that is known to be a failure. An event has no `status`.
    ///
    /// The status misleads, so it counts last: after the vendor's code, telling wording, and
    /// `error.type`. If a gateway wrapped the upstream's error, that one is classified.
    pub fn new(status: Option<u16>, body: &str) -> Self {
        let body = body.trim_start_matches('\u{feff}').trim();
        let mended = replace_lone_surrogates(body);
        let mut body = mended.as_deref().unwrap_or(body);
        if body.starts_with("event:") || body.starts_with("data:") {
            body = find_envelope(body).unwrap_or(body);
        }

        let mut layers = ErrorBody::read_layers(body);
        let classification = classify(status, &layers);
        let request_id = layers.iter().find_map(|layer| {
            layer.request_id.as_deref().or(split_request_id(&layer.message).1).map(str::to_owned)
        });
        let error_type = layers.iter_mut().rev().find_map(|layer| layer.error_type.take());
        let is_from_api = layers[0].is_from_api;
        let message = layers.pop().map(|innermost| innermost.message).unwrap_or_default();
        let envelope = Some(body).filter(|body| body.starts_with('{'));
        let envelope = envelope.and_then(|body| Extra::from_json(body).ok()).unwrap_or_default();
        let inner = Inner {
            classification,
            is_from_api,
            status,
            error_type,
            message,
            request_id,
            envelope,
        };
        Self(Arc::new(inner))
    }

    /// The failure that a JSON body reports in spite of a successful status, if it does.
    ///
    /// An `error` member that says nothing, such as `null`, `""`, `false` or `{}`, is no failure.
    /// Nor is one that says only `success`.
    pub fn in_body(body: &str) -> Option<Self> {
        let object = Peek::first_value(body)?;
        reports_failure(object).then(|| Self::new(None, object.as_str()))
    }

    /// Whether the unknown members of an event or a message report a failure.
    #[inline]
    pub(crate) fn is_reported_by(members: &Extra) -> bool {
        !members.is_empty() && is_failure(members.peek("error"), members.peek("base_resp"))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.classification.kind
    }

    /// Whether the [`kind`](Self::kind) rests on the message alone: on its wording, a number in it,
    /// or an error that it quotes. A message may repeat the prompt, so do not stop other work on a
    /// guess.
    pub fn is_guess(&self) -> bool {
        self.0.classification.is_guess
    }

    /// Whether the body is the JSON envelope of an API, and not a proxy's page, a proxy's own JSON
    /// or nothing. Only the API knows whether it worked on the request.
    pub fn is_from_api(&self) -> bool {
        self.0.is_from_api
    }

    /// Whether its code says that the model had worked, as MiniMax's for a refused output does.
    pub fn shows_work(&self) -> bool {
        self.0.classification.work == Work::Done
    }

    /// Whether the model may have worked all the same: something gave up waiting for it, or a
    /// gateway lost its upstream. This may rest on the wording, but not against a stated refusal.
    pub fn may_hide_work(&self) -> bool {
        self.0.classification.work >= Work::Possible
    }

    /// The HTTP status, if the failure came as one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The vendor's code, such as `1008` or `key_expired`.
    pub fn code(&self) -> Option<&str> {
        self.codes().next()
    }

    /// Every code that was given, or guessed from the message. One that decided the kind is first.
    pub fn codes(&self) -> impl Iterator<Item = &str> {
        self.0.classification.codes.iter().map(String::as_str)
    }

    /// The envelope's `error.type`.
    pub fn error_type(&self) -> Option<&str> {
        self.0.error_type.as_deref()
    }

    /// The server's own words, uncut: those of the upstream's error, if a gateway wrapped one. If
    /// it gave none, this is the whole body.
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

/// The server's words, cut to 1,000 characters at most, and never inside what could be a secret.
impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.message();
        if words.is_empty() {
            return f.write_str("the server gave no reason");
        }
        let limit = words.char_indices().nth(1000).map_or(words.len(), |(at, _)| at);
        f.write_str(&words[..safe_cut(words.as_bytes(), limit)])
    }
}

/// Where to cut a server's `text` so as to keep at most `limit` bytes of it.
///
/// The cut never falls inside a run of ASCII that could be a key or a URL. The caller can find and
/// hide a whole secret, but not half of one.
pub fn safe_cut(text: &[u8], limit: usize) -> usize {
    let is_in_token = |byte: &u8| byte.is_ascii_graphic() && !br#""<>"#.contains(byte);
    if !text.get(limit).is_some_and(is_in_token) {
        return limit.min(text.len());
    }
    text[..limit].iter().rposition(|byte| !is_in_token(byte)).map_or(0, |at| at + 1)
}

impl std::error::Error for ApiError {}

impl Scrub for ApiError {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        let inner = Arc::make_mut(&mut self.0);
        let replace: Replace<'_> = &|words, _| replace(words, crate::Place::Other);
        scrub!(replace: inner.message, inner.error_type, inner.request_id, inner.envelope);
        scrub!(replace: inner.classification.codes);
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Inner {
    classification: Classification,
    is_from_api: bool,
    status: Option<u16>,
    error_type: Option<String>,
    message: String,
    request_id: Option<String>,
    envelope: Extra,
}
