use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

use super::{
    limits::Limits,
    meter::Meter,
    reading::{Ending, Reading},
};

pin_project_lite::pin_project! {
    /// A response body that is metered as it passes through.
    ///
    /// It wraps any [`Body`], hyper's and reqwest's too. Each frame goes on at once and unchanged,
    /// whatever it holds, and so do trailers and errors. Its function is called exactly once: when
    /// the body ends or fails, or else when it is dropped, as it is when the caller hangs up.
    ///
    /// A compressed body cannot be read, so ask the upstream for `accept-encoding: identity`.
    ///
    /// ```
    /// use flashwire_decode::{Ending, MeteredBody};
    /// # use http_body_util::{BodyExt, Full};
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
    /// # let reply = r#"{"stop_reason":"end_turn","usage":{"input_tokens":5,"output_tokens":7}}"#;
    /// # let upstream = hyper::Response::new(Full::new(reply.as_bytes()));
    ///
    /// let (ledger, entries) = std::sync::mpsc::channel();
    /// let response = upstream.map(|body| MeteredBody::new(body, move |reading| _ = ledger.send(reading)));
    /// # assert_eq!(response.collect().await.unwrap().to_bytes(), reply);
    ///
    /// // Once the response has been sent:
    /// let reading = entries.recv().unwrap();
    /// assert_eq!((reading.ending, reading.usage.total_tokens()), (Ending::Complete, 12));
    /// # });
    /// ```
    pub struct MeteredBody<B, F>
    where
        F: FnOnce(Reading),
    {
        #[pin]
        body: B,
        reporter: Reporter<F>,
    }
}

impl<B: Body, F: FnOnce(Reading)> MeteredBody<B, F> {
    /// Meters `body` with the default [`Limits`], and gives the reading to `on_end`.
    pub fn new(body: B, on_end: F) -> Self {
        Self::with_limits(body, Limits::default(), on_end)
    }

    /// Meters `body` with other limits. A body that is past one still goes on whole.
    pub fn with_limits(body: B, limits: Limits, on_end: F) -> Self {
        let mut reporter = Reporter(Some((Box::new(Meter::with_limits(limits)), on_end)));
        // A server never polls a body that says it has ended.
        if body.is_end_stream() {
            reporter.report(Meter::end);
        }
        Self { body, reporter }
    }
}

impl<B: Body, F: FnOnce(Reading)> Body for MeteredBody<B, F> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let mut this = self.project();
        let frame = match ready!(this.body.as_mut().poll_frame(cx)) {
            Some(Ok(frame)) => frame.map_data(|mut data| data.copy_to_bytes(data.remaining())),
            Some(Err(error)) => {
                this.reporter.report(|meter| meter.interrupt(Ending::Cut));
                return Poll::Ready(Some(Err(error)));
            }
            None => {
                this.reporter.report(Meter::end);
                return Poll::Ready(None);
            }
        };
        if let (Some(chunk), Some((meter, _))) = (frame.data_ref(), &mut this.reporter.0) {
            // The meter keeps the error for the reading.
            let _ = meter.push(chunk.clone());
        }
        if frame.is_trailers() || this.body.is_end_stream() {
            this.reporter.report(Meter::end);
        }
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B, F: FnOnce(Reading)> fmt::Debug for MeteredBody<B, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MeteredBody").finish_non_exhaustive()
    }
}

/// The meter and the function, until the one report has been made.
struct Reporter<F: FnOnce(Reading)>(Option<(Box<Meter>, F)>);

impl<F: FnOnce(Reading)> Reporter<F> {
    fn report(&mut self, read: impl FnOnce(Meter) -> Reading) {
        if let Some((meter, on_end)) = self.0.take() {
            on_end(read(*meter));
        }
    }
}

impl<F: FnOnce(Reading)> Drop for Reporter<F> {
    fn drop(&mut self) {
        self.report(|meter| meter.interrupt(Ending::Dropped));
    }
}
