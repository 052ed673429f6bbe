//! A whole reply as the events that would have built it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{
    Block, BlockDelta, BlockStart, BlockStop, CitationsDelta, Delta, Event, Extra, Json, JsonRef,
    Message, MessageChanges, MessageDelta, MessageStart, Piece, Text, Thinking, ToolUse, Usage,
};

impl Message {
    /// The events that stream this message, from `message_start` to `message_stop`.
    ///
    /// Text, thinking and tool input come in deltas of `delta_len` bytes, rounded up to a whole
    /// character; `usize::MAX` gives one delta each. An incomplete call gives back its raw input,
    /// and its stop says `"incomplete":true` if that input could pass for whole.
    /// The usage comes in the `message_delta`.
    pub fn to_events(&self, delta_len: usize) -> Vec<Event<'_>> {
        let blocks = (0..).zip(&self.content);
        let blocks = blocks.flat_map(|(index, block)| block_events(index, block, delta_len));
        let ending = [closing_event(self), Event::MessageStop(Extra::new())];
        [opening_event(self)].into_iter().chain(blocks).chain(ending).collect()
    }
}

/// The `message_start` of a whole message.
pub fn opening_event(message: &Message) -> Event<'static> {
    let message = Message {
        id: message.id.clone(),
        kind: message.kind.clone(),
        role: message.role.clone(),
        model: message.model.clone(),
        content: Vec::new(),
        stop_reason: None,
        stop_sequence: None,
        usage: Usage::default(),
        base_resp: message.base_resp.clone(),
        extra: message.extra.clone(),
        presence: message.presence,
    };
    Event::MessageStart(Arc::new(MessageStart { message, ..Default::default() }))
}

/// The start, the deltas and the stop of a whole block.
pub fn block_events(
    index: u64,
    block: &Block,
    delta_len: usize,
) -> impl Iterator<Item = Event<'_>> {
    let (content_block, deltas) = split(block, delta_len);
    let start = BlockStart { index, content_block, ..Default::default() };
    let mut stop = BlockStop { index, ..Default::default() };
    // Input that is empty or closed does not show by itself that the call is incomplete.
    if let Block::IncompleteToolUse(call) = block
        && matches!(call.partial_json.trim_end().chars().last(), None | Some('}' | '"'))
    {
        stop.extra.put("incomplete", JsonRef("true"));
    }
    let deltas = deltas.into_iter().map(move |it| Event::BlockDelta(BlockDelta::new(index, it)));
    [Event::BlockStart(Arc::new(start))].into_iter().chain(deltas).chain([Event::BlockStop(stop)])
}

/// The `message_delta` of a whole message.
pub fn closing_event(message: &Message) -> Event<'static> {
    let delta = MessageChanges {
        stop_reason: message.stop_reason.clone(),
        stop_sequence: message.stop_sequence.clone(),
        ..Default::default()
    };
    let usage = Some(message.usage.clone());
    Event::MessageDelta(Arc::new(MessageDelta { delta, usage, ..Default::default() }))
}

/// A block as it is at its start, and the deltas that complete it.
fn split(block: &Block, delta_len: usize) -> (Block, Vec<Delta<'_>>) {
    let input_deltas = |input| pieces(input, delta_len).map(Delta::InputJson).collect();
    let without_input = |call: &ToolUse| ToolUse { input: Json::default(), ..call.clone() };
    match block {
        Block::Text(block) => {
            let citations = block.citations.iter().flatten().map(|citation| {
                let delta = CitationsDelta { citation: citation.clone(), ..Default::default() };
                Delta::Citations(Arc::new(delta))
            });
            let opening = Text {
                text: String::new(),
                citations: block.citations.as_ref().map(|_| Vec::new()),
                cache_control: block.cache_control.clone(),
                extra: block.extra.clone(),
                presence: block.presence,
            };
            let text = pieces(&block.text, delta_len).map(Delta::Text);
            (Block::Text(opening), citations.chain(text).collect())
        }
        Block::Thinking(block) => {
            let opening = Thinking { extra: block.extra.clone(), ..Default::default() };
            let signature = block.signature.as_deref().map(Piece::new).map(Delta::Signature);
            let thinking = pieces(&block.thinking, delta_len).map(Delta::Thinking);
            (Block::Thinking(opening), thinking.chain(signature).collect())
        }
        Block::ToolUse(call) => {
            (Block::ToolUse(without_input(call)), input_deltas(beyond_start(&call.input)))
        }
        Block::ServerToolUse(call) => {
            (Block::ServerToolUse(without_input(call)), input_deltas(beyond_start(&call.input)))
        }
        Block::IncompleteToolUse(call) => {
            let opening = Block::tool_use(&call.tool_use_id, &call.name, Json::default());
            (opening, input_deltas(&call.partial_json))
        }
        whole => (whole.clone(), Vec::new()),
    }
}

/// An empty input is whole in its block's start. As a delta, it would hide that the budget cut the call.
fn beyond_start(input: &Json) -> &str {
    if input.as_str() == "{}" { "" } else { input.as_str() }
}

fn pieces(mut text: &str, len: usize) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let end =
            (len.clamp(1, text.len().max(1))..=text.len()).find(|&at| text.is_char_boundary(at))?;
        let (piece, rest) = text.split_at(end);
        text = rest;
        Some(Piece::new(Cow::Borrowed(piece)))
    })
}
