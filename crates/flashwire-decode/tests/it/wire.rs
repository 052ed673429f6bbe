//! Builders for streams, and the one check that every body goes through.

use flashwire_decode::{Anomaly, Limits};
use flashwire_protocol::ErrorKind;
use serde_json::{Value, json};

use crate::properties::messages::{
    accumulates_consistently, decode, fast_path_matches_general, outcome,
};

pub(crate) fn frame(event: Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or("untyped"))
}

pub(crate) fn start() -> String {
    start_with(json!({}))
}

pub(crate) fn start_with(mut message: Value) -> String {
    message.as_object_mut().unwrap().entry("id").or_insert("m1".into());
    frame(json!({"type": "message_start", "message": message}))
}

pub(crate) fn begin(index: u64, block: Value) -> String {
    frame(json!({"type": "content_block_start", "index": index, "content_block": block}))
}

pub(crate) fn delta(index: u64, delta: Value) -> String {
    frame(json!({"type": "content_block_delta", "index": index, "delta": delta}))
}

pub(crate) fn end(index: u64) -> String {
    frame(json!({"type": "content_block_stop", "index": index}))
}

pub(crate) fn say(index: u64, text: &str) -> String {
    delta(index, json!({"type": "text_delta", "text": text}))
}

/// A text delta whose string is written as given.
pub(crate) fn say_raw(index: u64, escaped: &str) -> String {
    say(index, "@").replace('@', escaped)
}

pub(crate) fn think(index: u64, thinking: &str) -> String {
    delta(index, json!({"type": "thinking_delta", "thinking": thinking}))
}

pub(crate) fn args(index: u64, json: &str) -> String {
    delta(index, json!({"type": "input_json_delta", "partial_json": json}))
}

pub(crate) fn reason(reason: &str) -> String {
    frame(json!({"type": "message_delta", "delta": {"stop_reason": reason}}))
}

pub(crate) fn stop() -> String {
    frame(json!({"type": "message_stop"}))
}

pub(crate) fn overloaded() -> String {
    frame(json!({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}))
}

/// A whole reply around `middle`.
pub(crate) fn reply(middle: &[String]) -> String {
    [start(), middle.concat(), reason("end_turn"), stop()].concat()
}

pub(crate) fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub(crate) fn call(id: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": "write", "input": input})
}

pub(crate) fn incomplete(id: &str, raw: &str) -> Value {
    json!({"type": "incomplete_tool_use", "tool_use_id": id, "name": "write", "partial_json": raw})
}

#[derive(Debug)]
pub(crate) struct Checked {
    /// The message, whole or partial, or null.
    pub(crate) message: Value,
    pub(crate) failure: Option<ErrorKind>,
    pub(crate) anomalies: Vec<Anomaly>,
}

/// Decodes a body, after checking that every chunking and every way of decoding agree on it.
#[track_caller]
pub(crate) fn check(body: impl AsRef<[u8]>) -> Checked {
    let body = body.as_ref();
    fast_path_matches_general(body);
    accumulates_consistently(body);
    let result = decode(&[body], Limits::default());
    let anomalies = result.as_ref().map_or(Vec::new(), |decoded| decoded.anomalies.clone());
    let (message, failure) = outcome(result);
    Checked { message: serde_json::to_value(message).unwrap(), failure, anomalies }
}
