//! A reply as an HTTP response.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flashwire_protocol::{Event, EventWriter, Extra, MINIMAX_M3_1_FLASH, Message, Request};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response};

use crate::activity::InProgress;
use crate::playback::{Body, Playback};
use crate::reply::Content;
use crate::{Envelope, Failure, Reply, answer};

/// Renders `reply` as the answer to `request`. `id` names both the message and the request.
pub(crate) fn render(
    reply: &Reply,
    request: Option<&Request>,
    id: &str,
    in_progress: InProgress,
) -> Response<Body> {
    let mut payload = Payload::new(reply, request, id);
    let head = Response::builder().status(reply.status.unwrap_or(payload.status));
    let head = reply.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    let mut head = head.body(()).unwrap_or_else(|error| {
        let message = format!("the scripted reply cannot be sent: {error}");
        payload = Payload::failure(&Failure::new(500, message), id);
        let mut head = Response::new(());
        *head.status_mut() = http::StatusCode::INTERNAL_SERVER_ERROR;
        head
    });

    let headers = head.headers_mut();
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(payload.content_type));
    if let Ok(id) = id.parse() {
        headers.entry("x-request-id").or_insert(id);
    }
    if payload.content_type != EVENT_STREAM {
        let length: usize = payload.chunks.iter().map(Bytes::len).sum();
        headers.entry(CONTENT_LENGTH).or_insert(length.into());
    }

    let mut playback = Playback::new(payload.chunks, reply.drip, in_progress);
    if let Some((after, interruption)) = reply.interruption {
        playback.interrupt(after, interruption);
    }
    head.map(|()| playback.into_body())
}

/// The reply to a request that a limit, or chance, has turned away.
pub(crate) fn refusal(status: u16, retry_after: Option<Duration>) -> Reply {
    let message = if status == 429 { "rate limit exceeded" } else { "overloaded" };
    let failure = Failure::new(status, message).envelope(Envelope::EvoLink);
    match retry_after {
        Some(wait) => Reply::from(failure).header("retry-after", wait.as_secs_f64().ceil()),
        None => failure.into(),
    }
}

struct Payload {
    status: u16,
    content_type: &'static str,
    chunks: Vec<Bytes>,
}

impl Payload {
    fn new(reply: &Reply, request: Option<&Request>, id: &str) -> Self {
        let blank = Request::new(MINIMAX_M3_1_FLASH);
        let request = request.unwrap_or(&blank);
        let mut payload = match &reply.content {
            Content::MadeUp => Self::message(answer::make_up(request, id), reply, request),
            Content::Blocks(blocks) => {
                Self::message(answer::complete(blocks.clone(), request, id), reply, request)
            }
            Content::Message(message) => Self::message(Message::clone(message), reply, request),
            Content::Frames(frames) => Self::ok(EVENT_STREAM, frames.to_vec()),
            Content::Json(body) => Self::ok(JSON, vec![body.clone()]),
            Content::Failure(failure) => Self::failure(failure, id),
        };
        if let Some((events, failure)) = &reply.late_failure {
            if payload.content_type != EVENT_STREAM {
                return Self::failure(failure, id);
            }
            let data = failure.body(id).trim_end().replace('\n', "\ndata: ");
            payload.chunks.truncate(*events);
            payload.chunks.push(format!("event: error\ndata: {data}\n\n").into());
        }
        payload
    }

    fn message(mut message: Message, reply: &Reply, request: &Request) -> Self {
        message.stop_reason = reply.stop_reason.clone().or(message.stop_reason);
        if !reply.stream.or(request.stream).unwrap_or(false) {
            return Self::ok(JSON, vec![message.to_json().into()]);
        }
        let mut events = message.to_events(reply.delta_len.unwrap_or(16));
        // MiniMax opens with zeros for the two main counters, and then pings.
        if let Some(Event::MessageStart(start)) = events.first_mut() {
            let usage = &mut Arc::make_mut(start).message.usage;
            usage.input_tokens = message.usage.input_tokens.and(Some(0));
            usage.output_tokens = message.usage.output_tokens.and(Some(0));
        }
        events.insert(1, Event::Ping(Extra::new()));
        let mut writer = EventWriter::default();
        let frames = events.iter().map(|event| {
            writer.forward(event).expect("a message's own events are in order");
            writer.take()
        });
        Self::ok(EVENT_STREAM, frames.collect())
    }

    fn failure(failure: &Failure, id: &str) -> Self {
        let content_type = if failure.envelope == Envelope::Html { HTML } else { JSON };
        Self { status: failure.status, content_type, chunks: vec![failure.body(id).into()] }
    }

    fn ok(content_type: &'static str, chunks: Vec<Bytes>) -> Self {
        Self { status: 200, content_type, chunks }
    }
}

const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";
const JSON: &str = "application/json";
const HTML: &str = "text/html; charset=utf-8";
