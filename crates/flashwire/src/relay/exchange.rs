//! One request to the upstream, which gives exactly one receipt however it ends.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flashwire_protocol::ErrorKind;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::{OnEnd, Relay};
use crate::{Client, Delivery, Error, Hook, RawStream, Receipt};

pub(super) struct Exchange {
    state: State,
    pub(super) client: Client,
    model: String,
    /// Set if it is to read on after a hang-up.
    drain: Option<Arc<HangUp>>,
    on_end: Option<OnEnd>,
}

enum State {
    Opening(BoxFuture<'static, Result<RawStream, Error>>),
    Flowing(Box<RawStream>),
    Ended,
}

impl Exchange {
    pub(super) fn new(Relay { client, request, drain, on_end }: Relay) -> Self {
        let drain = drain.then(|| Arc::new(HangUp::default()));
        let mut sender = request.client(client.clone());
        if let Some(hang_up) = &drain {
            sender = sender.with(|options| options.hook(hang_up.clone()));
        }
        let model = request.body.model().to_owned();
        let opening =
            Box::pin(async move { sender.send_raw(&request.body, request.query()).await });
        Self { state: State::Opening(opening), client, model, drain, on_end }
    }

    /// Waits until no retry is possible any more.
    pub(super) async fn open(&mut self) -> Result<&RawStream, Error> {
        if let State::Opening(opening) = &mut self.state {
            match opening.await {
                Ok(stream) => self.state = State::Flowing(Box::new(stream)),
                Err(error) => {
                    self.state = State::Ended;
                    self.report(Receipt::of_failure(&self.model, error.clone()));
                    return Err(error);
                }
            }
        }
        match &self.state {
            State::Flowing(stream) => Ok(stream),
            _ => Err(Error::new(ErrorKind::Misuse, "the exchange has ended")),
        }
    }

    /// The reply's next bytes. It gives `None` after an error.
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let State::Flowing(stream) = &mut self.state else { return Poll::Ready(Ok(None)) };
        let next = ready!(stream.poll_next(cx));
        if !matches!(next, Ok(Some(_))) {
            self.end();
        }
        Poll::Ready(next)
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    fn end(&mut self) {
        match mem::replace(&mut self.state, State::Ended) {
            State::Opening(opening) => {
                drop(opening);
                let error = Error::new(ErrorKind::Cancelled, "the caller hung up before any reply");
                self.report(Receipt::of_failure(
                    &self.model,
                    error.with_delivery(Delivery::Unknown),
                ));
            }
            State::Flowing(stream) => self.report(stream.into_receipt()),
            State::Ended => {}
        }
    }

    fn report(&mut self, receipt: Receipt) {
        if let Some(on_end) = self.on_end.take() {
            on_end(receipt);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (Some(hang_up), Ok(runtime), Some(_)) =
            (self.drain.take(), Handle::try_current(), &self.on_end)
        else {
            return self.end();
        };
        hang_up.0.notify_one();
        let mut rest = Self {
            state: mem::replace(&mut self.state, State::Ended),
            client: self.client.clone(),
            model: mem::take(&mut self.model),
            drain: None,
            on_end: self.on_end.take(),
        };
        runtime.spawn(async move {
            if rest.open().await.is_ok() {
                while let Ok(Some(_)) = rest.next().await {}
            }
        });
    }
}

/// Draining finishes the attempt that is under way, but starts no other for a caller who has gone.
#[derive(Default)]
struct HangUp(Notify);

impl Hook for HangUp {
    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.notified())
    }
}
