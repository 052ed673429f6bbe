//! Errors as a caller's SDK expects them.

use std::net::Ipv4Addr;

use flashwire_protocol::{ApiError, ErrorKind, ErrorReply};
use http::{HeaderValue, StatusCode};

use super::Response;
use super::body::{json, passed_on};
use crate::{Client, Error};

/// The response for an error of your own, or of [`receive`](super::receive): its kind's status, and
/// its message in Anthropic's envelope. For one of the client's, use [`Client::relay_failure`].
///
/// ```
/// use flashwire::{Error, ErrorKind, relay};
///
/// let response = relay::failure(&Error::new(ErrorKind::Authentication, "unknown key"));
/// assert_eq!(response.status(), 401);
/// ```
pub fn failure(error: &Error) -> Response {
    respond(error, &ErrorReply::new(error.kind(), error.to_string()))
}

impl Client {
    /// One of this client's errors, as a caller may see it: in the upstream's own words where it gave
    /// any, and without its address or the advice that is meant for you.
    pub fn error_reply(&self, error: &Error) -> ErrorReply {
        // A body with no message in it may tell of the network, unless it faults the request.
        let report = error.body().and_then(|body| {
            Some(ApiError::new(error.status(), body)).filter(|it| it.message() != body.trim())
        });
        let words = match (report.as_ref().map(ApiError::message), error.status()) {
            (Some(words), _) if !words.is_empty() => format!("{:.1000}", hide(words, self.host())),
            (_, Some(400 | 422)) => hide(&error.to_string(), self.host()),
            _ if error.attempts() == 0 => hide(&error.to_string(), self.host()),
            (_, Some(status)) if status >= 300 => format!("the upstream answered {status}"),
            _ => match error.kind() {
                _ if !error.may_be_billed() && error.status().is_none() => {
                    "the upstream could not be reached"
                }
                ErrorKind::Timeout => "the upstream took too long",
                ErrorKind::Connect | ErrorKind::Truncated => "the upstream's reply broke off",
                ErrorKind::Malformed | ErrorKind::Limit => "the upstream's reply could not be read",
                _ => "the upstream reported a failure",
            }
            .to_owned(),
        };
        let mut reply = ErrorReply::new(error.kind(), words);
        if let Some(code) = error.code().filter(|_| !error.is_guess()) {
            reply = reply.code(code);
        }
        if let Some(id) = error.request_id() {
            reply = reply.request_id(id);
        }
        reply
    }

    /// The response for one of this client's errors, with its [`error_reply`](Self::error_reply).
    /// If the request may be billed, it tells SDKs not to send it again.
    pub fn relay_failure(&self, error: &Error) -> Response {
        let mut response = respond(error, &self.error_reply(error));
        response.headers_mut().extend(error.headers().map(passed_on).unwrap_or_default());
        response
    }
}

fn respond(error: &Error, reply: &ErrorReply) -> Response {
    let mut response = json(reply.to_json());
    *response.status_mut() =
        StatusCode::from_u16(reply.status()).unwrap_or(StatusCode::BAD_GATEWAY);
    let is_lasting = reply.status() >= 500 && !error.is_transient();
    if error.may_be_billed() || is_lasting || error.should_retry() == Some(false) {
        // The official SDKs would send any 5xx again, and might pay twice.
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    response
}

/// The text with each run of ASCII that names the host or an IP address replaced.
fn hide(text: &str, host: &str) -> String {
    let (host, ends_word) = (host.to_ascii_lowercase(), |char: char| !char.is_ascii_graphic());
    let is_address = |word: &str| {
        let mut numbers = word.split(|char: char| char != '.' && !char.is_ascii_digit());
        word.to_ascii_lowercase().contains(&host)
            || numbers.any(|it| it.trim_matches('.').parse::<Ipv4Addr>().is_ok())
    };
    let hidden = text.split_inclusive(ends_word).flat_map(|piece| {
        let (word, rest) = piece.split_at(piece.trim_end_matches(ends_word).len());
        [if is_address(word) { "[upstream]" } else { word }, rest]
    });
    hidden.collect()
}
