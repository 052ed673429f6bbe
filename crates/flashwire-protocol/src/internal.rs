//! What `flashwire-decode` needs beyond the documented API. Any release may change it.

use std::ops::Range;

pub use crate::error::safe_cut;
use crate::json::Peek;
pub use crate::replay::{block_events, closing_event, opening_event};
use crate::wire::{MemoryBudget, Parser, Read, lenient};
use crate::{Block, Delta, Event, Extra, Json, JsonRef, Message, ParseError, Unknown, Usage};

/// What a read of a server's JSON found, beside the value.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Findings {
    /// Whether a count of tokens was not a plain whole number.
    pub has_odd_counter: bool,
    /// Whether half of a surrogate pair became U+FFFD.
    pub has_lone_surrogate: bool,
    /// How far the reply has drawn on its allowance for tiny blocks and citations. If the value is
    /// kept, pass this on to the read of the next event.
    pub credit_used: usize,
    /// The place between the quotes of a delta's string. It is `0..0` if there is none.
    pub delta_string: Range<usize>,
}

impl Findings {
    #[inline]
    fn of(parser: &mut Parser<'_>) -> Self {
        Self {
            has_odd_counter: parser.met_odd_counter,
            has_lone_surrogate: parser.met_lone_surrogate(),
            credit_used: parser.budget.as_ref().map_or(0, MemoryBudget::credit_used),
            delta_string: parser.delta_string.take().unwrap_or_default(),
        }
    }
}

/// Reads the data of an SSE frame into `event`. The frame's `name` stands in for a missing `type`.
///
/// A delta's string is checked, but left empty in the event, since it may end in half of a
/// surrogate pair. The findings say where it is.
pub fn read_event(
    name: &[u8],
    data: &[u8],
    most_blocks: usize,
    credit_used: usize,
    event: &mut Option<Event<'static>>,
) -> Result<Findings, ParseError> {
    // The last event may be large, and goes before the next is read.
    *event = None;
    let mut parser = Parser::new(data);
    parser.budget = Some(MemoryBudget::new(data.len(), most_blocks, credit_used));
    parser.delta_string = Some(0..0);
    if let Event::MessageStop(members) = event.insert(Event::parse(name, &mut parser)?.into_owned())
    {
        parser.met_odd_counter |= read_usage_in(members).1;
    }
    Ok(Findings::of(&mut parser))
}

/// Reads a JSON body, and fails as soon as it has met too many blocks.
pub fn read_message(body: &[u8], most_blocks: usize) -> Result<(Message, Findings), ParseError> {
    let mut parser = Parser::new(body);
    parser.budget = Some(MemoryBudget::new(body.len(), most_blocks, 0));
    Ok((parser.document(Message::read)?, Findings::of(&mut parser)))
}

/// Reads a call's input, and says whether half of a surrogate pair in it became U+FFFD.
pub fn read_input(text: &str) -> Result<(Json, bool), ParseError> {
    let mut parser = Parser::new(text.as_bytes());
    parser.budget = Some(MemoryBudget::new(text.len(), 0, 0));
    Ok((parser.document(Json::read)?, parser.met_lone_surrogate()))
}

/// Sets an unknown member to `json`, which must be valid and compact.
#[inline]
pub fn set_member(members: &mut Extra, name: &str, json: &str) {
    members.put(name, JsonRef(json));
}

/// Visits the usage that a `message_delta` or a `message_stop` reports, in the order in which it applies.
#[inline]
pub fn for_each_usage(event: &Event<'_>, visit: impl FnMut(&Usage)) {
    match event {
        Event::MessageDelta(event) => event.delta.usage.iter().chain(&event.usage).for_each(visit),
        Event::MessageStop(members) if !members.is_empty() => {
            read_usage_in(members).0.iter().for_each(visit);
        }
        _ => {}
    }
}

