//! Starting items as the policy allows, and handing out their results.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;
use futures_util::FutureExt;
use futures_util::future::Fuse;
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Bulk;
use super::control::{Halt, lock};
use super::fault::is_server_error;
use super::item_hook::{ItemHook, Record, Shared};
use super::policy::Policy;
use crate::{Client, Error, ErrorKind, Usage};

/// Items run as tasks, so a slow reader stalls none of them. A place is filled only while this is
/// polled, which is after the result that held it has been dealt with.
pub(super) struct Runner<S, W, Id, T> {
    shared: Arc<Shared>,
    items: Option<Pin<Box<S>>>,
    work: Box<W>,
    tasks: JoinSet<(Id, Result<T, Error>, Arc<ItemHook>)>,
    /// New and rested items take turns. Only a new one can show whether the server fails
    /// everything or just those, so it is also the choice for a probe.
    prefers_new: bool,
    timer: Option<Pin<Box<Sleep>>>,
    /// Wakes a reader that is waiting for more items when there is a stop.
    halted: Fuse<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

/// An item that has ended.
pub(super) struct Ended<Id, T> {
    pub(super) id: Id,
    pub(super) result: Result<T, Error>,
    /// The tokens of all its attempts.
    pub(super) usage: Usage,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// With a result or a failure of its own.
    Finished,
    /// Its last reply came whole, and is no answer.
    Unanswered,
    /// It has not failed, and has cost nothing: it was waiting for its turn when the run stopped.
    Withheld,
    /// It has not failed, but the run stopped after some of its requests were paid for.
    Interrupted,
}

impl Ending {
    fn of(error: &Error, record: &Record, halt: Option<&Halt>) -> Self {
        use ErrorKind::{ContentFilter, ContextOverflow, Truncated};

        // These may be the cause of what looked like an outage, and the next run needs to know them.
        let is_suspect = matches!(halt, Some(Halt::NoSuccess(..))) && is_server_error(error);
        let is_cut = matches!(error.kind(), ContentFilter | ContextOverflow | Truncated);
        if error.may_be_billed() && (record.was_cancelled || record.stopped_the_run) {
            Self::Interrupted
        } else if record.was_cancelled && !is_suspect {
            Self::Withheld
        } else if record.succeeded && is_cut && error.status().is_none() {
            Self::Unanswered
        } else {
            Self::Finished
        }
    }
}

impl<S, W, Id, I, F, T> Runner<S, W, Id, T>
where
    S: Stream<Item = (Id, I, bool)>,
    W: FnMut(Client, I) -> F,
    F: Future<Output = Result<T, Error>> + Send + 'static,
    Id: Send + 'static,
    T: Send + 'static,
{
    /// Of earlier runs, `has_succeeded` tells whether any item did, and each item's flag whether it
    /// met a [server error](is_server_error).
    pub(super) fn new(bulk: &Bulk, items: S, work: W, has_succeeded: bool) -> Self {
        let policy = Policy::new(bulk.concurrency, bulk.patience, has_succeeded);
        let shared = Arc::new(Shared::new(bulk.clone(), policy));
        // The limit on cost may have been reached already.
        shared.check_cost();
        let control = bulk.control.clone();
        let halted: Pin<Box<dyn Future<Output = ()> + Send + Sync>> =
            Box::pin(async move { control.halted().await });
        Self {
            shared,
            items: Some(Box::pin(items)),
            work: Box::new(work),
            tasks: JoinSet::new(),
            prefers_new: true,
            timer: None,
            halted: halted.fuse(),
        }
    }

    fn fill_places(&mut self, cx: &mut Context<'_>) {
        while self.shared.bulk.halt().is_none() {
            let state = lock(&self.shared.state);
            if !state.policy.has_room(self.shared.active(), Instant::now()) {
                return;
            }
            let prefers_new = self.prefers_new || state.policy.is_paused();
            let takes_new = state.resting < MOST_RESTING.max(self.shared.bulk.concurrency)
                && state.resting_bytes < MOST_RESTING_BYTES;
            drop(state);
            self.prefers_new = !prefers_new;
            let started = (!prefers_new && self.resume_rested())
                || (takes_new && self.start_new(cx))
                || self.resume_rested();
            if !started {
                return;
            }
        }
    }

    fn resume_rested(&self) -> bool {
        let Some(item) = lock(&self.shared.state).rested.pop_front() else { return false };
        // An item whose deadline has passed no longer wants the place, which is then free again.
        let _ = item.send(self.shared.give_place());
        true
    }

    fn start_new(&mut self, cx: &mut Context<'_>) -> bool {
        let (id, item, had_server_error) =
            match self.items.as_mut().map(|items| items.as_mut().poll_next(cx)) {
                Some(Poll::Ready(Some(next))) => next,
                Some(Poll::Ready(None)) => {
                    self.items = None;
                    lock(&self.shared.state).has_more_items = false;
                    return false;
                }
                Some(Poll::Pending) | None => return false,
            };
        let hook = Arc::new(ItemHook::new(&self.shared, had_server_error));
        let client = self.shared.bulk.client.with(|options| options.hook(hook.clone()));
        // A panic fails one item, and must not take the paid results of the others with it.
        let work = catch_unwind(AssertUnwindSafe(|| (self.work)(client, item)));
        let mut task = Box::pin(async move {
            let result = match work {
                Ok(work) => AssertUnwindSafe(work).catch_unwind().await,
                Err(panic) => Err(panic),
            };
            (id, result.unwrap_or_else(|panic| Err(panicked(&*panic))), hook)
        });
        // Tasks begin in any order, so the call takes its place in the pacer's queue first.
        match unconstrained(&mut task).poll_unpin(cx) {
            Poll::Ready(ended) => self.tasks.spawn(async { ended }),
            Poll::Pending => self.tasks.spawn(task),
        };
        true
    }

    fn poll_ended(&mut self, cx: &mut Context<'_>) -> Option<Ended<Id, T>> {
        let (id, mut result, hook) = loop {
            match self.tasks.poll_join_next(cx) {
                Poll::Ready(Some(Ok(ended))) => break ended,
                // The runtime is shutting down.
                Poll::Ready(Some(Err(_))) => {}
                Poll::Ready(None) | Poll::Pending => return None,
            }
        };
        let record = hook.take_record();
        if let Some(delivery) = record.delivery {
            result = result.map_err(|error| error.with_delivery(delivery));
        }
        let ending = match &result {
            Ok(_) => Ending::Finished,
            Err(error) => Ending::of(error, &record, self.shared.bulk.halt().as_ref()),
        };
        Some(Ended { id, result, usage: record.usage, ending })
    }

    /// Stops the run if its patience is over, and otherwise asks to be woken for the next probe.
    /// `now` is from before the places were filled.
    fn watch_the_time(&mut self, now: Instant, cx: &mut Context<'_>) {
        let state = lock(&self.shared.state);
        let gives_up_at = state.policy.gives_up_at(state.resting > 0);
        if gives_up_at.is_some_and(|end| end <= now) {
            let bulk = &self.shared.bulk;
            return bulk.control.stop(Halt::NoSuccess(bulk.patience, state.last_error.clone()));
        }
        // A probe that was due but found no place or no item is woken by whatever brings one.
        let next_probe = state.policy.next_probe().filter(|at| *at > now);
        drop(state);
        let Some(at) = next_probe.into_iter().chain(gives_up_at).min() else { return };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(at)));
        timer.as_mut().reset(at);
        if timer.poll_unpin(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}

impl<S, W, Id, I, F, T> Stream for Runner<S, W, Id, T>
where
    S: Stream<Item = (Id, I, bool)>,
    W: FnMut(Client, I) -> F,
    F: Future<Output = Result<T, Error>> + Send + 'static,
    Id: Send + 'static,
    T: Send + 'static,
{
    type Item = Ended<Id, T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        lock(&this.shared.state).waker = Some(cx.waker().clone());
        let began = Instant::now();
        this.fill_places(cx);
        if let Some(ended) = this.poll_ended(cx) {
            return Poll::Ready(Some(ended));
        }
        this.watch_the_time(began, cx);
        let _ = this.halted.poll_unpin(cx);
        if this.shared.bulk.halt().is_some() {
            this.items = None;
        }
        if this.items.is_none() && this.tasks.is_empty() {
            Poll::Ready(None)
        } else {
            Poll::Pending
        }
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let words =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Error::new(ErrorKind::Misuse, format!("the item's work panicked: {}", words.unwrap_or("?")))
}

/// Beyond this many resting items, or the concurrency if that is more, no new one is taken.
const MOST_RESTING: usize = 1024;
/// Nor is one while their requests are this large.
const MOST_RESTING_BYTES: u64 = 32 << 20;
