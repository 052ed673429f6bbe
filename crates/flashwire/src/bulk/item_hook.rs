//! The hook through which one item's calls report to the run, and wait for it.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::control::{Halt, Trouble, lock};
use super::fault::{Fault, is_server_error};
use super::policy::{Failure, Policy, Verdict};
use super::{Bulk, cost};
use crate::{Attempt, Delivery, Error, ErrorKind, Hook, Usage};

/// What a run and its items share.
pub(super) struct Shared {
    pub(super) bulk: Bulk,
    /// Each [`Place`] holds a clone, so this counts them.
    places: Arc<()>,
    pub(super) state: Mutex<State>,
}

impl Shared {
    pub(super) fn new(bulk: Bulk, policy: Policy) -> Self {
        let (rested, resting, resting_bytes, last_error, waker) = Default::default();
        let state = State {
            policy,
            has_more_items: true,
            rested,
            resting,
            resting_bytes,
            last_error,
            waker,
        };
        Self { bulk, places: Arc::default(), state: Mutex::new(state) }
    }

    pub(super) fn active(&self) -> usize {
        Arc::strong_count(&self.places) - 1
    }

    pub(super) fn check_cost(&self) {
        if let Some(halt) = self.bulk.max_cost.as_ref().and_then(|limit| lock(limit).halt()) {
            self.bulk.control.stop(halt);
        }
    }

    pub(super) fn give_place(&self) -> Place {
        let serial = Some(lock(&self.state).policy.start(Instant::now()));
        Place { serial, _counted: self.places.clone() }
    }
}

pub(super) struct State {
    pub(super) policy: Policy,
    pub(super) has_more_items: bool,
    /// The items whose backoff is over, and that wait for a place.
    pub(super) rested: VecDeque<oneshot::Sender<Place>>,
    /// The items that are between two attempts, and the size of their requests.
    pub(super) resting: usize,
    pub(super) resting_bytes: u64,
    pub(super) last_error: Option<Error>,
    pub(super) waker: Option<Waker>,
}

