//! Deciding, once a message has ended, which of its calls can be run.

use flashwire_json::{Reader, replace_strings};
use flashwire_protocol::{Block, Json, JsonRef, ParseError, internal};

use crate::messages::anomaly::{Anomalies, Anomaly};

/// What is known about whether all of a call's input came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputEvidence {
    /// The call ended properly.
    Ended,
    /// The reply may have been cut in this call. Only deltas that close the object prove it whole.
    NeedsDeltas,
    /// The call broke off.
    Broken,
}

/// Whether a later `block` of a reply that may be cut shows that the calls before it had ended.
/// `grown` is what its deltas brought.
///
/// A gateway that has lost its upstream stops the open blocks, and may add a text of its own. So
/// text counts only if the server went on to give a stop reason.
pub(in crate::messages) fn shows_moving_on(block: &Block, grown: &str, has_reason: bool) -> bool {
    let text = match block {
        Block::Text(block) => &block.text,
        Block::Thinking(block) => &block.thinking,
        _ => return true,
    };
    has_reason && !(text.trim_start().is_empty() && grown.trim_start().is_empty())
}

/// What the start of a block of `BlockKind::Call` says.
pub(in crate::messages) struct CallStart<'a>(pub(in crate::messages) &'a Block);

impl<'a> CallStart<'a> {
    pub(in crate::messages) fn id_and_name(&self) -> (String, String) {
        let member =
            |name| self.0.extra().get(name).map_or(String::new(), |it| text_in(it.as_str()));
        match self.0 {
            Block::ToolUse(call) | Block::ServerToolUse(call) => {
                (call.id.clone(), call.name.clone())
            }
            _ => (member("id"), member("name")),
        }
    }

    /// The input, or nothing if it is the placeholder that deltas replace.
    pub(in crate::messages) fn input(&self) -> &'a str {
        let input = match self.0 {
            Block::ToolUse(call) | Block::ServerToolUse(call) => Some(call.input.as_str()),
            other => other.extra().get("input").map(JsonRef::as_str),
        };
        input.filter(|input| !matches!(*input, "{}" | "null")).unwrap_or("")
    }
}

/// Gives a call the input of its joined `deltas`, or makes it an incomplete call.
///
/// Fails, after doing the latter, if the input nests too deep.
pub(super) fn settle_call(
    block: &mut Block,
    deltas: String,
    evidence: InputEvidence,
    position: usize,
    notes: &mut Anomalies,
) -> Result<(), ParseError> {
    let (raw, may_be_whole) = if deltas.is_empty() {
        let given = CallStart(block).input();
        let has_ended = evidence == InputEvidence::Ended;
        if has_ended && (given.is_empty() || given.starts_with('{')) {
            return Ok(());
        }
        (given.to_owned(), has_ended)
    } else {
        (deltas, evidence != InputEvidence::Broken)
    };
    let input = if may_be_whole { read_input(&raw, position, notes) } else { Ok(None) };
    match (input, block) {
        (Ok(Some(input)), Block::ToolUse(call) | Block::ServerToolUse(call)) => call.input = input,
        (Ok(Some(input)), other) => drop(other.extra_mut().insert("input", input)),
        (unusable, block) => {
            let (id, name) = CallStart(block).id_and_name();
            *block = Block::incomplete_tool_use(id, name, raw);
            return unusable.err().filter(ParseError::is_past_limit).map_or(Ok(()), Err);
        }
    }
    Ok(())
}

/// Removes each call that has the id, the name and the input of an earlier one.
pub(super) fn remove_repeats(blocks: &mut Vec<Block>, notes: &mut Anomalies) {
    let identity = |position: usize| match &blocks[position] {
        Block::ToolUse(call) => Some((&call.id, &call.name, call.input.as_str())),
        _ => None,
    };
    let calls = (0..blocks.len()).filter(|position| identity(*position).is_some());
    if calls.clone().nth(1).is_none() {
        return;
    }
    let mut calls: Vec<usize> = calls.collect();
    calls.sort_by_key(|position| identity(*position));
    let repeated = calls.windows(2).filter(|pair| identity(pair[0]) == identity(pair[1]));
    let mut repeats: Vec<usize> = repeated.map(|pair| pair[1]).collect();
    if repeats.is_empty() {
        return;
    }
    repeats.sort_unstable();
    let mut positions = 0..;
    blocks.retain(|_| positions.next().is_some_and(|it| repeats.binary_search(&it).is_err()));
    notes.remove_blocks(&repeats);
    notes.note(Anomaly::RepeatedCall);
}

/// Reads a call's input. `None` is valid JSON that is neither an object nor a string that holds one.
fn read_input(raw: &str, block: usize, notes: &mut Anomalies) -> Result<Option<Json>, ParseError> {
    let mut mends = Vec::new();
    let mut input = parse_leniently(raw, block, &mut mends)?;
    if input.as_str().starts_with('"') {
        let inner = text_in(input.as_str());
        drop(input);
        input = parse_leniently(&inner, block, &mut mends)?;
        mends.push(Anomaly::ToolInputAsString { block });
    }
    if !input.is_object() {
        return Ok(None);
    }
    mends.into_iter().for_each(|mend| notes.note(mend));
    Ok(Some(input))
}

fn parse_leniently(raw: &str, block: usize, mends: &mut Vec<Anomaly>) -> Result<Json, ParseError> {
    let (input, has_lone_surrogate) = internal::read_input(raw).or_else(|error| {
        mends.push(Anomaly::RawWhitespaceInToolInput { block });
        internal::read_input(&replace_strings(raw, escape_raw_whitespace).ok_or(error)?)
    })?;
    if has_lone_surrogate {
        mends.push(Anomaly::LoneSurrogate);
    }
    Ok(input)
}

/// The one mend that tool input gets, which does not change what a string says.
fn escape_raw_whitespace(string: &str) -> Option<String> {
    let mut mended = String::new();
    let mut is_escaped = false;
    for char in string.chars() {
        if matches!(char, '\n' | '\r' | '\t') && !is_escaped {
            mended.extend(char.escape_default());
        } else {
            mended.push(char);
        }
        is_escaped = char == '\\' && !is_escaped;
    }
    (mended.len() != string.len()).then_some(mended)
}

/// The text of a JSON string. Any other value has none.
fn text_in(json: &str) -> String {
    Reader::new(json).string().unwrap_or_default().into_owned()
}
