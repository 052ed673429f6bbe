//! Which kind of failure a server's report is.

use super::envelope::ErrorBody;
use super::wording;
use super::work::{self, Work};
use crate::ErrorKind::{self, *};

/// What the evidence comes to.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Classification {
    pub(super) kind: ErrorKind,
    /// The code that decided the kind comes first.
    pub(super) codes: Vec<String>,
    pub(super) is_guess: bool,
    pub(super) work: Work,
}

/// Classifies an error, which is the first of `layers`, with the errors that it wraps.
pub(super) fn classify(status: Option<u16>, layers: &[ErrorBody]) -> Classification {
    let status = status.filter(|status| *status >= 300).or_else(|| layers[0].status_in_code());
    let (stated, quoted) = layers.split_at(layers.partition_point(|layer| !layer.is_quoted));

    let mut codes: Vec<&str> = stated.iter().flat_map(ErrorBody::codes).collect();
    let by_type = by_types(status, stated);
    let without_guesses = codes.iter().copied().find_map(by_code).unwrap_or(by_type);

    // A message may quote the prompt, so nothing in it may get a refused request sent again.
    let is_refusal = status.is_none_or(|status| status < 500) && !may_pass(without_guesses);
    let was_turned_away = !matches!(without_guesses, Server | Overloaded | Timeout)
        || (status.is_some_and(|status| status < 500) && without_guesses != Timeout);
    let is_credible =
        |kind: &ErrorKind| !(is_refusal && may_pass(*kind) || was_turned_away && *kind == Timeout);
    let bracketed = layers.iter().rev().filter_map(|layer| bracketed_code(&layer.message));
    let guessed = quoted.iter().flat_map(ErrorBody::codes).chain(bracketed);
    codes.extend(guessed.filter(|code| by_code(code).as_ref().is_none_or(is_credible)));
    let by_type = Some(by_types(status, layers)).filter(is_credible).unwrap_or(by_type);

    let by_wording = layers.iter().rev().find_map(|layer| wording::kind(&layer.message, by_type));
    let decisive = codes.iter().enumerate().find_map(|(at, code)| Some((at, by_code(code)?)));
    let kind = match (decisive, by_wording) {
        // MiniMax has one code for every fault in the request.
        (Some((_, InvalidRequest)), Some(ContextOverflow)) => ContextOverflow,
        (Some((_, kind)), _) => kind,
        (None, by_wording) => by_wording.unwrap_or(by_type),
    };
    if let Some((at, _)) = decisive {
        codes[..=at].rotate_right(1);
    }
    let distinct = codes.iter().enumerate().filter(|(at, code)| !codes[..*at].contains(code));
    let codes = distinct.map(|(_, code)| (*code).to_owned()).collect();
    Classification {
        kind,
        codes,
        is_guess: kind != without_guesses,
        work: work::assess(status, layers, was_turned_away),
    }
}

/// The kind by `error.type` and the status. An inner error overrules the one around it.
fn by_types(mut status: Option<u16>, layers: &[ErrorBody]) -> ErrorKind {
    let mut kind = status.map_or(Server, by_status);
    for (depth, layer) in layers.iter().enumerate() {
        if let Some(inner) = layer.status_in_code().filter(|_| depth > 0) {
            (status, kind) = (Some(inner), by_status(inner));
        }
        kind = match (layer.error_type.as_deref().and_then(by_type), status.map(by_status)) {
            // These two types are catch-alls, so a status that says more wins.
            (Some(InvalidRequest), Some(it @ (Authentication | NotFound | RateLimit | Quota))) => {
                it
            }
            (Some(Server), Some(Timeout)) => Timeout,
            (by_type, _) => by_type.unwrap_or(kind),
        };
    }
    kind
}

/// Whether a failure of this kind invites another attempt.
fn may_pass(kind: ErrorKind) -> bool {
    kind.is_transient() || kind == Timeout
}

/// Splits the ` (request id: ...)` that each gateway appends off a message, and gives the last id.
pub(super) fn split_request_id(mut message: &str) -> (&str, Option<&str>) {
    let mut last = None;
    while let Some(rest) = message.trim_end().strip_suffix([')', ']', '）'])
        && let Some((before, inside)) = rest.rsplit_once(['(', '[', '（'])
        && let Some((label, id)) = inside.split_once(':')
        && ["request id", "request_id"].iter().any(|name| label.eq_ignore_ascii_case(name))
    {
        last = last.or(Some(id.trim()));
        message = before;
    }
    (message, last)
}

