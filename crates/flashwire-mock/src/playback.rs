//! A response's body, played chunk by chunk with its faults.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::activity::InProgress;

pub(crate) type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// What happens in place of the rest of a body.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Interruption {
    Cut,
    Silence,
    Pings(Duration),
}

pub(crate) struct Playback {
    chunks: VecDeque<Bytes>,
    drip: Duration,
    started: bool,
    interruption: Option<Interruption>,
    written: Option<oneshot::Receiver<()>>,
    in_progress: InProgress,
}

impl Playback {
    pub(crate) fn new(chunks: Vec<Bytes>, drip: Duration, in_progress: InProgress) -> Self {
        let chunks = chunks.into();
        Self { chunks, drip, started: false, interruption: None, written: None, in_progress }
    }

    pub(crate) fn interrupt(&mut self, after: usize, interruption: Interruption) {
        let mut left = after;
        self.chunks.retain_mut(|chunk| {
            let kept = chunk.len().min(left);
            left -= kept;
            // A ping in the middle of an event would be no ping.
            if !matches!(interruption, Interruption::Pings(_)) {
                chunk.truncate(kept);
            }
            kept > 0
        });
        if matches!(interruption, Interruption::Cut) {
            let (last, written) =
                self.in_progress.track(self.chunks.pop_back().unwrap_or_default());
            self.chunks.push_back(last);
            self.written = Some(written);
        }
        self.interruption = Some(interruption);
    }

    pub(crate) fn into_body(self) -> Body {
        let frames = stream::unfold(self, |mut playback| async {
            Some((playback.next().await?.map(Frame::data), playback))
        });
        StreamBody::new(frames.boxed())
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        if let Some(chunk) = self.chunks.pop_front().filter(|chunk| !chunk.is_empty()) {
            if std::mem::replace(&mut self.started, true) && !self.drip.is_zero() {
                sleep(self.drip).await;
            }
            return Some(Ok(chunk));
        }
        match self.interruption? {
            Interruption::Cut => {
                _ = self.written.take()?.await;
                Some(Err(io::Error::other("the script cuts the body here")))
            }
            Interruption::Silence => pending().await,
            Interruption::Pings(interval) => {
                sleep(interval).await;
                Some(Ok(Bytes::from_static(b"event: ping\ndata: {\"type\":\"ping\"}\n\n")))
            }
        }
    }
}
