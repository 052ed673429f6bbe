//! One request to the upstream, which gives exactly one receipt however it ends.

use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flashwire_protocol::ErrorKind;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::{Forwarded, OnEnd, Relay, abandoned};
use crate::{Attempt, Client, Delivery, Error, Hook, RawStream, Receipt};

pub(super) struct Exchange {
    state: State,
    pub(super) client: Client,
    model: String,
    watch: Arc<Watch>,
    /// Whether to read on after a hang-up.
    drain: bool,
    abandoned: Option<abandoned::Entry>,
    on_end: Option<OnEnd>,
}

enum State {
    Opening(BoxFuture<'static, Result<RawStream, Error>>, Arc<Forwarded>),
    Flowing(Box<RawStream>),
    Ended,
}

impl Exchange {
    pub(super) fn new(Relay { client, request, drain, on_end }: Relay) -> Self {
        let (request, watch) = (Arc::new(request), Arc::<Watch>::default());
        let opening = Box::pin(send(client.clone(), request.clone(), watch.clone()));
        let model = request.body.model().to_owned();
        Self {
            state: State::Opening(opening, request),
            client,
            model,
            watch,
            drain,
            abandoned: None,
            on_end,
        }
    }

    /// Waits until no retry is possible any more.
    pub(super) async fn open(&mut self) -> Result<&RawStream, Error> {
        if let State::Opening(opening, _) = &mut self.state {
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

    /// Whether the bytes that it gave last are the whole reply as JSON.
    pub(super) fn is_json(&self) -> bool {
        matches!(&self.state, State::Flowing(stream) if stream.is_json())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    fn end(&mut self) {
        match mem::replace(&mut self.state, State::Ended) {
            State::Opening(opening, _) => {
                drop(opening);
                let Seen { delivery, receipt } = mem::take(&mut *self.watch.seen());
                let error = Error::new(ErrorKind::Cancelled, "the caller hung up before any reply");
                let error = error.with_delivery(delivery.unwrap_or(Delivery::NotSent));
                self.report(receipt.unwrap_or_else(|| Receipt::of_failure(&self.model, error)));
            }
            State::Flowing(stream) => self.report(stream.into_receipt()),
            State::Ended => {}
        }
    }

    fn report(&mut self, receipt: Receipt) {
        let is_free = receipt.error.as_ref().is_some_and(|error| !error.may_be_billed());
        self.abandoned.take().filter(|_| is_free).into_iter().for_each(abandoned::forget);
        if let Some(on_end) = self.on_end.take() {
            on_end(receipt);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let (State::Opening(_, request), None) = (&self.state, self.abandoned) {
            self.abandoned = Some(abandoned::remember(&self.client, request));
        }
        let (true, Ok(runtime), Some(_)) = (self.drain, Handle::try_current(), &self.on_end) else {
            return self.end();
        };
        self.watch.hung_up.notify_one();
        let mut rest = Self {
            state: mem::replace(&mut self.state, State::Ended),
            client: self.client.clone(),
            model: mem::take(&mut self.model),
            watch: self.watch.clone(),
            drain: false,
            abandoned: self.abandoned,
            on_end: self.on_end.take(),
        };
        runtime.spawn(async move {
            if rest.open().await.is_ok() {
                while let Ok(Some(_)) = rest.next().await {}
            }
        });
    }
}

async fn send(
    client: Client,
    request: Arc<Forwarded>,
    watch: Arc<Watch>,
) -> Result<RawStream, Error> {
    if abandoned::is_sent_again(&client, &request) {
        let why = "the SDK gave this request up and sent it again, but the first may be billed. \
            Give the SDK a longer timeout, or stream";
        return Err(Error::new(ErrorKind::InvalidRequest, why));
    }
    let client = client.with(|options| request.apply(options).hook(watch.clone()));
    let on_drop = |receipt| watch.seen().receipt = Some(receipt);
    client.send_raw_watched(&request.body, request.query(), &on_drop).await
}

/// What outlives a request that is dropped before it has opened.
#[derive(Default)]
struct Watch {
    hung_up: Notify,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The furthest that any attempt came.
    delivery: Option<Delivery>,
    /// Of a reply that had begun.
    receipt: Option<Receipt>,
}

impl Watch {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hook for Watch {
    fn ended(&self, attempt: &Attempt<'_>) {
        let mut seen = self.seen();
        seen.delivery = seen.delivery.max(Some(attempt.delivery()));
    }

    /// Draining finishes the attempt that is under way, but starts no other for a caller who has gone.
    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.hung_up.notified())
    }
}
