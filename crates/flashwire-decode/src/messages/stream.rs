use std::{
    error, fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use flashwire_protocol::Event;
use futures_core::{FusedStream, Stream};

use super::{decoder::Decoder, error::Error, limits::Limits};

/// The events of a body that arrives as a [`Stream`] of byte chunks, on any runtime.
///
/// It is itself a `Stream` of owned events; [`next_event`](Self::next_event) lends them instead. It
/// ends without an error only if the reply was complete. Wrap a body that is not `Unpin` in
/// `Box::pin`.
#[derive(Debug)]
pub struct EventStream<S> {
    body: S,
    decoder: Decoder,
    state: State,
}

impl<S, B, E> EventStream<S>
where
    S: Stream<Item = Result<B, E>> + Unpin,
    B: Into<Bytes>,
{
    /// Decodes `body` with the default [`Limits`].
    pub fn new(body: S) -> Self {
        Self::with_limits(body, Limits::default())
    }

    /// Decodes `body` with other limits.
    pub fn with_limits(body: S, limits: Limits) -> Self {
        Self { body, decoder: Decoder::with_limits(limits), state: State::Reading }
    }

    /// Waits for the next event, or returns `None` once the reply is complete.
    ///
    /// Cancel safe: dropping the future loses no event.
    ///
    /// # Errors
    ///
    /// Fails if the body does before `message_stop`, or as [`Decoder::advance`] does, or if the
    /// reply was cut short. Later calls return `None`.
    pub async fn next_event(&mut self) -> Result<Option<Event<'_>>, StreamError<E>> {
        let advanced = poll_fn(|cx| self.poll_advance(cx)).await?;
        Ok(advanced.then(|| self.decoder.event()))
    }

    /// The decoder, for the current frame's bytes and the anomalies.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    #[inline]
    fn poll_advance(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, StreamError<E>>> {
        let ending = loop {
            if self.state == State::Finished {
                break Ok(());
            }
            match self.decoder.advance() {
                Ok(true) => return Poll::Ready(Ok(true)),
                Ok(false) if self.state == State::Reading => {}
                Ok(false) => break self.decoder.verdict().map_err(StreamError::Decode),
                Err(error) => break Err(StreamError::Decode(error)),
            }
            match ready!(Pin::new(&mut self.body).poll_next(cx)) {
                Some(Ok(chunk)) => self.decoder.push(chunk.into()),
                Some(Err(_)) if self.decoder.is_stopped() => {
                    break self.decoder.verdict().map_err(StreamError::Decode);
                }
                Some(Err(error)) => break Err(StreamError::Body(error)),
                None => {
                    self.decoder.end();
                    self.state = State::Draining;
                }
            }
        };
        self.state = State::Finished;
        Poll::Ready(ending.map(|()| false))
    }
}

impl<S, B, E> Stream for EventStream<S>
where
    S: Stream<Item = Result<B, E>> + Unpin,
    B: Into<Bytes>,
{
    type Item = Result<Event<'static>, StreamError<E>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let advanced = ready!(self.poll_advance(cx));
        let event = advanced.map(|advanced| advanced.then(|| self.decoder.event().into_owned()));
        Poll::Ready(event.transpose())
    }
}

impl<S, B, E> FusedStream for EventStream<S>
where
    S: Stream<Item = Result<B, E>> + Unpin,
    B: Into<Bytes>,
{
    fn is_terminated(&self) -> bool {
        self.state == State::Finished
    }
}

/// Why an [`EventStream`] failed. It displays as the error inside it.
#[derive(Debug)]
#[expect(clippy::exhaustive_enums, reason = "a failure comes from one of the two layers")]
pub enum StreamError<E> {
    /// The stream of chunks failed.
    Body(E),
    /// The reply did.
    Decode(Error),
}

impl<E: fmt::Display> fmt::Display for StreamError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(error) => error.fmt(f),
            Self::Decode(error) => error.fmt(f),
        }
    }
}

impl<E: error::Error> error::Error for StreamError<E> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match self {
            Self::Body(error) => error.source(),
            Self::Decode(error) => error.source(),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum State {
    Reading,
    /// The body has ended, and must not be polled again.
    Draining,
    Finished,
}
