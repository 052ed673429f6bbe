//! One block while it is being built, and how it is settled.

use std::sync::Arc;

use flashwire_protocol::internal::replace_lone_surrogates;
use flashwire_protocol::{Block, BlockStart, Citation, Extra, Json, ParseError, Unknown};

use crate::messages::{
    anomaly::{Anomalies, Anomaly},
    repair::escape_raw_whitespace,
};

/// A block's start, and what its deltas have brought.
#[derive(Debug)]
pub(super) struct Draft {
    /// Shared with the event, so that a large server result is never copied.
    start: Arc<BlockStart>,
    /// Text, thinking or tool input.
    pub(super) grown: String,
    pub(super) signature: Option<String>,
    pub(super) citations: Vec<Citation>,
    pub(super) members: Extra,
    pub(super) stopped: bool,
}

impl Draft {
    pub(super) fn new(start: Arc<BlockStart>) -> Self {
        let (grown, signature, citations, members) = Default::default();
        Self { start, grown, signature, citations, members, stopped: false }
    }

    /// A block that had no start event, and so awaits no stop.
    pub(super) fn unannounced(block: Block) -> Self {
        let mut start = BlockStart::default();
        start.content_block = block;
        Self { stopped: true, ..Self::new(Arc::new(start)) }
    }

    /// Builds the block, and says why if its input nests too deep.
    pub(super) fn settle(self, place: Place, notes: &mut Anomalies) -> (Block, Option<ParseError>) {
        let Self { start, grown, signature, citations, members, stopped } = self;
        let mut block = Arc::unwrap_or_clone(start).content_block;
        if Kind::of(&block) == Some(Kind::Call) {
            return settle_call(block, grown, place.in_partial && !stopped, place, notes);
        }
        match &mut block {
            Block::Text(block) => {
                append(&mut block.text, grown);
                if !citations.is_empty() {
                    block.citations.get_or_insert_default().extend(citations);
                }
            }
            Block::Thinking(block) => {
                append(&mut block.thinking, grown);
                block.signature = signature.or(block.signature.take());
            }
            _ => members.iter().for_each(|(name, value)| {
                block.extra_mut().insert(name, value.clone());
            }),
        }
        (block, None)
    }
}

/// Where a block stands in its message.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) position: usize,
    pub(super) in_partial: bool,
    /// It is the last block, and the reply ran out of tokens.
    pub(super) at_cut: bool,
}

/// The kinds of block that take deltas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::messages) enum Kind {
    Text,
    Thinking,
    Call,
    Compaction,
}

impl Kind {
    pub(super) const COUNT: usize = 4;

    pub(in crate::messages) fn of(block: &Block) -> Option<Self> {
        match block {
            Block::Text(_) => Some(Self::Text),
            Block::Thinking(_) => Some(Self::Thinking),
            Block::ToolUse(_) | Block::ServerToolUse(_) => Some(Self::Call),
            Block::Unknown(block) if block.kind == "compaction" => Some(Self::Compaction),
            Block::Unknown(block) if block.kind.ends_with("tool_use") => Some(Self::Call),
            Block::Unknown(block) => {
                block.extra.get("input").is_some_and(Json::is_object).then_some(Self::Call)
            }
            _ => None,
        }
    }

    /// The block that a delta opens when it finds none. A call cannot be made up.
    pub(super) fn blank(self) -> Option<Block> {
        match self {
            Self::Text => Some(Block::text("")),
            Self::Thinking => Some(Block::thinking("", None)),
            Self::Compaction => Some(Block::Unknown(Unknown::new("compaction"))),
            Self::Call => None,
        }
    }
}

/// What the start of a block of [`Kind::Call`] says.
pub(in crate::messages) struct CallStart<'a>(pub(in crate::messages) &'a Block);

impl<'a> CallStart<'a> {
    pub(in crate::messages) fn id_and_name(&self) -> (String, String) {
        let member = |name| self.0.extra().get(name)?.deserialize_into().ok();
        match self.0 {
            Block::ToolUse(call) | Block::ServerToolUse(call) => {
                (call.id.clone(), call.name.clone())
            }
            _ => (member("id").unwrap_or_default(), member("name").unwrap_or_default()),
        }
    }

    /// The input, or nothing if it is the placeholder that deltas replace.
    pub(in crate::messages) fn input(&self) -> &'a str {
        let input = match self.0 {
            Block::ToolUse(call) | Block::ServerToolUse(call) => Some(&call.input),
            other => other.extra().get("input"),
        };
        input.map(Json::as_str).filter(|input| !matches!(*input, "{}" | "null")).unwrap_or("")
    }
}

fn settle_call(
    mut block: Block,
    mut raw: String,
    interrupted: bool,
    place: Place,
    notes: &mut Anomalies,
) -> (Block, Option<ParseError>) {
    let mut too_deep = None;
    if raw.is_empty() {
        let given = CallStart(&block).input();
        let usable = if given.is_empty() { !place.at_cut } else { given.starts_with('{') };
        if usable && !interrupted {
            return (block, None);
        }
        raw = given.to_owned();
    } else if !interrupted {
        match read_input(&raw, place.position, notes) {
            Ok(Some(input)) => {
                match &mut block {
                    Block::ToolUse(call) | Block::ServerToolUse(call) => call.input = input,
                    other => drop(other.extra_mut().insert("input", input)),
                }
                return (block, None);
            }
            Ok(None) => {}
            Err(error) => too_deep = error.is_past_limit().then_some(error),
        }
    }
    let (id, name) = CallStart(&block).id_and_name();
    (Block::incomplete_tool_use(id, name, raw), too_deep)
}

/// Reads a call's input. `None` is valid JSON that is not an object.
fn read_input(raw: &str, block: usize, notes: &mut Anomalies) -> Result<Option<Json>, ParseError> {
    let mended = replace_lone_surrogates(raw);
    let text = mended.as_deref().unwrap_or(raw);
    let (input, had_raw_whitespace) = match text.parse::<Json>() {
        Ok(input) => (input, false),
        Err(error) => (Json::try_from(escape_raw_whitespace(text).ok_or(error)?)?, true),
    };
    if !input.is_object() {
        return Ok(None);
    }
    if mended.is_some() {
        notes.note(Anomaly::LoneSurrogate);
    }
    if had_raw_whitespace {
        notes.note(Anomaly::RawWhitespaceInToolInput { block });
    }
    Ok(Some(input))
}

fn append(text: &mut String, more: String) {
    if text.is_empty() { *text = more } else { text.push_str(&more) }
}
