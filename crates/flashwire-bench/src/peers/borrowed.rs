//! serde at its fastest: one flat struct that borrows, and skips most fields.

use std::borrow::Cow;

use anyhow::Result;
use bytes::Bytes;
use serde::Deserialize;

use super::{Framing, JsonCrate};
use crate::Sink;
use crate::inputs::ReplySummary;

/// Gives the thinking and the text to `sink`.
pub fn events<J: JsonCrate>(framing: Framing, chunks: Vec<Bytes>, sink: &mut Sink) -> Result<()> {
    framing.frames(chunks, |_, data| event::<J>(data, |text| sink.take(text)))
}

/// Hands over one event's thinking or text.
#[inline]
pub fn event<J: JsonCrate>(data: &str, on_text: impl FnOnce(&str)) -> Result<()> {
    let delta = J::read::<Event>(data)?.delta;
    if matches!(delta.kind, "text_delta" | "thinking_delta") {
        on_text(&delta.text);
    }
    Ok(())
}

pub fn message<J: JsonCrate>(framing: Framing, chunks: Vec<Bytes>) -> Result<Message<J>> {
    let mut message = Message { summary: ReplySummary::default(), inputs: Vec::new() };
    let (summary, mut inputs) = (&mut message.summary, Vec::<String>::new());
    framing.frames(chunks, |_, data| {
        let event: Event = J::read(data)?;
        match (event.delta.kind, event.usage) {
            ("text_delta", _) => summary.text.push_str(&event.delta.text),
            ("thinking_delta", _) => summary.thinking.push_str(&event.delta.text),
            ("input_json_delta", _) => {
                if inputs.len() <= event.index {
                    inputs.resize(event.index + 1, String::new());
                }
                inputs[event.index].push_str(&event.delta.text);
            }
            (_, Some(usage)) => summary.output_tokens = usage.output_tokens,
            _ if event.kind == "content_block_stop" => {
                if let Some(input) = inputs.get(event.index).filter(|input| !input.is_empty()) {
                    message.inputs.push(J::tree(input)?);
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(message)
}

/// The text, the thinking, the inputs and the output tokens of a reply, and nothing more.
pub struct Message<J: JsonCrate> {
    summary: ReplySummary,
    inputs: Vec<J::Tree>,
}

impl<J: JsonCrate> Message<J> {
    pub fn outcome(self) -> ReplySummary {
        ReplySummary { inputs: self.inputs.iter().map(J::to_value).collect(), ..self.summary }
    }
}

pub fn output_tokens<J: JsonCrate>(framing: Framing, chunks: Vec<Bytes>) -> Result<u64> {
    let mut tokens = 0;
    framing.frames(chunks, |_, data| {
        let event: Event = J::read(data)?;
        tokens = event.usage.map_or(tokens, |usage| usage.output_tokens);
        Ok(())
    })?;
    Ok(tokens)
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(default)]
    index: usize,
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
