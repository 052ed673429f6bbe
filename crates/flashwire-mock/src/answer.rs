//! The messages that the mock makes up.

use std::hash::{DefaultHasher, Hash, Hasher};

use flashwire_protocol::{BaseResp, Block, Content, Message, Request, StopReason, Usage};

use crate::received::prompt;
use crate::schema;

/// Thinking, then a call of the first tool or a text, as far as `max_tokens` reaches.
pub(crate) fn make_up(request: &Request, id: &str) -> Message {
    let prompt = excerpt(&prompt(request));
    let mut budget = Budget { left: request.max_tokens.unwrap_or(u64::MAX), ran_out: false };

    let thought = format!("The user wrote \"{prompt}\". No model runs here, so I follow a script.");
    let thought = budget.spend_on(&thought);
    let mut blocks = vec![Block::thinking(thought, Some(signature(thought)))];

    let result = last_tool_result(request);
    match request.tools.iter().flatten().next().filter(|_| result.is_none()) {
        Some(tool) => {
            let input = schema::arguments(tool.input_schema.as_ref());
            if budget.spend_on(input.as_str()) == input.as_str() {
                blocks.push(Block::tool_use("", &tool.name, input));
            }
        }
        None => {
            let mut text = format!(
                "This is a scripted reply from flashwire-mock, not from a model. You wrote: \"{prompt}\""
            );
            text.extend(result.map(|result| format!(" The tool said: \"{}\"", excerpt(&result))));
            let text = budget.spend_on(&text);
            blocks.extend((!text.is_empty()).then(|| Block::text(text)));
        }
    }

    let mut message = complete(blocks, request, id);
    if budget.ran_out {
        message.stop_reason = Some(StopReason::MaxTokens);
    }
    message
}

/// The message that holds `blocks`.
pub(crate) fn complete(mut blocks: Vec<Block>, request: &Request, id: &str) -> Message {
    let mut message = Message::new(id, &request.model);
    message.stop_reason = Some(StopReason::EndTurn);
    for (position, block) in blocks.iter_mut().enumerate() {
        if let Block::ToolUse(call) = block {
            message.stop_reason = Some(StopReason::ToolUse);
            if call.id.is_empty() {
                call.id = format!("call_{id}_{position}");
            }
        }
    }
    message.usage = Usage::new(input_tokens(request), blocks.iter().map(block_tokens).sum());
    message.usage.cache_creation_input_tokens = Some(0);
    message.usage.cache_read_input_tokens = Some(0);
    for thought in blocks.iter().filter(|block| matches!(block, Block::Thinking(_))) {
        let details = message.usage.output_tokens_details.get_or_insert_default();
        *details.thinking_tokens.get_or_insert(0) += block_tokens(thought);
    }
    message.content = blocks;
    message.base_resp = Some(BaseResp::default());
    message
}

pub(crate) fn input_tokens(request: &Request) -> u64 {
    let turns = request.messages.iter().map(|turn| &turn.content).chain(&request.system);
    let schemas = request.tools.iter().flatten().filter_map(|tool| tool.input_schema.as_ref());
    turns
        .map(content_tokens)
        .chain(schemas.map(|schema| tokens(schema.as_str())))
        .sum::<u64>()
        .max(1)
}

struct Budget {
    left: u64,
    ran_out: bool,
}

impl Budget {
    /// As much of `text` as is paid for.
    fn spend_on<'a>(&mut self, text: &'a str) -> &'a str {
        let chars = usize::try_from(self.left).unwrap_or(usize::MAX).saturating_mul(TOKEN_CHARS);
        let paid = first_chars(text, chars);
        self.left -= tokens(paid);
        self.ran_out |= paid.len() < text.len();
        paid
    }
}

fn last_tool_result(request: &Request) -> Option<String> {
    request.messages.last()?.content.blocks().iter().find_map(|block| match block {
        Block::ToolResult(result) => Some(result.content.iter().map(Content::text).collect()),
        _ => None,
    })
}

fn content_tokens(content: &Content) -> u64 {
    match content {
        Content::Text(text) => tokens(text),
        Content::Blocks(blocks) => blocks.iter().map(block_tokens).sum(),
    }
}

fn block_tokens(block: &Block) -> u64 {
    match block {
        Block::Text(block) => tokens(&block.text),
        Block::Thinking(block) => tokens(&block.thinking),
        Block::ToolUse(call) => tokens(call.input.as_str()),
        Block::IncompleteToolUse(call) => tokens(&call.partial_json),
        Block::ToolResult(result) => result.content.iter().map(content_tokens).sum(),
        _ => OTHER_BLOCK_TOKENS,
    }
}

fn tokens(text: &str) -> u64 {
    text.chars().count().div_ceil(TOKEN_CHARS) as u64
}

fn excerpt(text: &str) -> String {
    let start = first_chars(text, 200);
    format!("{start}{}", if start.len() < text.len() { "..." } else { "" })
}

fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// 64 hex digits that depend on the thought, as MiniMax's do.
fn signature(thought: &str) -> String {
    let mut hasher = DefaultHasher::new();
    let quarters = [(); 4].map(|()| {
        thought.hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    });
    quarters.concat()
}

const TOKEN_CHARS: usize = 4;
const OTHER_BLOCK_TOKENS: u64 = 100;
