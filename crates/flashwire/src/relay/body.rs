//! The response to a caller.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flashwire_decode::{Limits, MessageDecoder};
use flashwire_protocol::{Block, Event, Message};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue};
use http_body::{Frame, SizeHint};

use super::Response;
use super::exchange::Exchange;
use crate::Error;

/// The body of a [`Response`]. It reads from the upstream only when it is polled, and never fails.
pub struct Body(Inner);

enum Inner {
    Whole(Option<Bytes>),
    Relayed(Box<Exchange>),
}

pub(super) async fn respond(mut exchange: Exchange, wants_events: bool) -> Response {
    let headers = match exchange.open().await {
        Ok(stream) => passed_on(stream.headers()),
        Err(error) => return exchange.client.relay_failure(&error),
    };
    let mut response = if wants_events {
        events(Inner::Relayed(Box::new(exchange)))
    } else {
        match whole(&mut exchange).await {
            Ok(body) => json(body),
            Err(error) => return exchange.client.relay_failure(&error),
        }
    };
    response.headers_mut().extend(headers);
    response
}

/// A reply that has already come, as plain JSON.
async fn whole(exchange: &mut Exchange) -> Result<Bytes, Error> {
    let mut pieces = Vec::new();
    while let Some(piece) = exchange.next().await? {
        pieces.push(piece);
    }
    let body = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
    let is_plain = matches!(body.trim_ascii(), [b'{', .., b'}']);
    Ok(if is_plain { body } else { decode(body)?.to_json().into() })
}

fn as_events(json: Bytes) -> Result<Bytes, Error> {
    Ok(decode(json)?.to_events(usize::MAX).iter().map(Event::to_frame).collect::<String>().into())
}

fn decode(body: Bytes) -> Result<Message, Error> {
    // The client's own limits have been applied.
    let mut limits = Limits::default();
    (limits.event_bytes, limits.message_bytes) = (usize::MAX, usize::MAX);
    let mut decoder = MessageDecoder::with_limits(limits);
    decoder.push(body);
    let mut message = decoder.finish()?.message;
    // No SDK knows this block, and the stop reason says that the reply was cut.
    message.content.retain(|block| !matches!(block, Block::IncompleteToolUse(_)));
    Ok(message)
}

pub(super) fn json(body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Body(Inner::Whole(Some(body.into()))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn events(body: Inner) -> Response {
    let mut response = Response::new(Body(body));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream; charset=utf-8"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // An nginx in front would otherwise hold the events back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The upstream's headers that SDKs act on. Others may tell of its address or its account.
pub(super) fn passed_on(headers: &HeaderMap) -> HeaderMap {
    let is_wanted = |name: &str| {
        matches!(name, "request-id" | "x-request-id" | "retry-after" | "retry-after-ms")
            || name.starts_with("anthropic-ratelimit-")
            || name.starts_with("x-ratelimit-")
    };
    let wanted = headers.iter().filter(|(name, _)| is_wanted(name.as_str()));
    wanted.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = match &mut self.0 {
            Inner::Whole(body) => body.take(),
            Inner::Relayed(exchange) => {
                let next = match ready!(exchange.poll_next(cx)) {
                    Ok(Some(json)) if exchange.is_json() => as_events(json).map(Some),
                    next => next,
                };
                next.unwrap_or_else(|it| Some(exchange.client.error_reply(&it).to_frame().into()))
            }
        };
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, Inner::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Inner::Whole(body) => SizeHint::with_exact(body.as_ref().map_or(0, Bytes::len) as u64),
            Inner::Relayed(_) => SizeHint::default(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
