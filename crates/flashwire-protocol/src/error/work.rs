//! What a report says of whether the model worked on the request.
//!
//! A gateway that has lost its upstream reports that in the same envelope as a refusal, but it
//! cannot know what the model did. The names here are those of one-api, new-api, Envoy and EvoLink.

use super::classify::by_code;
use super::envelope::ErrorBody;
use super::wording::normalize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    /// Nothing in the report speaks against a refusal.
    None,
    Possible,
    Done,
}

/// The most that any layer shows. `is_refusal` is whether the status, a stated code or a stated
/// type gives a reason to turn the request away, against which a guess does not count.
pub(super) fn assess(status: Option<u16>, layers: &[ErrorBody], is_refusal: bool) -> Work {
    let stated = layers.iter().take_while(|layer| !layer.is_quoted).count();
    let of_layer = |(depth, layer): (usize, &ErrorBody)| {
        let status = layer.status_in_code().or(status);
        // An outer layer only passes on what the one inside it says.
        let is_unexplained = depth + 1 >= stated
            && !is_refusal
            && status.is_none_or(|status| status >= 500 && !matches!(status, 503 | 529));
        let is_page = depth > 0 && !layer.is_from_api;
        let is_vague = has_name(layer, &["upstream_error", "bad_response_status_code"])
            && !layer.codes().any(|code| by_code(code).is_some());

        // MiniMax's 1027 refuses the output, which the model has by then produced.
        if has_name(layer, &["1027"]) && !layer.is_quoted {
            Work::Done
        } else if normalize(&layer.message).contains(" sensitive 1027 ")
            || (has_name(layer, LOST) && !(layer.is_quoted && is_refusal))
            || (is_unexplained && (is_page || is_vague))
            || (!is_refusal && is_worded_as_lost(&layer.message))
        {
            Work::Possible
        } else {
            Work::None
        }
    };
    layers.iter().enumerate().map(of_layer).max().unwrap_or(Work::None)
}

/// On its Messages route, new-api gives its code as the type.
fn has_name(layer: &ErrorBody, names: &[&str]) -> bool {
    let mut given = layer.codes().chain(layer.error_type.as_deref());
    given.any(|name| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

fn is_worded_as_lost(message: &str) -> bool {
    let words = normalize(message);
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    has_any(LOST_WORDS) && !has_any(NEVER_CONNECTED)
}

/// Codes and types for a wait that was given up, and for a reply that a gateway could not read.
#[rustfmt::skip]
const LOST: &[&str] = &[
    "408", "504", "524", "1001", "1027", "paid_outcome_unknown", "timeout_error",
    "do_request_failed", "read_response_body_failed", "unmarshal_response_body_failed",
    "close_response_body_failed", "bad_response", "bad_response_body", "empty_response",
];

#[rustfmt::skip]
const LOST_WORDS: &[&str] = &[
    " 1001 ", " 1027 ", "reset reason", "do request failed", "connection reset", "econnreset",
    "connection closed", "connection lost", "connection was closed", "disconnected", "broken pipe",
    "socket hang up", " eof ", "prematurely", "deadline exceeded", "timed out", "timeout",
    "time out", "超时",
];

/// The gateway says that the request went no further. Envoy's second sentence differs if it had
/// tried before.
#[rustfmt::skip]
const NEVER_CONNECTED: &[&str] = &[
    "headers reset reason overflow", "headers reset reason connection failure",
    "headers reset reason local connection failure", "headers reset reason connection timeout",
    "headers reset reason remote connection failure", " dial tcp ", "handshake timeout",
];
