//! What a run learns of its requests' attempts.

use std::future::ready;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Purpose;
use crate::agent::{Ledger, Tally};
use crate::{Attempt, Error, Hook};

/// A hook hears of every attempt, even of one that is dropped with its run, but cannot borrow the
/// conversation or the listener. So it leaves notes here.
#[derive(Clone, Default)]
pub(super) struct Notes(Arc<Mutex<Unread>>);

#[derive(Default)]
struct Unread {
    ledger: Ledger,
    retries: Vec<(Error, Duration)>,
}

impl Notes {
    pub(super) fn hook(&self, purpose: Purpose) -> Arc<dyn Hook> {
        Arc::new(NoteTaker { notes: self.clone(), purpose })
    }

    pub(super) fn take_ledger(&self) -> Ledger {
        mem::take(&mut self.unread().ledger)
    }

    pub(super) fn take_retries(&self) -> Vec<(Error, Duration)> {
        mem::take(&mut self.unread().retries)
    }

    fn unread(&self) -> MutexGuard<'_, Unread> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct NoteTaker {
    notes: Notes,
    purpose: Purpose,
}

impl Hook for NoteTaker {
    fn ended(&self, attempt: &Attempt<'_>) {
        let usage = attempt.usage.cloned().unwrap_or_default();
        let tally = match (attempt.error, self.purpose) {
            (Some(error), _) => Tally::of_failure(error),
            (None, Purpose::Turn) => Tally::of_reply(&usage),
            (None, Purpose::Summary) => Tally::of_summary(&usage),
        };
        self.notes.unread().ledger.add(attempt.model, &tally);
    }

    fn retrying(&self, error: &Error, backoff: Duration) -> BoxFuture<'_, ()> {
        self.notes.unread().retries.push((error.clone(), backoff));
        Box::pin(ready(()))
    }
}
