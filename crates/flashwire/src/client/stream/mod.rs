//! A reply, event by event.

mod adapters;
mod hold;
mod outline;
mod raw;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use flashwire_decode::{Anomaly, Decoded, MessageDecoder};
use flashwire_protocol::{ErrorKind, Event, Message, Place};
use http::HeaderMap;

pub use self::adapters::{EventStream, TextStream};
pub use self::raw::RawStream;
pub(super) use self::raw::with_query;
use super::Reply;
use crate::call::{Accepted, InFlight, ReplyBody, Response, Trace};
use crate::error::{Delivery, Error, ResponseHead};

/// A reply that is arriving. It builds the message while you watch the events.
///
/// Dropping it ends the request.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
/// let mut stream = client.stream(&request).await?;
/// while let Some(event) = stream.next().await? {
///     print!("{}", event.text().unwrap_or_default());
/// }
/// stream.finish().await?.answer()?; // fails if the text was cut short
/// # Ok(()) }
/// ```
pub struct MessageStream {
    /// Boxed, since every future that the stream passes through would otherwise copy its size.
    decoder: Box<MessageDecoder>,
    state: State,
    /// Events that came while a retry was still possible.
    held: VecDeque<Event<'static>>,
    asked_for_events: bool,
    attempts: u32,
    /// What became of the attempts before this one.
    earlier: Delivery,
    in_flight: InFlight,
    trace: Trace,
}

impl MessageStream {
    /// Reads up to the first content block, or the ending.
    pub(super) async fn open(
        response: Response,
        asked_for_events: bool,
        opening: Opening,
    ) -> Result<Self, Error> {
        /// A server that sends this many events with no content forfeits its retry.
        const MOST_HELD: usize = 16;

        let mut stream = Self {
            decoder: MessageDecoder::with_limits(response.settings.limits).into(),
            state: State::Reading(Box::new(ReplyBody::new(response))),
            held: VecDeque::new(),
            asked_for_events,
            // A failure here belongs to one attempt, and the call accounts for that.
            attempts: 0,
            earlier: Delivery::NotSent,
            in_flight: InFlight::default(),
            trace: Trace::default(),
        };
        while !stream.decoder.has_content()
            && stream.held.len() < MOST_HELD
            && poll_fn(|cx| stream.poll_advance(cx, Consumer::Client)).await?
        {
            let event = stream.scrubbed_event();
            let another_ping =
                matches!((&event, stream.held.back()), (Event::Ping(_), Some(Event::Ping(_))));
            if opening == Opening::Replayed && !another_ping {
                let event = event.into_owned();
                stream.held.push_back(event);
            }
        }
        Ok(stream)
    }

    /// Takes over from the call, which will make no further attempt.
    pub(super) fn accept(accepted: Accepted<Self>, trace: Trace) -> Self {
        let Accepted { value, attempts, earlier, in_flight } = accepted;
        let mut stream = Self { attempts, earlier, in_flight, trace, ..value };
        match stream.state {
            State::Reading(..) => stream.trace.content_began(),
            _ => stream.settle(),
        }
        stream
    }

