//! The response to a caller.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flashwire_decode::{Limits, MessageDecoder};
use flashwire_protocol::{Event, Message};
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
    let (headers, is_json) = match exchange.open().await {
        Ok(stream) => (passed_on(stream.headers()), stream.is_json()),
        Err(error) => return exchange.client.relay_failure(&error),
    };
    let mut response = if wants_events && !is_json {
        events(Inner::Relayed(Box::new(exchange)))
    } else {
        match whole(&mut exchange, is_json, wants_events).await {
            Ok(body) if wants_events => events(Inner::Whole(Some(body))),
            Ok(body) => json(body),
            Err(error) => return exchange.client.relay_failure(&error),
        }
    };
    response.headers_mut().extend(headers);
    response
}

/// A reply that has already come, in the form that the caller asked for.
async fn whole(exchange: &mut Exchange, is_json: bool, wants_events: bool) -> Result<Bytes, Error> {
    let mut pieces = Vec::new();
    while let Some(piece) = exchange.next().await? {
        pieces.push(piece);
    }
    let body = if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() };
    if is_json != wants_events {
        return Ok(body);
    }
    let message = decode(body)?;
    Ok(if wants_events {
        message.to_events(usize::MAX).iter().map(Event::to_frame).collect::<String>().into()
    } else {
        message.to_json().into()
    })
}

fn decode(body: Bytes) -> Result<Message, Error> {
    // The client's own limits have been applied.
    let mut limits = Limits::default();
    (limits.event_bytes, limits.message_bytes) = (usize::MAX, usize::MAX);
    let mut decoder = MessageDecoder::with_limits(limits);
    decoder.push(body);
    Ok(decoder.finish()?.message)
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
            Inner::Relayed(exchange) => ready!(exchange.poll_next(cx)).unwrap_or_else(|error| {
                Some(exchange.client.error_reply(&error).to_frame().into())
            }),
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
