use bytes::Bytes;
use flashwire_protocol::{BlockDelta, Delta, ErrorKind, Event};

use super::{
    accumulator::calls::CallStart,
    decoder::Decoder,
    error::Error,
    header::{MessageHeader, mark_partial},
    limits::Limits,
    reading::{Ending, Reading},
    target::Field,
};

/// Reads a reply's usage, model and stop reason, and keeps none of its content.
///
/// However long the stream, it holds one frame and a few MiB more at most. A JSON body is one
/// value, so that is held whole. Usage and ending follow the [`Accumulator`](crate::Accumulator)'s
/// rules.
///
/// A gateway passes each chunk on as it came, and pushes a clone of it here:
///
/// ```
/// # let chunks = [bytes::Bytes::from(
/// #     r#"{"stop_reason":"end_turn","usage":{"input_tokens":5,"output_tokens":7}}"#)];
/// let mut meter = flashwire_decode::Meter::new();
/// for chunk in chunks {
///     meter.push(chunk.clone())?;
/// }
/// assert_eq!(meter.finish()?.usage.total_tokens(), 12);
/// # Ok::<(), flashwire_decode::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Meter {
    decoder: Decoder,
    header: Option<MessageHeader>,
    /// The size of the `message_delta`s since the header was last measured.
    unmeasured: usize,
    content_bytes: u64,
}

impl Meter {
    /// A meter with the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    /// A meter with other limits. A stream may be longer than `message_bytes`.
    pub fn with_limits(limits: Limits) -> Self {
        Self { decoder: Decoder::with_limits(limits), ..Self::default() }
    }

    /// Reads a chunk, which may end anywhere.
    ///
    /// # Errors
    ///
    /// Fails as [`Decoder::advance`] does, and if `message_delta`s bring more than 64 KiB of
    /// distinct usage fields. Later calls drop their chunk and give the same error, so a relay can
    /// leave it for [`finish`](Self::finish) to report.
    #[inline]
    pub fn push(&mut self, chunk: Bytes) -> Result<(), Error> {
        self.decoder.push(chunk);
        self.drain()
    }

    /// [`push`](Self::push) for a slice.
    ///
    /// # Errors
    ///
    /// As for `push`.
    #[inline]
    pub fn push_slice(&mut self, chunk: &[u8]) -> Result<(), Error> {
        // In parts, so that the copy stays small however large the slice is.
        chunk.chunks(16 << 10).try_for_each(|part| {
            self.decoder.push_slice(part);
            self.drain()
        })
    }

    /// What has been read so far, once the message has begun. Before `message_stop` its usage is
    /// not [final](flashwire_protocol::Usage::is_final): it is what is known to have been used, and
    /// more may be billed.
    pub fn reading(&self) -> Option<Reading> {
        self.header.is_some().then(|| self.reading_with(Ending::Open))
    }

    /// Gives the final reading, after a body that ended cleanly.
    ///
    /// # Errors
    ///
    /// Fails if the reply was cut short, or as [`push`](Self::push) does. The error's
    /// [`partial`](Error::partial) message has the usage so far.
    pub fn finish(mut self) -> Result<Reading, Error> {
        if let Err(error) = self.read_to_end() {
            let partial = self.header.map(|header| mark_partial(header.into_message()));
            return Err(error.with_partial(partial));
        }
        Ok(self.reading_with(Ending::Complete))
    }

    /// Does what [`finish`](Self::finish) does, but gives a failure as the reading's `ending`.
    pub fn end(mut self) -> Reading {
        let verdict = self.read_to_end();
        self.reading_with(ending_of(verdict, Ending::Cut))
    }

    /// Gives the last reading of a body that broke or was dropped. Its ending is `why`, unless the
    /// reply had failed already or was whole.
    pub fn interrupt(mut self, why: Ending) -> Reading {
        // JSON shows by itself whether it is whole.
        let ending = if self.decoder.is_stopped() || self.decoder.is_json() {
            ending_of(self.read_to_end(), why)
        } else {
            self.drain().map_or_else(Ending::Failed, |()| why)
        };
        self.reading_with(ending)
    }

    fn read_to_end(&mut self) -> Result<(), Error> {
        self.decoder.end();
        self.drain()?;
        self.decoder.verdict()?;
        if let Some(header) = &mut self.header {
            header.complete(self.decoder.state());
        }
        Ok(())
    }

    fn reading_with(&self, ending: Ending) -> Reading {
        let (content_bytes, shows_work) = (self.content_bytes, self.decoder.shows_work());
        let mut reading = Reading { ending, content_bytes, shows_work, ..Reading::default() };
        if let Some(header) = &self.header {
            let message = header.message();
            (reading.id, reading.model) = (message.id.clone(), message.model.clone());
            reading.stop_reason = message.stop_reason.clone();
            reading.usage = header.usage().clone();
        }
        if !matches!(reading.ending, Ending::Open | Ending::Complete) {
            reading.stop_reason = None;
            reading.usage.set_final(false);
        }
        reading
    }

    #[inline]
    fn drain(&mut self) -> Result<(), Error> {
        self.read_events().inspect_err(|_| drop(self.decoder.take_unread()))
    }

    #[inline(always)]
    fn read_events(&mut self) -> Result<(), Error> {
        while self.decoder.advance()? {
            self.content_bytes += self.decoder.content_len() as u64;
            if self.decoder.piece().is_none() {
                self.read_event().map_err(|error| self.decoder.fail(error))?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn read_event(&mut self) -> Result<(), Error> {
        match (self.decoder.event(), &mut self.header) {
            (Event::MessageStart(start), None) => {
                self.header.insert(MessageHeader::new(start)).trim();
            }
            (event @ (Event::MessageDelta(_) | Event::MessageStop(_)), Some(header)) => {
                header.overlay(&event, self.decoder.state())?;
                header.trim();
                self.unmeasured += self.decoder.data().map_or(0, <[u8]>::len);
                // Measuring only now and then keeps the work linear.
                if self.unmeasured > MAX_USAGE_BYTES {
                    self.unmeasured = 0;
                    if header.usage().to_json().len() > MAX_USAGE_BYTES {
                        let what = format!("the usage is larger than {MAX_USAGE_BYTES} bytes");
                        return Err(Error::new(ErrorKind::Limit, what));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The ending that a verdict stands for, where `if_cut` is that of a reply that was cut short.
fn ending_of(verdict: Result<(), Error>, if_cut: Ending) -> Ending {
    match verdict {
        Ok(()) => Ending::Complete,
        Err(error) if error.kind() == ErrorKind::Truncated => if_cut,
        Err(error) => Ending::Failed(error),
    }
}

impl Decoder {
    /// The bytes of text, thinking and tool input that the current event brings.
    #[inline(always)]
    pub fn content_len(&self) -> usize {
        match self.piece() {
            Some((target, _)) if target.field == Field::Signature => 0,
            Some((_, text)) => text.len(),
            None => self.stored_event().map_or(0, content_len),
        }
    }
}

#[inline(never)]
fn content_len(event: &Event<'_>) -> usize {
    let input = match event {
        Event::BlockDelta(BlockDelta { delta: Delta::InputJson(piece), .. }) => piece.text.len(),
        Event::BlockStart(start) => CallStart(&start.content_block).input().len(),
        Event::MessageStart(start) => {
            start.message.content.iter().map(|block| CallStart(block).input().len()).sum()
        }
        _ => 0,
    };
    input + event.text().map_or(0, str::len) + event.thinking().map_or(0, str::len)
}

const MAX_USAGE_BYTES: usize = 64 << 10;