    /// Waits for the next event, or returns `None` once the reply is complete.
    ///
    /// A delta's text borrows from the stream, so this allocates nothing. It is cancel safe:
    /// dropping the future loses no event, and does not restart a clock.
    ///
    /// # Errors
    ///
    /// Fails if the reply breaks off, is malformed, or reports a failure. Later calls, and
    /// [`finish`](Self::finish), give the same error.
    #[inline]
    pub async fn next(&mut self) -> Result<Option<Event<'_>>, Error> {
        let arrived = poll_fn(|cx| self.poll_event(cx)).await?;
        Ok(arrived.then(|| self.take_event()))
    }

    /// Reads the rest, and gives the whole reply.
    ///
    /// # Errors
    ///
    /// Fails unless the reply arrived complete. [`Error::partial`] has what came of it.
    pub async fn finish(mut self) -> Result<Reply, Error> {
        poll_fn(|cx| {
            while ready!(self.poll_advance(cx, Consumer::Client))? {}
            Poll::Ready(Ok::<_, Error>(()))
        })
        .await?;
        match self.state {
            State::Ended(reply) => Ok(*reply),
            _ => unreachable!("`poll_advance` gives false only once the reply is complete"),
        }
    }

    /// Ends the request now, and gives what has come of the reply.
    ///
    /// Unless the reply was complete, this is like an [`Error::partial`]: it is no answer, a call
    /// that had not ended is incomplete, and its usage is not final.
    pub fn end_early(mut self) -> Message {
        if let State::Reading(body) = &self.state {
            if self.decoder.is_stopped() {
                self.decoder.end();
                // A failure is kept in the state.
                let _ = self.conclude();
            } else {
                let error = Error::new(ErrorKind::Cancelled, "the reply was ended early");
                self.fail(body.response.broken(error, self.decoder.shows_work()));
            }
        }
        match self.state {
            State::Ended(reply) => reply.into_message(),
            State::Failed(error) => error.partial().cloned().unwrap_or_default(),
            State::Reading(..) => unreachable!("it has concluded or failed"),
        }
    }

    /// The events as an owned [`Stream`](futures_core::Stream), at the cost of a copy of each delta.
    pub fn into_events(self) -> EventStream {
        EventStream::new(self)
    }

    /// The answer's text as an owned [`Stream`](futures_core::Stream).
    pub fn into_text(self) -> TextStream {
        TextStream::new(self)
    }

    /// The id to quote to the provider.
    pub fn request_id(&self) -> Option<&str> {
        self.head()?.request_id()
    }

    /// The response's headers. After a failure, they are in the error.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.head().map(|head| &head.headers)
    }

    fn head(&self) -> Option<&ResponseHead> {
        match &self.state {
            State::Reading(body) => Some(&body.response.head),
            State::Ended(reply) => Some(&reply.head),
            State::Failed(_) => None,
        }
    }

    fn reply(&self) -> Option<&Reply> {
        match &self.state {
            State::Ended(reply) => Some(reply),
            _ => None,
        }
    }

    /// Whether there is an event for [`take_event`](Self::take_event).
    #[inline]
    pub(crate) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        if self.held.is_empty() {
            self.poll_advance(cx, Consumer::Caller)
        } else {
            Poll::Ready(Ok(true))
        }
    }

    #[inline]
    pub(crate) fn take_event(&mut self) -> Event<'_> {
        self.held.pop_front().unwrap_or_else(|| self.scrubbed_event())
    }

    #[inline]
    fn scrubbed_event(&self) -> Event<'_> {
        let mut event = self.decoder.event();
        event.scrub(|text, place| self.remove_secrets(text, place));
        event
    }

    fn remove_secrets(&self, text: &str, place: Place) -> Option<String> {
        let State::Reading(body) = &self.state else { return None };
        body.response.settings.secrets.remove_from_reply(text, place)
    }

    #[inline]
    fn poll_advance(
        &mut self,
        cx: &mut Context<'_>,
        consumer: Consumer,
    ) -> Poll<Result<bool, Error>> {
        while !self.advance_buffered(consumer)? {
            if !ready!(self.poll_refill(cx))? {
                return Poll::Ready(Ok(false));
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Moves to the next event of the bytes that have already arrived.
    #[inline]
    fn advance_buffered(&mut self, consumer: Consumer) -> Result<bool, Error> {
        let State::Reading(body) = &mut self.state else { return Ok(false) };
        let clock = &mut body.response.clock;
        match self.decoder.advance() {
            Ok(false) => Ok(false),
            Ok(true) => {
                if self.decoder.is_progress() {
                    clock.advanced();
                } else {
                    clock.idled();
                    if consumer == Consumer::Caller {
                        clock.pause();
                    }
                }
                Ok(true)
            }
            Err(error) if body.reads_on(&error, || self.decoder.take_unread()) => Ok(false),
            Err(error) => Err(self.fail_decoding(error)),
        }
    }

    /// Whether an event can be taken without waiting, and so without a runtime.
    #[cfg(feature = "blocking")]
    #[inline]
    pub(crate) fn has_event(&mut self) -> Result<bool, Error> {
        Ok(!self.held.is_empty() || self.advance_buffered(Consumer::Caller)?)
    }

    /// Gives the decoder more to work on, or false once the reply is complete.
    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        let body = match &mut self.state {
            State::Reading(body) if body.is_over() => {
                return Poll::Ready(self.conclude().map(|()| false));
            }
            State::Reading(body) => body,
            State::Ended(_) => return Poll::Ready(Ok(false)),
            State::Failed(error) => return Poll::Ready(Err(error.clone())),
        };
        self.held.shrink_to_fit();
        match ready!(body.poll_chunk(cx, self.decoder.decoder())) {
            Ok(Some(chunk)) => self.decoder.push(chunk),
            Ok(None) => self.decoder.end(),
            Err(error) => return Poll::Ready(Err(self.fail(error))),
        }
        Poll::Ready(Ok(true))
    }

    fn conclude(&mut self) -> Result<(), Error> {
        let surprise = match (self.asked_for_events, self.decoder.is_json()) {
            (true, true) => Some(Anomaly::JsonInsteadOfStream),
            (false, false) => Some(Anomaly::StreamInsteadOfJson),
            _ => None,
        };
        let mut decoded =
            mem::take(&mut *self.decoder).finish().map_err(|error| self.fail_decoding(error))?;
        decoded.anomalies.extend(surprise);
        if matches!(&self.state, State::Reading(body) if body.is_abandoned()) {
            decoded.anomalies.push(Anomaly::PingsAfterStopReason);
        }
        decoded.message.scrub(|text, place| self.remove_secrets(text, place));
        for anomaly in &mut decoded.anomalies {
            anomaly.scrub(|text| self.remove_secrets(text, Place::Other));
        }
        if let State::Reading(body) = &mut self.state {
            let headers = mem::take(&mut body.response.head.headers);
            let head = ResponseHead { headers, ..body.response.head };
            let Decoded { message, anomalies } = decoded;
            self.state = State::Ended(Box::new(Reply { message, anomalies, head, attempts: 0 }));
            self.settle();
        }
        Ok(())
    }

    #[cold]
    fn fail_decoding(&mut self, error: flashwire_decode::Error) -> Error {
        let State::Reading(body) = &self.state else { return error.into() };
        self.fail(body.undecodable(error))
    }

    #[cold]
    fn fail(&mut self, mut error: Error) -> Error {
        if let Some(partial) = mem::take(&mut *self.decoder).into_partial()
            && error.partial().is_none_or(|salvaged| salvaged.content.is_empty())
            && let State::Reading(body) = &self.state
        {
            error = body.response.with_partial(error, Some(partial));
        }
        error = error.with_attempts(self.attempts).with_delivery(self.earlier);
        self.state = State::Failed(error.clone());
        self.settle();
        error
    }

    /// Tells the pacer, the hooks and the span how the reply ended.
    fn settle(&mut self) {
        let (in_flight, trace) = (mem::take(&mut self.in_flight), mem::take(&mut self.trace));
        match &mut self.state {
            State::Ended(reply) => {
                reply.attempts = self.attempts;
                if self.earlier.may_be_billed() {
                    reply.anomalies.push(Anomaly::EarlierAttemptMayBeBilled);
                }
                in_flight.succeeded(&reply.usage);
                trace.succeeded(reply, self.attempts);
            }
            State::Failed(error) => {
                in_flight.failed(error);
                trace.failed(error);
            }
            State::Reading(..) => {}
        }
    }
}

impl fmt::Debug for MessageStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageStream")
            .field("request_id", &self.request_id())
            .finish_non_exhaustive()
    }
}

/// What becomes of the events up to the first content block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    Replayed,
    Skipped,
}

enum State {
    Reading(Box<ReplyBody>),
    Ended(Box<Reply>),
    Failed(Error),
}

/// Who takes the events. The caller's time with them does not count against the server.
#[derive(Clone, Copy, PartialEq)]
enum Consumer {
    Caller,
    Client,
}
