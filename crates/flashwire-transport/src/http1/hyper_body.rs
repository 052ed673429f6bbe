use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;

use super::exchange::Exchange;
use crate::Error;
use crate::pool::Home;

/// A response body that hyper reads: the general case.
pub(crate) struct HyperBody {
    /// Gone once the body has ended.
    exchange: Option<Exchange>,
    incoming: Incoming,
    home: Home,
    idle_lifetime: Duration,
}

impl HyperBody {
    pub(super) fn new(
        exchange: Exchange,
        incoming: Incoming,
        home: Home,
        idle_lifetime: Duration,
    ) -> Self {
        let mut body = Self { exchange: Some(exchange), incoming, home, idle_lifetime };
        body.finish_if_whole();
        body
    }

    pub(crate) fn poll_data(&mut self, cx: &Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        while let Some(exchange) = &mut self.exchange {
            match ready!(exchange.poll_frame(cx, &mut self.incoming)) {
                Some(Ok(frame)) => {
                    if let Ok(data) = frame.into_data() {
                        self.finish_if_whole();
                        return Poll::Ready(Some(Ok(data)));
                    }
                }
                Some(Err(error)) => {
                    return Poll::Ready(Some(Err(self.home.origin().cut_short(error))));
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
        if let Some(socket) = self.exchange.take().and_then(Exchange::into_reusable) {
            self.home.put(socket, self.idle_lifetime);
        }
    }
}
