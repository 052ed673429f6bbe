use bytes::Bytes;
use flashwire_protocol::{ErrorKind, Event, Message, StopReason, Usage};

use super::{
    decoder::Decoder,
    error::Error,
    header::{MessageHeader, mark_partial},
    limits::Limits,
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
}

impl Meter {
    /// A meter with the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    /// A meter with other limits. A stream may be longer than `message_bytes`.
    pub fn with_limits(limits: Limits) -> Self {
        Self { decoder: Decoder::with_limits(limits), header: None, unmeasured: 0 }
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
    /// not [final](Usage::is_final): it is what is known to have been used, and more may be billed.
    pub fn reading(&self) -> Option<Reading> {
        let header = self.header.as_ref()?;
        let Message { id, model, stop_reason, .. } = header.message();
        Some(Reading {
            id: id.clone(),
            model: model.clone(),
            stop_reason: stop_reason.clone(),
            usage: header.usage().clone(),
        })
    }

    /// Gives the final reading, after a body that ended cleanly.
    ///
    /// # Errors
    ///
    /// Fails if the reply was cut short, or as [`push`](Self::push) does. The error's
    /// [`partial`](Error::partial) message has the usage so far.
    pub fn finish(mut self) -> Result<Reading, Error> {
        self.decoder.end();
        if let Err(error) = self.drain().and_then(|()| self.decoder.verdict()) {
            let partial = self.header.map(|header| mark_partial(header.into_message()));
            return Err(error.with_partial(partial));
        }
        if let Some(header) = &mut self.header {
            header.complete(self.decoder.state());
        }
        Ok(self.reading().unwrap_or_default())
    }

    fn drain(&mut self) -> Result<(), Error> {
        self.read_events().inspect_err(|_| drop(self.decoder.take_unread()))
    }

    #[inline(always)]
    fn read_events(&mut self) -> Result<(), Error> {
        while self.decoder.advance()? {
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

/// What a [`Meter`] has read.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The message's id.
    pub id: String,
    /// The model that answered.
    pub model: String,
    /// Why it stopped.
    pub stop_reason: Option<StopReason>,
    /// The tokens that it used. Ask [`Usage::is_final`] before billing them as all.
    pub usage: Usage,
}

const MAX_USAGE_BYTES: usize = 64 << 10;