impl State {
    fn wake_runner(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// One of the places that the concurrency allows. An item holds it from its start until its result
/// is taken, except while one of its calls rests, so that one which is always refused starves no other.
pub(super) struct Place {
    /// Of the attempt that it was given for, until that has ended.
    serial: Option<u64>,
    _counted: Arc<()>,
}

pub(super) struct ItemHook {
    shared: Arc<Shared>,
    record: Mutex<Record>,
    /// Held by the one of the item's calls that is asking for its place back.
    asking: tokio::sync::Mutex<()>,
}

impl ItemHook {
    pub(super) fn new(shared: &Arc<Shared>, had_server_error: bool) -> Self {
        let record =
            Record { place: Some(shared.give_place()), had_server_error, ..Record::default() };
        Self { shared: shared.clone(), record: Mutex::new(record), asking: Default::default() }
    }

    pub(super) fn take_record(&self) -> Record {
        std::mem::take(&mut lock(&self.record))
    }

    fn judge(&self, serial: Option<u64>, failure: Failure, error: &Error) -> Verdict {
        let (control, fault) = (&self.shared.bulk.control, failure.fault);
        let (active, now) = (self.shared.active(), Instant::now());
        let mut state = lock(&self.shared.state);
        let verdict = state.policy.failed(serial, failure, active, now);
        state.last_error = Some(error.clone());
        match (verdict, fault) {
            (Verdict::Stop, Fault::Fatal | Fault::ProbablyFatal) => {
                control.stop(Halt::Fatal(error.clone()));
            }
            (Verdict::Stop, _) => control.stop(Halt::Repeated(error.clone())),
            (Verdict::Wait, _) => {
                let trouble = match fault {
                    _ if state.policy.is_paused() => Trouble::Paused,
                    Fault::OutOfDescriptors => Trouble::OutOfDescriptors,
                    _ => Trouble::Refused,
                };
                *lock(&control.trouble) = Some(trouble(error.clone()));
            }
            (Verdict::Suspect, _) if state.has_more_items => return Verdict::Wait,
            _ => {}
        }
        verdict
    }
}

impl Hook for ItemHook {
    fn ended(&self, attempt: &Attempt<'_>) {
        let mut record = lock(&self.record);
        record.delivery = record.delivery.max(Some(attempt.delivery()));
        record.request_bytes = attempt.request_bytes;
        record.succeeded = attempt.error.is_none();
        if attempt.delivery().may_be_billed() {
            let usage = cost::billed(attempt.usage);
            record.usage += &usage;
            if let Some(limit) = &self.shared.bulk.max_cost {
                lock(limit).add(&usage, record.succeeded);
                self.shared.check_cost();
            }
        }
        let serial = record.place.as_mut().and_then(|place| place.serial.take());
        match attempt.error {
            Some(error) if error.kind() == ErrorKind::Cancelled => {}
            Some(error) => {
                let fault = Fault::of(error);
                let is_repeat = record.last_fault.replace(fault) == Some(fault)
                    || (record.had_server_error && is_server_error(error));
                record.verdict = self.judge(serial, Failure { fault, is_repeat }, error);
                record.stopped_the_run = record.verdict == Verdict::Stop && !error.may_be_billed();
            }
            None => {
                (record.last_fault, record.stopped_the_run) = (None, false);
                let mut state = lock(&self.shared.state);
                let was_paused = state.policy.is_paused();
                state.policy.succeeded(serial);
                if !state.policy.is_paused() && (was_paused || state.resting == 0) {
                    *lock(&self.shared.bulk.control.trouble) = None;
                }
                if was_paused {
                    state.wake_runner();
                }
            }
        }
    }

    fn insists(&self, _: &Error) -> bool {
        lock(&self.record).verdict == Verdict::Wait
    }

    fn retrying(&self, _: &Error, backoff: Duration) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _resting = Resting::begin(self);
            sleep(backoff).await;
            // An item has one place, however many calls it makes at once.
            let _asking = self.asking.lock().await;
            if lock(&self.record).place.is_some() {
                return;
            }
            let (sender, receiver) = oneshot::channel();
            {
                let mut state = lock(&self.shared.state);
                state.rested.push_back(sender);
                state.wake_runner();
            }
            lock(&self.record).place = receiver.await.ok();
        })
    }

    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let control = &self.shared.bulk.control;
            control.halted().await;
            // To stop an item halfway would waste what has been paid for it.
            if matches!(control.halt(), Some(Halt::Requested)) && lock(&self.record).succeeded {
                return pending().await;
            }
            lock(&self.record).was_cancelled = true;
        })
    }
}

/// What an item's attempts have come to.
#[derive(Default)]
pub(super) struct Record {
    pub(super) place: Option<Place>,
    pub(super) usage: Usage,
    /// Of the attempt that may have cost most.
    pub(super) delivery: Option<Delivery>,
    /// The run stopped while the item waited to be sent.
    pub(super) was_cancelled: bool,
    /// Its last attempt cost nothing, and failed for a reason that stopped the run.
    pub(super) stopped_the_run: bool,
    /// Its last attempt got a whole reply.
    pub(super) succeeded: bool,
    last_fault: Option<Fault>,
    /// In an earlier run.
    had_server_error: bool,
    verdict: Verdict,
    request_bytes: u64,
}

/// Counts an item as resting, for as long as it lives.
struct Resting<'a>(&'a Shared, u64);

impl<'a> Resting<'a> {
    fn begin(item: &'a ItemHook) -> Self {
        let mut record = lock(&item.record);
        record.place = None;
        let mut state = lock(&item.shared.state);
        state.resting += 1;
        state.resting_bytes += record.request_bytes;
        state.wake_runner();
        Self(&item.shared, record.request_bytes)
    }
}

impl Drop for Resting<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.resting -= 1;
        state.resting_bytes -= self.1;
        state.wake_runner();
    }
}
