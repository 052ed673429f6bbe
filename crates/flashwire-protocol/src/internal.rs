//! What `flashwire-decode` needs beyond the documented API. Any release may change it.

pub use crate::error::safe_cut;
use crate::json::Peek;
pub use crate::json::replace_lone_surrogates;
pub use crate::replay::{block_events, closing_event, opening_event};
use crate::wire::{Context, Read, lenient, parse};
use crate::{Block, Delta, Event, Extra, JsonRef, Message, ParseError, Unknown, Usage};

/// A value that was read from a server.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parsed<T> {
    /// The value.
    pub value: T,
    /// Whether a count of tokens in it was not a plain whole number.
    pub has_odd_counter: bool,
    /// How far the reply has drawn on its allowance for tiny blocks and citations. If the value is
    /// kept, pass this on to the read of the next event.
    pub credit_used: usize,
}

/// Reads the data of an SSE frame, whose `name` stands in for a missing `type`.
///
/// A [`Piece`](crate::Piece)'s text is the slice of `data` between its quotes, escapes and all. A
/// piece that was `null` or absent is empty, and does not point into `data`.
pub fn read_escaped_event<'a>(
    name: Option<&str>,
    data: &'a str,
    most_blocks: usize,
    credit_used: usize,
) -> Result<Parsed<Event<'a>>, ParseError> {
    let mut cx = Context::with_limits(data.len(), most_blocks, credit_used);
    cx.keep_escapes = true;
    let value = Event::parse(name, data, &mut cx)?;
    if let Event::MessageStop(members) = &value {
        read_usage_in(members, &mut cx);
    }
    Ok(Parsed { value, has_odd_counter: cx.met_odd_counter, credit_used: cx.credit_used() })
}

/// Reads a JSON body, and fails as soon as it has met too many blocks.
pub fn read_message(text: &str, most_blocks: usize) -> Result<Parsed<Message>, ParseError> {
    let mut cx = Context::with_limits(text.len(), most_blocks, 0);
    let value = parse(text, &mut cx, |de, cx| Message::read(de, cx))?;
    Ok(Parsed { value, has_odd_counter: cx.met_odd_counter, credit_used: cx.credit_used() })
}

/// Visits the usage that a `message_delta` or a `message_stop` reports, in the order in which it applies.
#[inline]
pub fn for_each_usage(event: &Event<'_>, visit: impl FnMut(&Usage)) {
    match event {
        Event::MessageDelta(event) => event.delta.usage.iter().chain(&event.usage).for_each(visit),
        Event::MessageStop(members) if !members.is_empty() => {
            read_usage_in(members, &mut Context::default()).iter().for_each(visit);
        }
        _ => {}
    }
}

fn read_usage_in(members: &Extra, cx: &mut Context) -> Option<Usage> {
    parse(members.get("usage")?.as_str(), cx, |de, cx| lenient::counters(de, cx)).ok()?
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
