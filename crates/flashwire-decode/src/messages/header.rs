//! The rules for a message's own fields and usage, which the accumulator and the meter share.

use std::sync::Arc;

use flashwire_protocol::internal::{for_each_usage, is_all_clear};
use flashwire_protocol::{Event, Message, MessageStart, Usage};

use super::{error::Error, state::ReplyState};

/// A `message_start`, with each `message_delta` laid over it.
#[derive(Debug)]
pub(super) struct MessageHeader {
    /// Shared with the event, which is usually gone by the time that anything changes.
    start: Arc<MessageStart>,
    /// Kept apart from `start`, so that marking it as not final copies no message.
    usage: Usage,
    /// Whether the server has given the counts that end a reply.
    has_closing_usage: bool,
    /// Which input counters still come from a `message_start` that had no input tokens.
    placeholders: [bool; 3],
}

impl MessageHeader {
    pub(super) fn new(start: Arc<MessageStart>) -> Self {
        let mut usage = start.message.usage.clone();
        let has_closing_usage = start.message.stop_reason.is_some() && usage.is_final();
        usage.set_final(false);
        Self { placeholders: [usage.input_tokens == Some(0); 3], start, usage, has_closing_usage }
    }

    /// The message, but for its [`usage`](Self::usage).
    pub(super) fn message(&self) -> &Message {
        &self.start.message
    }

    pub(super) fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Lays a `message_delta` or a `message_stop`, which `state` has taken in, over the message.
    pub(super) fn overlay(&mut self, event: &Event<'_>, state: &ReplyState) -> Result<(), Error> {
        let mut overlaid = Ok(());
        if let Event::MessageDelta(delta) = event {
            let message = &mut Arc::make_mut(&mut self.start).message;
            // Otherwise the unknown counters would still be shared, and be copied below.
            message.usage = Usage::default();
            overlaid = message.overlay(delta);
        }
        for_each_usage(event, |usage| self.overlay_usage(usage));
        if state.stopped {
            self.complete(state);
        }
        overlaid.map_err(|error| Error::unreadable("a message_delta", &error))
    }

    /// Says that the reply is complete. Without a stop reason, a gateway may have closed it early.
    pub(super) fn complete(&mut self, state: &ReplyState) {
        self.usage.set_final(self.has_closing_usage && state.has_reason());
        let latest = self.message().stop_reason.as_ref();
        let reason = latest.and_then(|latest| state.stop_reason(latest));
        if reason != latest {
            let reason = reason.cloned();
            let message = &mut Arc::make_mut(&mut self.start).message;
            (message.stop_reason, message.stop_sequence) = (reason, None);
        }
    }

    pub(super) fn into_message(self) -> Message {
        let mut message = Arc::unwrap_or_clone(self.start).message;
        message.usage = self.usage;
        // Whoever reads the message next may take any `error` member for a failure.
        if message.extra.get("error").is_some_and(|error| is_all_clear(error.as_str())) {
            message.extra.remove("error");
        }
        message
    }

    /// Lets go of the content and the unknown fields.
    pub(super) fn trim(&mut self) {
        let old = self.message();
        if !old.content.is_empty() || !old.extra.is_empty() {
            let mut start = MessageStart::default();
            start.message = Message::new(&old.id, &old.model);
            start.message.stop_reason.clone_from(&old.stop_reason);
            self.start = Arc::new(start);
        }
    }

    fn overlay_usage(&mut self, newer: &Usage) {
        let earlier = input_counters(&mut self.usage).map(|counter| *counter);
        self.usage.overlay(newer);
        self.usage.set_final(false);
        self.has_closing_usage = newer.is_final();

        let given =
            [newer.input_tokens, newer.cache_read_input_tokens, newer.cache_creation_input_tokens];
        let gives_no_input = given.iter().all(|count| count.unwrap_or(0) == 0);
        for (i, counter) in input_counters(&mut self.usage).into_iter().enumerate() {
            if gives_no_input {
                *counter = earlier[i].or(given[i]);
            } else if given[i].is_some() {
                self.placeholders[i] = false;
            } else if self.placeholders[i] && newer.input_tokens > Some(0) {
                *counter = counter.map(|_| 0);
            }
        }
    }
}

/// Marks the message of a reply that failed, so that it passes neither for an answer nor for the
/// whole bill, even if the failure came after its stop reason.
pub(super) fn mark_partial(mut message: Message) -> Message {
    (message.stop_reason, message.stop_sequence) = (None, None);
    message.usage.set_final(false);
    message
}

fn input_counters(usage: &mut Usage) -> [&mut Option<u64>; 3] {
    [
        &mut usage.input_tokens,
        &mut usage.cache_read_input_tokens,
        &mut usage.cache_creation_input_tokens,
    ]
}
