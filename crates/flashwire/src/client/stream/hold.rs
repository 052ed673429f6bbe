//! Which frames must wait, because a reader acts on them and only what follows can vouch for them.
//!
//! Agents run a call as soon as its block stops, with whatever they can make of its input.

use std::collections::HashMap;

use flashwire_protocol::{Block, Delta, Event};
use serde::de::IgnoredAny;

#[derive(Default)]
pub(super) struct Hold {
    /// The deltas so far of each call that is open.
    inputs: HashMap<u64, String>,
    /// Where the stop of a call with no deltas begins. A later call shows that it needed none.
    until_next_call: Option<u64>,
    /// Where the frames begin that wait for the verdict on the whole reply.
    until_the_end: Option<u64>,
}

impl Hold {
    /// The place in the body from which frames wait.
    pub(super) fn start(&self) -> Option<u64> {
        self.until_next_call.into_iter().chain(self.until_the_end).min()
    }

    /// Takes in an event whose frame begins `at` this place.
    pub(super) fn observe(&mut self, event: &Event<'_>, at: u64) {
        match event {
            Event::BlockStart(start) if matches!(start.content_block, Block::ToolUse(_)) => {
                self.inputs.insert(start.index, String::new());
                self.until_next_call = None;
            }
            Event::BlockDelta(event) => {
                if let (Delta::InputJson(piece), Some(input)) =
                    (&event.delta, self.inputs.get_mut(&event.index))
                {
                    input.push_str(&piece.text);
                }
            }
            Event::BlockStop(stop) => {
                let Some(input) = self.inputs.remove(&stop.index) else { return };
                if input.is_empty() && !stop.is_incomplete() {
                    self.until_next_call.get_or_insert(at);
                } else if stop.is_incomplete()
                    || serde_json::from_str::<IgnoredAny>(&input).is_err()
                {
                    self.until_the_end.get_or_insert(at);
                }
            }
            Event::MessageStop(_) => _ = self.until_the_end.get_or_insert(at),
            _ => {}
        }
    }
}
