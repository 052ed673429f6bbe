use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use anyhow::Result;
use bytes::Bytes;
use eventsource_stream::Eventsource;
use futures_util::{Stream, stream};
use sse_core::{SseDecoder, SseEvent};
use sse_stream::SseByteStream;

/// A crate that splits an event stream into frames.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    SseCore,
    SseStream,
    EventsourceStream,
}

impl Framing {
    /// The two that vie for first place.
    pub const FASTEST: [Self; 2] = [Self::SseCore, Self::SseStream];

    pub fn name(self) -> &'static str {
        match self {
            Self::SseCore => "sse-core",
            Self::SseStream => "sse-stream",
            Self::EventsourceStream => "eventsource-stream",
        }
    }

    /// The name of this crate together with one that reads JSON.
    pub fn with(self, json: &str) -> String {
        format!("{} + {json}", self.name())
    }

    /// Calls `each` with the name and the data of every frame.
    pub fn frames(
        self,
        chunks: Vec<Bytes>,
        mut each: impl FnMut(&str, &str) -> Result<()>,
    ) -> Result<()> {
        let as_stream = |chunks: Vec<_>| stream::iter(chunks.into_iter().map(Ok::<_, Infallible>));
        match self {
            Self::SseCore => {
                let mut decoder = SseDecoder::new();
                for mut chunk in chunks {
                    while let Some(event) = decoder.next(&mut chunk) {
                        if let SseEvent::Message(frame) = event? {
                            each(&frame.event, &frame.data)?;
                        }
                    }
                }
                Ok(())
            }
            Self::SseStream => drain(SseByteStream::new(as_stream(chunks)), |frame| {
                let frame = frame?;
                let name = frame.event.as_deref().unwrap_or_default();
                frame.data.as_deref().map_or(Ok(()), |data| each(name, data))
            }),
            Self::EventsourceStream => drain(as_stream(chunks).eventsource(), |frame| {
                let frame = frame?;
                each(&frame.event, &frame.data)
            }),
        }
    }
}

/// Polls a stream that is always ready, without the cost of a runtime.
fn drain<S: Stream>(stream: S, mut each: impl FnMut(S::Item) -> Result<()>) -> Result<()> {
    let mut stream = pin!(stream);
    let mut cx = Context::from_waker(Waker::noop());
    loop {
        match stream.as_mut().poll_next(&mut cx) {
            Poll::Ready(Some(item)) => each(item)?,
            Poll::Ready(None) => return Ok(()),
            Poll::Pending => {}
        }
    }
}
