//! The rules for a message's own fields and usage, which the accumulator and the meter share.

use std::sync::Arc;

use flashwire_protocol::{Message, MessageDelta, MessageStart, Usage};

use super::error::Error;

/// A `message_start`, with each `message_delta` laid over it.
#[derive(Debug)]
pub(super) struct Head {
    /// Shared with the event, which is usually gone by the time that anything changes.
    start: Arc<MessageStart>,
    /// Which input counters still come from a `message_start` that had no input tokens.
    placeholders: [bool; 3],
}

impl Head {
    pub(super) fn new(start: Arc<MessageStart>) -> Self {
        Self { placeholders: [start.message.usage.input_tokens == Some(0); 3], start }
    }

    pub(super) fn message(&self) -> &Message {
        &self.start.message
    }

    pub(super) fn into_message(self) -> Message {
        Arc::unwrap_or_clone(self.start).message
    }

    /// Lets go of the content and the unknown fields.
    pub(super) fn trim(&mut self) {
        let message = &mut Arc::make_mut(&mut self.start).message;
        (message.content, message.extra) = Default::default();
    }

    pub(super) fn overlay(&mut self, event: &MessageDelta) -> Result<(), Error> {
        for usage in event.delta.usage.iter().chain(&event.usage) {
            self.overlay_usage(usage);
        }
        let message = &mut Arc::make_mut(&mut self.start).message;
        message.overlay(event).map_err(|error| Error::unreadable("a message_delta", &error))
    }

    fn overlay_usage(&mut self, newer: &Usage) {
        let usage = &mut Arc::make_mut(&mut self.start).message.usage;
        let earlier = input_counters(usage).map(|counter| *counter);
        usage.overlay(newer);

        let given =
            [newer.input_tokens, newer.cache_read_input_tokens, newer.cache_creation_input_tokens];
        for (i, counter) in input_counters(usage).into_iter().enumerate() {
            if newer.prompt_tokens() == 0 {
                *counter = earlier[i].or(given[i]);
            } else if given[i].is_some() {
                self.placeholders[i] = false;
            } else if self.placeholders[i] && newer.input_tokens > Some(0) {
                *counter = counter.map(|_| 0);
            }
        }
    }
}

fn input_counters(usage: &mut Usage) -> [&mut Option<u64>; 3] {
    [
        &mut usage.input_tokens,
        &mut usage.cache_read_input_tokens,
        &mut usage.cache_creation_input_tokens,
    ]
}
