//! Whether, and when, a failed attempt is made again.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::error::Prospect;
use crate::{Error, ErrorKind, Options};

/// How long to wait before the next attempt, or `None` if there is to be none.
///
/// `retries` have been made so far, and `jitter` is a random number from 0 to 1.
pub(crate) fn wait(
    options: &Options,
    error: &Error,
    retries: u32,
    jitter: f64,
) -> Option<Duration> {
    let allowed = match error.prospect() {
        Prospect::Safe => true,
        Prospect::Unconfirmed => options.retry_unconfirmed,
        Prospect::Hopeless => false,
    };
    let handed_back = options.bulk.is_some() && error.kind() == ErrorKind::RateLimit;
    if !allowed || handed_back || retries >= options.retries {
        return None;
    }
    match error.retry_after() {
        Some(asked) if asked > LONGEST_OBEYED => None,
        Some(asked) if !asked.is_zero() => Some(asked),
        _ => {
            let doubled = options.first_backoff.saturating_mul(2_u32.saturating_pow(retries));
            let full = doubled.min(options.longest_backoff);
            Some(full - (full / 2).mul_f64(jitter))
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
    use crate::transport::Transport;

    #[tokio::test]
    async fn backoff_doubles_to_its_cap_and_jitter_takes_off_at_most_half() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let request = http::Request::get(format!("http://{closed}")).body(Default::default());
        let refused =
            Error::from(Transport::new().unwrap().send(request.unwrap()).await.unwrap_err());
        let options = Options::default().retries(u32::MAX);
        for (retries, millis) in [(0, 500), (1, 1000), (3, 4000), (4, 8000), (5, 8000), (900, 8000)]
        {
            let full = Duration::from_millis(millis);
            assert_eq!(wait(&options, &refused, retries, 0.0), Some(full));
            assert_eq!(wait(&options, &refused, retries, 1.0), Some(full / 2));
        }
        assert_eq!(wait(&Options::default(), &refused, 2, 0.0), None);
    }

    #[test]
    fn the_budget_runs_dry_and_successes_refill_it() {
        let budget = Budget::new();
        assert_eq!((0..200).filter(|_| budget.spend()).count(), 100);
        (0..10).for_each(|_| budget.succeeded(0));
        assert_eq!((0..200).filter(|_| budget.spend()).count(), 2);
    }
}
