//! A reply as a `Stream`, for code that needs items that borrow nothing.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flashwire_protocol::Event;
use futures_core::{FusedStream, Stream};

use super::MessageStream;
use crate::client::Reply;
use crate::error::Error;

/// A reply's events, owned. It ends after the last event, or after one error.
#[derive(Debug)]
pub struct EventStream {
    stream: MessageStream,
    ended: bool,
}

impl EventStream {
    pub(super) fn new(stream: MessageStream) -> Self {
        Self { stream, ended: false }
    }

    /// Reads the rest, and gives the whole reply.
    ///
    /// # Errors
    ///
    /// As [`MessageStream::finish`].
    pub async fn finish(self) -> Result<Reply, Error> {
        self.stream.finish().await
    }
}

impl Stream for EventStream {
    type Item = Result<Event<'static>, Error>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let arrived = ready!(self.stream.poll_event(cx));
        self.ended = !matches!(arrived, Ok(true));
        Poll::Ready(
            arrived
                .map(|arrived| arrived.then(|| self.stream.take_event().into_owned()))
                .transpose(),
        )
    }
}

impl FusedStream for EventStream {
    fn is_terminated(&self) -> bool {
        self.ended
    }
}

/// The pieces of a reply's answer, without its reasoning or its calls.
///
/// Like [`Message::answer`](flashwire_protocol::Message::answer), it is checked: if the budget or a
/// refusal cut the answer short, the last item is an error.
#[derive(Debug)]
pub struct TextStream(EventStream);

impl TextStream {
    pub(super) fn new(stream: MessageStream) -> Self {
        Self(EventStream::new(stream))
    }

    /// Reads the rest, and gives the whole reply.
    ///
    /// # Errors
    ///
    /// As [`MessageStream::finish`].
    pub async fn finish(self) -> Result<Reply, Error> {
        self.0.finish().await
    }
}

impl Stream for TextStream {
    type Item = Result<String, Error>;

    #[inline]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let EventStream { stream, ended } = &mut self.0;
        while !*ended {
            let failure = match ready!(stream.poll_event(cx)) {
                Ok(true) => match stream.take_event().text() {
                    Some(text) => return Poll::Ready(Some(Ok(text.to_owned()))),
                    None => continue,
                },
                Ok(false) => stream.reply().and_then(|reply| reply.cut_short()).map(Error::from),
                Err(error) => Some(error),
            };
            *ended = true;
            return Poll::Ready(failure.map(Err));
        }
        Poll::Ready(None)
    }
}

impl FusedStream for TextStream {
    fn is_terminated(&self) -> bool {
        self.0.ended
    }
}