/// The MiniMax code that ends a message, as in `insufficient balance (1008)`.
fn bracketed_code(message: &str) -> Option<&str> {
    // JSON that could not be parsed is its own message, and the words end at a quote inside it.
    let in_broken_json = message.rfind(")\"").filter(|_| message.starts_with('{'));
    let (words, _) = split_request_id(in_broken_json.map_or(message, |end| &message[..=end]));
    let (_, code) = words.trim_end().strip_suffix([')', '）'])?.rsplit_once(['(', '（'])?;
    by_minimax_code(code).map(|_| code)
}

fn by_minimax_code(code: &str) -> Option<ErrorKind> {
    Some(match code {
        "1042" | "2013" => InvalidRequest,
        "1004" | "2049" => Authentication,
        "2061" => Permission,
        "1008" | "1028" | "1030" | "2056" => Quota,
        "1026" | "1027" => ContentFilter,
        "1002" | "1039" | "1041" | "2045" => RateLimit,
        "1000" | "1013" | "1024" | "1033" => Server,
        "1001" => Timeout,
        _ => return None,
    })
}

pub(super) fn by_code(code: &str) -> Option<ErrorKind> {
    let code = code.to_ascii_lowercase();
    Some(match &*code {
        "insufficient_quota"
        | "insufficient_user_quota"
        | "quota_not_enough"
        | "account_balance_insufficient"
        | "insufficient_token_quota"
        | "key_quota_exhausted"
        | "token_daily_quota_exceeded"
        | "key_daily_quota_exhausted"
        | "enforced_spend_limit_reached"
        | "contract_spend_limit_reached"
        | "linked_organization_spend_limit_reached"
        | "linked_organization_billing_unavailable"
        | "pre_consume_token_quota_failed"
        | "billing_hard_limit_reached"
        | "terminal_quota_exhausted"
        | "usage_limit_reached"
        | "budget_exceeded" => Quota,
        "content_policy_violation"
        | "content_filter"
        | "sensitive_content"
        | "moderation_blocked"
        | "input_moderation_failed" => ContentFilter,
        "unauthorized" | "invalid_api_key" | "key_disabled" | "key_expired" => Authentication,
        "key_model_not_allowed" | "user_disabled" => Permission,
        "model_not_found" => NotFound,
        "context_length_exceeded" => ContextOverflow,
        "idempotency_conflict" => InvalidRequest,
        "paid_outcome_unknown" => Timeout,
        "no_available_channel"
        | "model_unavailable"
        | "channel_selection_failed"
        | "service_unavailable" => Overloaded,
        _ if code.starts_with("channel:") => Overloaded,
        _ => return by_minimax_code(&code),
    })
}

fn by_type(error_type: &str) -> Option<ErrorKind> {
    Some(match error_type {
        "invalid_request_error" => InvalidRequest,
        "exceed_context_size_error" => ContextOverflow,
        "authentication_error" => Authentication,
        "permission_error" => Permission,
        "not_found_error" => NotFound,
        "request_too_large" | "request_too_large_error" => TooLarge,
        "billing_error"
        | "insufficient_quota_error"
        | "insufficient_quota"
        | "exceeded_current_quota_error"
        | "usage_limit_reached"
        | "budget_exceeded" => Quota,
        "rate_limit_error" => RateLimit,
        "overloaded_error" | "service_unavailable_error" => Overloaded,
        "api_error" | "internal_server_error" | "upstream_error" | "server_error" => Server,
        "timeout_error" => Timeout,
        _ => return None,
    })
}

fn by_status(status: u16) -> ErrorKind {
    match status {
        300..400 => Config,
        401 => Authentication,
        402 => Quota,
        403 => Permission,
        404 => NotFound,
        408 | 504 | 524 => Timeout,
        413 => TooLarge,
        429 => RateLimit,
        503 | 529 => Overloaded,
        400..500 => InvalidRequest,
        _ => Server,
    }
}
