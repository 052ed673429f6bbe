use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;

use super::round_trip::RoundTrip;
use crate::Error;
use crate::pool::{PoolHandle, ReplyKind};

/// A response body that hyper reads: the general case.
pub(crate) struct HyperBody {
    /// Gone once the body has ended.
    round_trip: Option<RoundTrip>,
    incoming: Incoming,
    pool: PoolHandle,
    reuse: Option<ReplyKind>,
}

impl HyperBody {
    pub(super) fn new(
        round_trip: RoundTrip,
        incoming: Incoming,
        pool: PoolHandle,
        reuse: Option<ReplyKind>,
    ) -> Self {
        let mut body = Self { round_trip: Some(round_trip), incoming, pool, reuse };
        body.finish_if_whole();
        body
    }

    pub(crate) fn poll_data(&mut self, cx: &Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        while let Some(round_trip) = &mut self.round_trip {
            match ready!(round_trip.poll_frame(cx, &mut self.incoming)) {
                Some(Ok(frame)) => {
                    if let Ok(data) = frame.into_data() {
                        self.finish_if_whole();
                        return Poll::Ready(Some(Ok(data)));
                    }
                }
                Some(Err(error)) => {
                    return Poll::Ready(Some(Err(self.pool.origin().cut_short(error))));
                }
                None => self.finish(),
            }
        }
        Poll::Ready(None)
    }

    pub(crate) fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }

    /// A caller who knows the length has no reason to poll past the last byte.
    fn finish_if_whole(&mut self) {
        if self.incoming.is_end_stream() {
            self.finish();
        }
    }

    fn finish(&mut self) {
        if let Some(socket) = self.round_trip.take().and_then(RoundTrip::into_reusable) {
            self.pool.put(socket, self.reuse);
        }
    }
}
