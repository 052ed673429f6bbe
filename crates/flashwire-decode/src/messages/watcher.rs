use std::collections::BTreeMap;

use flashwire_protocol::{BlockDelta, Delta, Event, internal::BlockKind};

use super::accumulator::calls::CallStart;
use crate::partial_json::{self, Change, Parser, Value};

/// Follows the input of tool calls while it is being written.
///
/// It stands apart from the decoders, so it costs nothing unless it is used, and takes events from
/// any source. What it shows is a preview: run a call only from the finished message.
///
/// ```
/// # use flashwire_decode::{ToolWatcher, partial_json::Growth};
/// # use flashwire_protocol::{Block, Message};
/// # let mut message = Message::new("m1", "model");
/// # let input = serde_json::json!({"content": "fn main() {}"});
/// # message.content.push(Block::tool_use("call_1", "write_file", input));
/// # let events = message.to_events(5);
/// let mut watcher = ToolWatcher::new();
/// let mut file = String::new();
/// for event in &events {
///     let Some(call) = watcher.observe(event) else { continue };
///     for change in call.changes().filter(|change| change.path == "/content") {
///         if let Growth::Text(text) = change.growth {
///             file.push_str(text);
///         }
///     }
/// }
/// assert_eq!(file, "fn main() {}");
/// ```
#[derive(Debug, Default)]
pub struct ToolWatcher {
    /// Boxed, since half of the places in the map may be empty.
    calls: BTreeMap<u64, Box<LiveCall>>,
}

impl ToolWatcher {
    /// A watcher that has seen no call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in the next event, and returns the call that it began or added to.
    ///
    /// One watcher can follow several replies in turn: `message_start` clears it.
    pub fn observe(&mut self, event: &Event<'_>) -> Option<&LiveCall> {
        match event {
            Event::BlockDelta(BlockDelta { index, delta: Delta::InputJson(piece), .. })
                if !piece.text.is_empty() =>
            {
                let call = self.calls.get_mut(index)?;
                if !call.has_deltas {
                    (call.has_deltas, call.parser) = (true, Parser::lenient());
                }
                call.push(&piece.text);
                Some(call)
            }
            Event::BlockStart(start)
                if BlockKind::of(&start.content_block) == Some(BlockKind::Call) =>
            {
                let opening = CallStart(&start.content_block);
                let (id, name) = opening.id_and_name();
                let mut call = LiveCall { id, name, parser: Parser::new(), has_deltas: false };
                call.push(opening.input());
                self.calls.insert(start.index, Box::new(call));
                self.calls.get(&start.index).map(AsRef::as_ref)
            }
            Event::MessageStart(_) => {
                self.calls.clear();
                None
            }
            _ => None,
        }
    }
}

/// A tool call as far as it has been written.
#[derive(Debug)]
pub struct LiveCall {
    id: String,
    name: String,
    parser: Parser,
    /// Deltas replace any input that the block's start gave.
    has_deltas: bool,
}

impl LiveCall {
    /// The call's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The input so far, in constant time.
    pub fn input(&self) -> Option<Value<'_>> {
        self.parser.preview()
    }

    /// What the latest event added to the input.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.parser.changes()
    }

    /// Why the input has stopped growing, if it turned out not to be JSON.
    pub fn error(&self) -> Option<partial_json::Error> {
        self.parser.error()
    }

    fn push(&mut self, fragment: &str) {
        // The parser keeps the error, and a broken call does not fail the reply.
        let _ = self.parser.push(fragment);
    }
}
