//! serde_json at its fastest: one flat struct that borrows, and skips most fields.

use std::borrow::Cow;

use anyhow::Result;
use bytes::Bytes;
use serde::Deserialize;

use super::Framing;
use crate::Sink;
use crate::inputs::ReplySummary;

/// Gives the thinking and the text to `sink`.
pub fn events(framing: Framing, chunks: Vec<Bytes>, sink: &mut Sink) -> Result<()> {
    framing.frames(chunks, |_, data| event(data, |text| sink.take(text)))
}

/// Hands over one event's thinking or text.
#[inline]
pub fn event(data: &str, on_text: impl FnOnce(&str)) -> Result<()> {
    let delta = serde_json::from_str::<Event>(data)?.delta;
    if matches!(delta.kind, "text_delta" | "thinking_delta") {
        on_text(&delta.text);
    }
    Ok(())
}

pub fn message(framing: Framing, chunks: Vec<Bytes>) -> Result<ReplySummary> {
    let (mut outcome, mut input) = (ReplySummary::default(), String::new());
    framing.frames(chunks, |_, data| {
        let event: Event = serde_json::from_str(data)?;
        match (event.delta.kind, event.usage) {
            ("text_delta", _) => outcome.text.push_str(&event.delta.text),
            ("thinking_delta", _) => outcome.thinking.push_str(&event.delta.text),
            ("input_json_delta", _) => input.push_str(&event.delta.text),
            (_, Some(usage)) => outcome.output_tokens = usage.output_tokens,
            _ if event.kind == "content_block_stop" && !input.is_empty() => {
                outcome.inputs.push(serde_json::from_str(&input)?);
                input.clear();
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(outcome)
}

pub fn output_tokens(framing: Framing, chunks: Vec<Bytes>) -> Result<u64> {
    let mut tokens = 0;
    framing.frames(chunks, |_, data| {
        let event: Event = serde_json::from_str(data)?;
        tokens = event.usage.map_or(tokens, |usage| usage.output_tokens);
        Ok(())
    })?;
    Ok(tokens)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow, default)]
    delta: Delta<'a>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    // Inside an `Option`, a `Cow` would never borrow.
    #[serde(borrow, alias = "thinking", alias = "partial_json")]
    text: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Usage {
    output_tokens: u64,
}
