//! Whether, and when, a failed attempt is made again.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use flashwire_protocol::ErrorKind;

use crate::error::{Delivery, Error};

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    pub(crate) retries: u32,
    pub(crate) unconfirmed: bool,
    pub(crate) first_backoff: Duration,
    pub(crate) longest_backoff: Duration,
}

impl RetryPolicy {
    /// Whether an attempt that ended in `error` is made again, when `retries` have been made.
    pub(super) fn allows(&self, error: &Error, retries: u32) -> bool {
        let resendable = match (error.delivery(), error.should_retry()) {
            (Delivery::Worked, _) => false,
            (_, Some(told)) => told,
            (Delivery::Unknown, None) => {
                self.unconfirmed
                    && !matches!(error.kind(), ErrorKind::Limit | ErrorKind::ContentFilter)
            }
            (Delivery::NotSent | Delivery::Refused, None) => error.is_transient(),
        };
        resendable && retries < self.retries && error.retry_after() <= Some(LONGEST_OBEYED)
    }

    /// The wait before sending again, after `resends` earlier waits. `jitter` is from 0 to 1.
    pub(crate) fn backoff(&self, asked: Option<Duration>, resends: u32, jitter: f64) -> Duration {
        asked.filter(|asked| !asked.is_zero()).unwrap_or_else(|| {
            let doubled = self.first_backoff.saturating_mul(2_u32.saturating_pow(resends));
            let full = doubled.min(self.longest_backoff);
            full - (full / 2).mul_f64(jitter)
        })
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries: 2,
            unconfirmed: false,
            first_backoff: Duration::from_millis(500),
            longest_backoff: Duration::from_secs(8),
        }
    }
}

/// The retries that a client's calls may make between them.
///
/// In an outage it runs dry, so that each call makes one attempt and not three. Successes refill it.
pub(crate) struct Budget(AtomicU32);

impl Budget {
    const FULL: u32 = 500;
    const RETRY: u32 = 5;

    pub(crate) fn new() -> Self {
        Self(AtomicU32::new(Self::FULL))
    }

    /// Pays for one retry, if it can.
    pub(crate) fn spend(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(Self::RETRY)).is_ok()
    }

    /// Gives back what a call's `retries` cost, since they helped, and a little more.
    pub(crate) fn succeeded(&self, retries: u32) {
        let earned = retries.saturating_mul(Self::RETRY).saturating_add(1);
        let refill =
            |left: u32| (left < Self::FULL).then(|| left.saturating_add(earned).min(Self::FULL));
        // An error only says that the budget was full.
        let _ = self.0.fetch_update(Relaxed, Relaxed, refill);
    }
}

const LONGEST_OBEYED: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_to_its_cap_and_jitter_takes_off_at_most_half() {
        let policy = RetryPolicy::default();
        for (resends, millis) in [(0, 500), (1, 1000), (3, 4000), (4, 8000), (5, 8000), (900, 8000)]
        {
            let full = Duration::from_millis(millis);
            assert_eq!(policy.backoff(None, resends, 0.0), full);
            assert_eq!(policy.backoff(Some(Duration::ZERO), resends, 1.0), full / 2);
        }
    }

    #[test]
    fn the_budget_runs_dry_and_successes_refill_it() {
        let budget = Budget::new();
        assert_eq!((0..200).filter(|_| budget.spend()).count(), 100);
        (0..10).for_each(|_| budget.succeeded(0));
        assert_eq!((0..200).filter(|_| budget.spend()).count(), 2);
    }
}