/// The usage in a `message_stop`, and whether a counter in it is odd.
fn read_usage_in(members: &Extra) -> (Option<Usage>, bool) {
    let Some(usage) = members.get("usage") else { return (None, false) };
    let mut parser = Parser::new(usage.as_str().as_bytes());
    (lenient::counters(&mut parser).ok().flatten(), parser.met_odd_counter)
}

/// Has `content`, `usage`, `text`, `thinking` and `input` written as empty values where the server
/// gave `null` or nothing.
pub fn write_empty_fields(message: &mut Message) {
    message.mark_present("content");
    message.mark_present("usage");
    message.content.iter_mut().for_each(Block::write_empty_fields);
}

/// Whether the stop reason, or the lack of one, leaves open that the last block is unfinished.
pub fn may_end_midway(message: &Message) -> bool {
    message.may_end_midway()
}

/// Whether JSON text is `null`, `false`, `0` or `""`, or holds only such values.
pub fn says_nothing(json: &str) -> bool {
    Peek::new(json).says_nothing()
}

/// Whether the JSON text of an `error` member reports no failure.
pub fn is_all_clear(json: &str) -> bool {
    crate::error::is_all_clear(Peek::new(json))
}

/// Whether an event or a body holds content, or counts output tokens outside a `message_start`.
///
/// This is for JSON that has no typed form: it reports a failure, has a wrong field, or breaks off.
pub fn shows_work(json: &str) -> bool {
    let names = ["type", "content", "content_block", "choices", "message", "delta", "usage"];
    let [kind, content, block, choices, message, delta, usage] = Peek::new(json).get(names);
    let [content_in_start] = message.get(["content"]);
    let [delta_type, usage_in_delta] = delta.get(["type", "usage"]);
    let counts_output = |usage: Peek<'_>| {
        let counters = usage.get(["output_tokens", "completion_tokens"]);
        counters.into_iter().any(|tokens| tokens.counter() > Some(0))
    };
    kind.as_str().starts_with("\"content_block_")
        || (kind.as_str().ends_with("_delta\"") && kind.as_str() != "\"message_delta\"")
        || delta_type.as_str().ends_with("_delta\"")
        || [content, block, choices, content_in_start].iter().any(|it| !it.says_nothing())
        || counts_output(usage)
        || counts_output(usage_in_delta)
}

/// The kinds of block that take deltas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, missing_docs, reason = "it is no part of the documented API")]
pub enum BlockKind {
    Text,
    Thinking,
    Call,
    Compaction,
}

impl BlockKind {
    /// How many kinds there are.
    pub const COUNT: usize = 4;

    /// The kind of a block, if it takes deltas.
    pub fn of(block: &Block) -> Option<Self> {
        match block {
            Block::Text(_) => Some(Self::Text),
            Block::Thinking(_) => Some(Self::Thinking),
            Block::ToolUse(_) | Block::ServerToolUse(_) => Some(Self::Call),
            Block::Unknown(block) if block.kind == "compaction" => Some(Self::Compaction),
            Block::Unknown(block) if block.kind.ends_with("tool_use") => Some(Self::Call),
            Block::Unknown(block) => {
                block.extra.get("input").is_some_and(JsonRef::is_object).then_some(Self::Call)
            }
            _ => None,
        }
    }

    /// The kind of block that a delta is for, if its type is known.
    pub fn for_delta(delta: &Delta<'_>) -> Option<Self> {
        match delta {
            Delta::Text(_) | Delta::Citations(_) => Some(Self::Text),
            Delta::Thinking(_) | Delta::Signature(_) => Some(Self::Thinking),
            Delta::InputJson(_) => Some(Self::Call),
            Delta::Compaction(_) => Some(Self::Compaction),
            Delta::Unknown(_) => None,
        }
    }

    /// The block that a delta opens when it finds none. A call cannot be made up.
    pub fn blank(self) -> Option<Block> {
        match self {
            Self::Text => Some(Block::text("")),
            Self::Thinking => Some(Block::thinking("", None)),
            Self::Compaction => Some(Block::Unknown(Unknown::new("compaction"))),
            Self::Call => None,
        }
    }
}
