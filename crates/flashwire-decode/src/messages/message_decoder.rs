use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use flashwire_protocol::{Event, Message, Usage};

use super::{
    accumulator::{Decoded, builder::MessageBuilder},
    decoder::Decoder,
    error::Error,
    limits::Limits,
};

/// A [`Decoder`] that also builds the message, as an [`Accumulator`](crate::Accumulator) would.
///
/// Call [`advance`](Self::advance) after each chunk, whether or not the events are wanted, so that
/// chunks are let go of and limits apply at once. [`finish`](Self::finish) reads whatever is left.
///
/// ```
/// let mut decoder = flashwire_decode::MessageDecoder::new();
/// decoder.push_slice(br#"{"content":[{"type":"text","text":"Hi"}],"stop_reason":"end_turn"}"#);
/// while decoder.advance()? {}
/// assert_eq!(decoder.finish()?.message.text(), "Hi");
/// # Ok::<_, flashwire_decode::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct MessageDecoder {
    decoder: Decoder,
    builder: MessageBuilder,
}

impl MessageDecoder {
    /// A decoder with the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    /// A decoder with other limits.
    pub fn with_limits(limits: Limits) -> Self {
        Self { decoder: Decoder::with_limits(limits), builder: MessageBuilder::new(limits) }
    }

    /// Queues a chunk, which may end anywhere.
    #[inline]
    pub fn push(&mut self, chunk: Bytes) {
        self.decoder.push(chunk);
    }

    /// Queues a copy of `chunk`.
    #[inline]
    pub fn push_slice(&mut self, chunk: &[u8]) {
        self.decoder.push_slice(chunk);
    }

    /// Says that the body ended cleanly: see [`Decoder::end`].
    pub fn end(&mut self) {
        self.decoder.end();
    }

    /// Moves to the next event and adds it to the message, or returns `false` until more is pushed.
    ///
    /// # Errors
    ///
    /// Fails as [`Decoder::advance`] and [`Accumulator::push`](crate::Accumulator::push) do, and from then on. For the
    /// partial message, go on to [`finish`](Self::finish) or [`into_partial`](Self::into_partial).
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Error> {
        if !self.decoder.advance()? {
            return Ok(false);
        }
        let added = match self.decoder.piece() {
            Some((target, text)) => self.builder.push_piece(target, text, || self.decoder.event()),
            None => self.accumulate_event(),
        };
        added.map(|()| true).map_err(|error| self.decoder.fail(error))
    }

    /// The current event: see [`Decoder::event`].
    #[inline(always)]
    pub fn event(&self) -> Event<'_> {
        self.decoder.event()
    }

    /// The current event's JSON: see [`Decoder::json`].
    pub fn json(&self) -> Cow<'_, str> {
        self.decoder.json()
    }

    /// The decoder beneath, which knows how far the reply has come.
    #[inline]
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// Removes and returns the bytes that no event has covered: see [`Decoder::take_unread`].
    pub fn take_unread(&mut self) -> Bytes {
        self.decoder.take_unread()
    }

    /// Whether `message_stop` has been read, so that only an error can follow. `finish` says whether
    /// the reply was complete.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.decoder.is_stopped()
    }

    /// Whether the current event brings the reply nearer to its end: see [`Decoder::is_progress`].
    #[inline]
    pub fn is_progress(&self) -> bool {
        self.decoder.is_progress()
    }

    /// Whether a clean end here would complete the reply: see [`Decoder::has_stop_reason`].
    #[inline]
    pub fn has_stop_reason(&self) -> bool {
        self.decoder.has_stop_reason()
    }

    /// Whether the body is JSON, and not an event stream.
    pub fn is_json(&self) -> bool {
        self.decoder.is_json()
    }

    /// Whether part of an event has come: see [`Decoder::is_inside_event`].
    pub fn is_inside_event(&self) -> bool {
        self.decoder.is_inside_event()
    }

    /// Whether a content block has begun, or came in `message_start`.
    #[inline]
    pub fn has_content(&self) -> bool {
        self.builder.has_content()
    }

    /// Whether the model is known to have worked: see [`Decoder::shows_work`].
    pub fn shows_work(&self) -> bool {
        self.decoder.shows_work()
    }

    /// The usage so far, once the message has begun. It is not final before `message_stop`.
    pub fn usage(&self) -> Option<&Usage> {
        self.builder.usage()
    }

    /// Calls [`end`](Self::end), reads the remaining events, and gives the message.
    ///
    /// # Errors
    ///
    /// Fails if the reply was cut short, or as [`advance`](Self::advance) and
    /// [`Accumulator::finish`](crate::Accumulator::finish) do. The error has the [`partial`](Error::partial) message.
    pub fn finish(mut self) -> Result<Decoded, Error> {
        if let Err(error) = self.read_to_end() {
            return Err(error.with_partial(self.into_partial()));
        }
        for anomaly in self.decoder.anomalies() {
            self.builder.anomalies.note(anomaly.clone());
        }
        self.decoder.release_events();
        self.builder.finish(self.decoder.state())
    }

    /// Gives the message as far as it was read, after a failure such as a broken connection: see
    /// [`Accumulator::into_partial`](crate::Accumulator::into_partial).
    pub fn into_partial(mut self) -> Option<Message> {
        self.decoder.release_events();
        self.builder.take_partial(self.decoder.state())
    }

    fn read_to_end(&mut self) -> Result<(), Error> {
        self.end();
        while self.advance()? {}
        self.decoder.verdict()
    }

    #[inline(never)]
    fn accumulate_event(&mut self) -> Result<(), Error> {
        let Some(event) = self.decoder.stored_event() else { return Ok(()) };
        let state = self.decoder.state();
        match (event, self.decoder.whole_message()) {
            // A JSON body is the message already, and met the limit on size as a whole.
            (Event::MessageStart(_), Some(whole)) => {
                self.builder.push(&Event::MessageStart(Arc::clone(whole)), state, || 0)
            }
            (Event::MessageStop(_), _) | (_, None) => {
                self.builder.push(event, state, || self.decoder.data().map_or(0, <[u8]>::len))
            }
            _ => Ok(()),
        }
    }
}
