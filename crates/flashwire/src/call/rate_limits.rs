use std::time::SystemTime;

use http::HeaderMap;

use crate::error::{duration, text};

/// The allowances that a response's headers report.
///
/// Anthropic's `anthropic-ratelimit-*` and the common `x-ratelimit-*` are read. EvoLink and MiniMax
/// document neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimits {
    /// Requests.
    pub requests: RateLimit,
    /// Input and output tokens together.
    pub tokens: RateLimit,
    /// Input tokens.
    pub input_tokens: RateLimit,
    /// Output tokens.
    pub output_tokens: RateLimit,
}

impl RateLimits {
    /// Reads the headers of a response that arrived at `now`.
    pub fn from_headers(headers: &HeaderMap, now: SystemTime) -> Self {
        if !headers.keys().any(|name| name.as_str().contains("ratelimit")) {
            return Self::default();
        }
        let [requests, tokens, input_tokens, output_tokens] =
            ["requests", "tokens", "input-tokens", "output-tokens"]
                .map(|of| RateLimit::read(headers, of, now));
        Self { requests, tokens, input_tokens, output_tokens }
    }
}

/// One allowance. What the server did not report is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimit {
    /// Its size, usually for a minute.
    pub limit: Option<u64>,
    /// What is left of it.
    pub remaining: Option<u64>,
    /// When it will be full again.
    pub reset: Option<SystemTime>,
}

impl RateLimit {
    fn read(headers: &HeaderMap, of: &str, now: SystemTime) -> Self {
        let field = |name: &str| {
            text(headers, &format!("anthropic-ratelimit-{of}-{name}"))
                .or_else(|| text(headers, &format!("x-ratelimit-{name}-{of}")))
        };
        let reset = field("reset").and_then(|value| {
            let wait = duration(value, 1.0).or_else(|| humantime::parse_duration(value).ok());
            wait.map_or_else(|| humantime::parse_rfc3339(value).ok(), |wait| now.checked_add(wait))
        });
        let count = |name| field(name)?.parse().ok();
        Self { limit: count("limit"), remaining: count("remaining"), reset }
    }
}
