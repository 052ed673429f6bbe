use std::fmt;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use flashwire_protocol::{ErrorKind, Request};
use futures_core::Stream;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, pending};
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep};

use super::{Bulk, Halt, Terms};
use crate::{Error, Reply};

/// The results of [`Bulk::send`], in the order in which they arrive.
///
/// Requests run as tasks of the current tokio runtime, so a slow reader stalls none of them. New
/// ones start only while it is polled. Dropping it ends those in flight.
#[must_use = "nothing is sent unless the results are polled"]
pub struct Results<S, Id> {
    bulk: Bulk,
    items: Option<Pin<Box<S>>>,
    sending: JoinSet<(Item<Id>, Result<Reply, Error>)>,
    /// Items that were refused as too fast. They hold no place in `sending`, so that one which is
    /// always refused starves no other.
    resting: JoinSet<(Item<Id>, Error)>,
    /// The error of the latest result, if it had one.
    last_error: Option<Error>,
    /// Runs from the first sign of trouble since the last success.
    patience: Option<Pin<Box<Sleep>>>,
    /// Wakes a reader that is waiting for more items when there is a stop.
    stopped: Fuse<BoxFuture<'static, ()>>,
}

impl<S: Stream<Item = (Id, Request)>, Id: Send + 'static> Results<S, Id> {
    pub(super) fn new(bulk: Bulk, items: S) -> Self {
        let (items, sending, resting) = (Some(Box::pin(items)), JoinSet::new(), JoinSet::new());
        let stop = bulk.stop.clone();
        let stopped = async move { stop.cuts_short(pending()).await.unwrap_or(()) }.boxed().fuse();
        Self { bulk, items, sending, resting, last_error: None, patience: None, stopped }
    }

    /// Rested items go first, except right after a refusal: only a new one can show whether the
    /// server refuses everything, or just them.
    fn next_item(&mut self, cx: &mut Context<'_>) -> Option<Item<Id>> {
        let rested =
            |this: &mut Self, cx: &mut _| finished(&mut this.resting, cx).map(|(item, _)| item);
        match self.last_error.as_ref().is_some_and(was_too_fast) {
            true => self.new_item(cx).or_else(|| rested(self, cx)),
            false => rested(self, cx).or_else(|| self.new_item(cx)),
        }
    }

    fn new_item(&mut self, cx: &mut Context<'_>) -> Option<Item<Id>> {
        if self.resting.len() >= self.bulk.concurrency.max(MOST_RESTING) {
            return None;
        }
        match self.items.as_mut()?.as_mut().poll_next(cx) {
            Poll::Ready(Some((id, request))) => return Some(Item { id, request, refusals: 0 }),
            Poll::Ready(None) => self.items = None,
            Poll::Pending => {}
        }
        None
    }

    fn start(&mut self, item: Item<Id>, cx: &mut Context<'_>) {
        let stop = self.bulk.stop.clone();
        let client = match item.refusals {
            0 => self.bulk.client.clone(),
            refusals => self.bulk.client.with(|mut options| {
                options.bulk = Some(Terms { stop: stop.clone(), refusals });
                options
            }),
        };
        let mut call = Box::pin(async move {
            let result = client.send(&item.request).await;
            if let Err(error) = &result
                && matches!(error.kind(), ErrorKind::Quota | ErrorKind::Authentication)
            {
                stop.set(Halt::Fatal(error.clone()));
            }
            (item, result)
        });
        // Tasks begin in any order, so the call takes its place in the pacer's queue first.
        match unconstrained(&mut call).poll_unpin(cx) {
            Poll::Ready(outcome) => self.sending.spawn(async { outcome }),
            Poll::Pending => self.sending.spawn(call),
        };
    }

    fn rest(&mut self, mut item: Item<Id>, error: Error) {
        let backoff = FIRST_REST.saturating_mul(2_u32.saturating_pow(item.refusals));
        let wait = backoff.min(LONGEST_REST).max(error.retry_after().unwrap_or_default());
        item.refusals = item.refusals.saturating_add(1);
        let stop = self.bulk.stop.clone();
        self.resting.spawn(async move {
            stop.cuts_short(sleep(wait)).await;
            (item, error)
        });
    }

    /// Called only while requests fail or are refused: a long reply is no reason to stop.
    fn lose_patience(&mut self, cx: &mut Context<'_>) {
        if self.bulk.halt().is_some() {
            return;
        }
        let time = self.bulk.patience;
        if self.patience.get_or_insert_with(|| Box::pin(sleep(time))).poll_unpin(cx).is_ready() {
            self.bulk.stop.set(Halt::NoSuccess(time, self.last_error.clone()));
        }
    }
}

impl<S: Stream<Item = (Id, Request)>, Id: Send + 'static> Stream for Results<S, Id> {
    type Item = (Id, Result<Reply, Error>);

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            while this.sending.len() < this.bulk.concurrency
                && this.bulk.halt().is_none()
                && let Some(item) = this.next_item(cx)
            {
                this.start(item, cx);
            }
            let Some((item, result)) = finished(&mut this.sending, cx) else { break };
            match &result {
                Ok(_) => (this.last_error, this.patience) = (None, None),
                Err(error) => {
                    this.last_error = Some(error.clone());
                    this.lose_patience(cx);
                }
            }
            match result {
                Err(error) if was_too_fast(&error) => this.rest(item, error),
                result => return Poll::Ready(Some((item.id, result))),
            }
        }
        if !this.resting.is_empty() {
            this.lose_patience(cx);
        }
        let _ = this.stopped.poll_unpin(cx);
        if this.bulk.halt().is_some() {
            this.items = None;
            if let Some((item, error)) = finished(&mut this.resting, cx) {
                return Poll::Ready(Some((item.id, Err(error))));
            }
        }
        match this.items.is_none() && this.sending.is_empty() && this.resting.is_empty() {
            true => Poll::Ready(None),
            false => Poll::Pending,
        }
    }
}

impl<S, Id> fmt::Debug for Results<S, Id> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results")
            .field("sending", &self.sending.len())
            .field("resting", &self.resting.len())
            .finish_non_exhaustive()
    }
}

struct Item<Id> {
    id: Id,
    request: Request,
    refusals: u32,
}

/// Whether the item has not failed, but was still waiting for its turn at a stop.
pub(super) fn was_withheld(error: &Error) -> bool {
    was_too_fast(error) || error.attempts() == 0
}

fn was_too_fast(error: &Error) -> bool {
    error.kind() == ErrorKind::RateLimit && !error.may_be_billed()
}

fn finished<T: 'static>(tasks: &mut JoinSet<T>, cx: &mut Context<'_>) -> Option<T> {
    loop {
        match tasks.poll_join_next(cx) {
            Poll::Ready(Some(Ok(value))) => return Some(value),
            Poll::Ready(Some(Err(error))) if error.is_panic() => resume_unwind(error.into_panic()),
            // The runtime is shutting down.
            Poll::Ready(Some(Err(_))) => {}
            Poll::Ready(None) | Poll::Pending => return None,
        }
    }
}

/// Beyond this many resting items, or the concurrency if that is more, no new one is taken.
const MOST_RESTING: usize = 128;
const FIRST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(60);
