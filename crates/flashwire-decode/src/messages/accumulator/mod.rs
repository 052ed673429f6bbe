pub(super) mod builder;
pub(super) mod calls;
mod draft;
mod indexes;

use flashwire_protocol::{Event, Message, Usage};

use self::builder::MessageBuilder;
use super::{
    anomaly::Anomaly,
    error::Error,
    limits::Limits,
    state::{Effect, ReplyState},
};

/// Builds a message from its events.
///
/// An index is a key, never a position: blocks stand in the order in which they began. A tool call
/// whose input is not provably one whole JSON object becomes `Block::IncompleteToolUse`, and is never
/// repaired. To go from bytes to a message, [`MessageDecoder`](crate::MessageDecoder) is faster.
#[derive(Debug, Default)]
pub struct Accumulator {
    state: ReplyState,
    builder: MessageBuilder,
    failure: Option<Error>,
}

impl Accumulator {
    /// An accumulator with the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    /// An accumulator with other limits.
    pub fn with_limits(limits: Limits) -> Self {
        Self { builder: MessageBuilder::new(limits), ..Self::default() }
    }

    /// Takes in the next event.
    ///
    /// # Errors
    ///
    /// Fails on an error event, on events out of order, on tool input that has no call, and past a
    /// limit. Every later call gives the same error.
    pub fn push(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        self.push_with_gaps(event)
            .map_err(|error| self.failure.insert(error.with_work(self.state.shows_work)).clone())
    }

    /// Whether a content block has begun, or came in `message_start`.
    #[inline]
    pub fn has_content(&self) -> bool {
        self.builder.has_content()
    }

    /// The usage so far, once the message has begun. It is not final before `message_stop`.
    pub fn usage(&self) -> Option<&Usage> {
        self.builder.usage()
    }

    /// Gives the message, after a body that ended cleanly.
    ///
    /// # Errors
    ///
    /// Fails if the events stop short of the message's end, if [`push`](Self::push) failed, or if a
    /// tool's input nests too deep. The error has the [`partial`](Error::partial) message.
    pub fn finish(mut self) -> Result<Decoded, Error> {
        if let Some(error) = self.failure.take().or_else(|| self.state.verdict().err()) {
            return Err(error.with_work(self.state.shows_work).with_partial(self.into_partial()));
        }
        self.builder.finish(&self.state)
    }

    /// Gives the message as far as it came, after a failure: see [`Error::partial`]. Calls whose
    /// block had not stopped are incomplete. `None` if the message had not begun.
    pub fn into_partial(mut self) -> Option<Message> {
        self.builder.take_partial(&self.state)
    }

    /// Supplies what the server left out, as a decoder would have, and takes in the event.
    fn push_with_gaps(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if !self.state.has_gaps(event) {
            return self.push_whole(event);
        }
        let mut event = event.clone();
        let start = self.state.fill_gaps(&mut event, &mut self.builder.anomalies)?;
        start.iter().chain([&event]).try_for_each(|event| self.push_whole(event))
    }

    fn push_whole(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if self.state.observe(event)? == Effect::Ignored {
            return Ok(());
        }
        self.builder.push(event, &self.state, || event.to_json().len())
    }
}

/// A complete reply.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::exhaustive_structs, reason = "it is made to be taken apart")]
pub struct Decoded {
    /// The message.
    pub message: Message,
    /// The oddities that were tolerated on the way.
    pub anomalies: Vec<Anomaly>,
}
