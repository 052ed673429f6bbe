//! How much of the window a conversation takes, without a tokenizer.

use flashwire_protocol::{Block, Content, Json, Request, Source, Turn};

use crate::agent::Conversation;

/// The server's last count, and an estimate for what has been added since.
pub(super) fn tokens(conversation: &Conversation) -> u64 {
    let turns = conversation.turns();
    match conversation.measured {
        Some(measured) => {
            let added = weight(turns.get(measured.turns..).unwrap_or_default());
            measured.tokens.saturating_add(added / BYTES_PER_TOKEN)
        }
        None => whole_weight(conversation) / BYTES_PER_TOKEN,
    }
}

/// The bytes of text, with each picture or file as the text that would take as many tokens.
pub(super) fn weight(turns: &[Turn]) -> u64 {
    turns.iter().map(|turn| OVERHEAD + content_weight(&turn.content)).sum()
}

pub(super) fn whole_weight(conversation: &Conversation) -> u64 {
    settings_weight(conversation.request()) + weight(conversation.turns())
}

/// What is to `size` as `part` is to `whole`.
pub(super) fn scaled(size: u64, part: u64, whole: u64) -> u64 {
    (size as f64 * part as f64 / whole.max(1) as f64) as u64
}

/// The size on the wire. No base64 is made to find that.
pub(super) fn bytes(content: &Content) -> u64 {
    let probe = Request::default().user(content.clone());
    probe.encode(&probe.extra).length()
}

fn settings_weight(request: &Request) -> u64 {
    let tools = request.tools.iter().flatten().map(|tool| {
        let schema = tool.input_schema.as_ref().map_or("", Json::as_str);
        (tool.name.len() + tool.description.as_ref().map_or(0, String::len) + schema.len()) as u64
    });
    tools.sum::<u64>() + request.system.as_ref().map_or(0, content_weight)
}

pub(super) fn content_weight(content: &Content) -> u64 {
    match content {
        Content::Text(text) => text.len() as u64,
        Content::Blocks(blocks) => blocks.iter().map(block_weight).sum(),
    }
}

fn block_weight(block: &Block) -> u64 {
    match block {
        Block::Text(text) => text.text.len() as u64,
        Block::Thinking(thinking) => thinking.thinking.len() as u64,
        Block::ToolUse(call) => OVERHEAD + (call.name.len() + call.input.as_str().len()) as u64,
        Block::ToolResult(result) => OVERHEAD + result.content.as_ref().map_or(0, content_weight),
        Block::Image(_) => PICTURE,
        Block::Document(document) if matches!(document.source, Source::Text(_)) => {
            block.to_json().len() as u64
        }
        Block::Video(_) | Block::Document(_) => 10 * PICTURE,
        other => other.to_json().len() as u64,
    }
}

/// Prose has about four, and code and Chinese about three.
const BYTES_PER_TOKEN: u64 = 3;
/// The markup around a turn, a call or a result.
const OVERHEAD: u64 = 16;
const PICTURE: u64 = 1500 * BYTES_PER_TOKEN;
