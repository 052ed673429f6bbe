//! Which kind of failure a server's report is.

use crate::ErrorKind::{self, *};

/// What a report says, strongest evidence first.
pub(crate) struct Evidence<'a> {
    pub(crate) codes: &'a [String],
    pub(crate) message: &'a str,
    pub(crate) error_type: Option<&'a str>,
    pub(crate) status: Option<u16>,
}

impl<'a> Evidence<'a> {
    /// The kind, with the code that decided it or else the first that was given.
    pub(crate) fn classify(&self) -> (ErrorKind, Option<&'a str>) {
        let codes = || self.codes.iter().map(String::as_str);
        let known = codes().find_map(|code| Some((by_code(&code.to_ascii_lowercase())?, code)));
        // Under a 200, some gateways put the status that they mean in the code.
        let status = self.status.filter(|status| *status >= 300).or_else(|| {
            codes().filter_map(|code| code.parse().ok()).find(|status| (400..600).contains(status))
        });
        let formal = match (self.error_type.and_then(by_type), status.map(by_status)) {
            // These two types are catch-alls. Gateways give the first for a wrong key or path, and
            // to retry the second after a gateway's timeout could pay twice.
            (Some(InvalidRequest), Some(exact @ (Authentication | NotFound))) => exact,
            (Some(Server), Some(Timeout)) => Timeout,
            (by_type, by_status) => by_type.or(by_status).unwrap_or(Server),
        };
        let kind = match (known, by_wording(&self.message.to_lowercase())) {
            (Some((InvalidRequest, _)), Some(ContextOverflow)) => ContextOverflow,
            (Some((kind, _)), _) => kind,
            // A rate limit can be one on long contexts.
            (None, Some(ContextOverflow)) if formal == RateLimit => RateLimit,
            (None, by_wording) => by_wording.unwrap_or(formal),
        };
        (kind, known.map(|(_, code)| code).or_else(|| codes().next()))
    }
}

/// Splits the ` (request id: ...)` that each gateway appends off a message, and gives the last id.
pub(crate) fn split_request_id(mut message: &str) -> (&str, Option<&str>) {
    let mut last = None;
    while let Some((before, inside)) = split_brackets(message)
        && let Some((label, id)) = inside.split_once(':')
        && ["request id", "request_id"].iter().any(|name| label.eq_ignore_ascii_case(name))
    {
        last = last.or(Some(id.trim()));
        message = before;
    }
    (message, last)
}

/// The MiniMax code that ends a message, as in `insufficient balance (1008)`.
pub(crate) fn bracketed_code(message: &str) -> Option<&str> {
    let (_, code) = split_brackets(message)?;
    by_minimax_code(code).map(|_| code)
}

fn split_brackets(message: &str) -> Option<(&str, &str)> {
    message.trim_end().strip_suffix([')', ']', '）'])?.rsplit_once(['(', '[', '（'])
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

fn by_code(code: &str) -> Option<ErrorKind> {
    Some(match code {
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
        | "linked_organization_billing_unavailable" => Quota,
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
        _ => return by_minimax_code(code),
    })
}

/// Whole phrases, since single words mislead: "load balancer", "context deadline exceeded".
fn by_wording(message: &str) -> Option<ErrorKind> {
    const NO_CREDIT: &[&str] = &[
        "insufficient balance",
        "insufficient account balance",
        "insufficient credit",
        "insufficient funds",
        "insufficient quota",
        "balance is insufficient",
        "balance is too low",
        "balance too low",
        "not enough balance",
        "not enough credit",
        "out of credit",
        "exceeded your current quota",
        "余额不足",
        "额度不足",
    ];
    const TOO_LONG: &[&str] = &[
        "prompt is too long",
        "prompt too long",
        "input is too long",
        "input too long",
        "context is too long",
        "context too long",
        "maximum prompt length",
        "exceeded model token limit",
    ];
    const CONTEXT: &[&str] = &[
        "context window",
        "context length",
        "context size",
        "context limit",
        "maximum context",
        "上下文",
    ];
    const PASSED: &[&str] =
        &["exceed", "too ", "maximum", "limit", "larger", "longer", "overflow", "超"];

    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let too_long = says(TOO_LONG) || (says(CONTEXT) && says(PASSED));
    says(NO_CREDIT).then_some(Quota).or(too_long.then_some(ContextOverflow))
}

fn by_type(error_type: &str) -> Option<ErrorKind> {
    Some(match error_type {
        "invalid_request_error" => InvalidRequest,
        "exceed_context_size_error" => ContextOverflow,
        "authentication_error" => Authentication,
        "permission_error" => Permission,
        "not_found_error" => NotFound,
        "request_too_large" | "request_too_large_error" => TooLarge,
        "billing_error" | "insufficient_quota_error" | "insufficient_quota" => Quota,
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
