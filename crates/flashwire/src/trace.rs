//! The span of one call, named by OpenTelemetry's conventions for generative AI.
//!
//! It holds no text of a prompt, a reply or an error, since a server's error can quote the prompt.

use std::time::{Duration, Instant};

use flashwire_protocol::{Number, Request, StopReason, Usage};
use tracing::field::Empty;
use tracing::{Span, debug, info_span};

use crate::client::Shared;
use crate::{Error, Reply};

/// `None` when nobody is listening, so that an untraced call pays for nothing.
#[derive(Clone, Default)]
pub(crate) struct Trace(Option<(Span, Instant)>);

impl Trace {
    pub(crate) fn start(client: &Shared, request: &Request) -> Self {
        let span = info_span!(
            "chat",
            otel.name = %format_args!("chat {}", request.model),
            otel.kind = "client",
            otel.status_code = Empty,
            server.address = client.base.host(),
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = client.provider.name(),
            gen_ai.request.model = request.model,
            gen_ai.request.max_tokens = request.max_tokens,
            gen_ai.request.temperature = request.temperature.map(Number::get),
            gen_ai.request.top_p = request.top_p.map(Number::get),
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.response.time_to_first_chunk = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            http.request.resend_count = Empty,
            "error.type" = Empty,
        );
        Self((!span.is_disabled()).then(|| (span, Instant::now())))
    }

    pub(crate) fn retrying(&self, error: &Error, wait: Duration) {
        let span = self.0.as_ref().and_then(|(span, _)| span.id());
        debug!(parent: span, kind = error.kind().as_str(), status = error.status(), ?wait, "retrying");
    }

    pub(crate) fn content_began(&self) {
        let Some((span, start)) = &self.0 else { return };
        span.record("gen_ai.response.time_to_first_chunk", start.elapsed().as_secs_f64());
    }

    pub(crate) fn succeeded(&self, reply: &Reply) {
        let Some((span, _)) = &self.0 else { return };
        span.record("gen_ai.response.id", &reply.id);
        span.record("gen_ai.response.model", &reply.model);
        span.record(
            "gen_ai.response.finish_reasons",
            reply.stop_reason.as_ref().map(StopReason::as_str),
        );
        record_cost(span, reply.attempts(), Some(&reply.usage));
    }

    pub(crate) fn failed(&self, error: &Error) {
        let Some((span, _)) = &self.0 else { return };
        span.record("otel.status_code", "ERROR");
        span.record("error.type", error.kind().as_str());
        record_cost(span, error.attempts(), error.partial().map(|partial| &partial.usage));
    }
}

fn record_cost(span: &Span, attempts: u32, usage: Option<&Usage>) {
    span.record("http.request.resend_count", attempts.saturating_sub(1));
    let Some(usage) = usage else { return };
    // The conventions count cached tokens as input; the protocol does not.
    span.record("gen_ai.usage.input_tokens", usage.prompt_tokens());
    span.record("gen_ai.usage.output_tokens", usage.output_tokens);
    span.record("gen_ai.usage.cache_read.input_tokens", usage.cache_read_input_tokens);
    span.record("gen_ai.usage.cache_creation.input_tokens", usage.cache_creation_input_tokens);
    span.record("gen_ai.usage.reasoning.output_tokens", usage.thinking_tokens());
}
