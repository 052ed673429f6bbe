//! The span of one call, named by OpenTelemetry's conventions for generative AI.
//!
//! It holds no text of a prompt, a reply or an error, since a server's error can quote the prompt.

use std::time::{Duration, Instant};

use flashwire_protocol::{Message, Number, Request, StopReason, Usage};
use tracing::field::Empty;
use tracing::{Span, debug, info_span};

use super::address::BaseUrl;
use crate::error::Error;

/// `None` when nobody is listening, so that an untraced call pays for nothing.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<(Span, Instant)>);

impl Trace {
    pub(crate) fn start(provider: &str, model: &str, streamed: bool) -> Self {
        let span = info_span!(
            "chat",
            otel.name = %format_args!("chat {model}"),
            otel.kind = "client",
            otel.status_code = Empty,
            server.address = Empty,
            server.port = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider,
            gen_ai.request.model = model,
            gen_ai.request.stream = streamed,
            gen_ai.request.max_tokens = Empty,
            gen_ai.request.temperature = Empty,
            gen_ai.request.top_p = Empty,
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.response.time_to_first_chunk = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            flashwire.usage.is_final = Empty,
            http.request.resend_count = Empty,
            "error.type" = Empty,
        );
        Self((!span.is_disabled()).then(|| (span, Instant::now())))
    }

    pub(crate) fn asking(&self, request: &Request) {
        let Some((span, _)) = &self.0 else { return };
        span.record("gen_ai.request.max_tokens", request.max_tokens.map(signed));
        span.record("gen_ai.request.temperature", request.temperature.map(Number::get));
        span.record("gen_ai.request.top_p", request.top_p.map(Number::get));
    }

    pub(super) fn attempting(&self, host: &BaseUrl) {
        let Some((span, _)) = &self.0 else { return };
        span.record("server.address", host.host());
        span.record("server.port", i64::from(host.port()));
    }

    pub(super) fn retrying(&self, error: &Error, wait: Duration) {
        let span = self.0.as_ref().and_then(|(span, _)| span.id());
        let (kind, status) = (error.kind().as_str(), error.status().map(i64::from));
        debug!(parent: span, kind, status, ?wait, "retrying");
    }

    pub(crate) fn content_began(&self) {
        let Some((span, start)) = &self.0 else { return };
        span.record("gen_ai.response.time_to_first_chunk", start.elapsed().as_secs_f64());
    }

    pub(crate) fn succeeded(&self, message: &Message, attempts: u32) {
        let Some((span, _)) = &self.0 else { return };
        span.record("gen_ai.response.id", &message.id);
        span.record("gen_ai.response.model", &message.model);
        span.record(
            "gen_ai.response.finish_reasons",
            message.stop_reason.as_ref().map(StopReason::as_str),
        );
        record_cost(span, attempts, Some(&message.usage));
    }

    pub(crate) fn failed(&self, error: &Error) {
        let Some((span, _)) = &self.0 else { return };
        span.record("otel.status_code", "ERROR");
        span.record("error.type", error.kind().as_str());
        record_cost(span, error.attempts(), error.partial().map(|partial| &partial.usage));
    }
}

fn record_cost(span: &Span, attempts: u32, usage: Option<&Usage>) {
    span.record("http.request.resend_count", i64::from(attempts.saturating_sub(1)));
    let Some(usage) = usage.map(Usage::totals) else { return };
    span.record("flashwire.usage.is_final", usage.is_final());
    let counts = [
        // The conventions count cached tokens as input; the protocol does not.
        ("gen_ai.usage.input_tokens", Some(usage.prompt_tokens())),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_input_tokens),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_creation_input_tokens),
        ("gen_ai.usage.reasoning.output_tokens", usage.thinking_tokens()),
    ];
    for (field, count) in counts {
        span.record(field, count.map(signed));
    }
}

/// OpenTelemetry has no unsigned integers, so its bridge exports a `u64` as a string.
fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
