//! Pacing that many calls share.

mod policy;
mod search;
#[cfg(test)]
mod simulation;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use flashwire_protocol::{ErrorKind, Usage};
use http::HeaderMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::policy::{Limits, Policy, Ticket};
use super::rate_limits::RateLimits;
use crate::error::Error;

/// Spaces out the Messages requests of every client that has it, in the order in which they ask.
///
/// With no limit set, it eases in over a fraction of a second, and then holds nothing back until
/// the server refuses requests as too fast or as overloaded. It then finds the rate, or the number
/// at once, that the server takes, and keeps testing whether that has risen. Refusals that come at
/// random do not slow it down. Rate-limit headers, and a `retry-after` of more than a second, hold
/// back every request. Retries wait their turn like first attempts.
///
/// Clones are the same pacer. Setting a limit gives a new one, and leaves earlier clones as they
/// were. A limit of 0 counts as 1.
///
/// ```no_run
/// # use flashwire::{Client, Pacer};
/// let pacer = Pacer::new().requests_per_minute(600).in_flight(32);
/// let client = Client::from_env()?.with(|options| options.pacer(pacer));
/// # Ok::<_, flashwire::Error>(())
/// ```
#[derive(Clone)]
pub struct Pacer(Arc<Shared>);

impl Pacer {
    /// A pacer with no limits of its own.
    pub fn new() -> Self {
        Self::with_limits(Limits::default())
    }

    fn with_limits(limits: Limits) -> Self {
        Self(Arc::new(Shared {
            policy: Mutex::new(Policy::new(limits)),
            origin: Instant::now(),
            queue: tokio::sync::Mutex::new(()),
            changed: Notify::new(),
        }))
    }

    /// Starts at most this many requests a minute, evenly spaced.
    #[must_use]
    pub fn requests_per_minute(self, requests: u32) -> Self {
        Self::with_limits(Limits { requests_per_minute: Some(requests), ..self.policy().limits })
    }

    /// Uses at most this many tokens a minute on average, prompts and replies together.
    ///
    /// A request is charged a guess when it starts, and the difference when its reply ends.
    #[must_use]
    pub fn tokens_per_minute(self, tokens: u64) -> Self {
        Self::with_limits(Limits { tokens_per_minute: Some(tokens), ..self.policy().limits })
    }

    /// Has at most this many requests under way. A stream counts until it ends or is dropped.
    #[must_use]
    pub fn in_flight(self, requests: usize) -> Self {
        Self::with_limits(Limits { in_flight: Some(requests), ..self.policy().limits })
    }

    /// Waits until a request may start. Dropping the future gives up its place, at no cost.
    pub(super) async fn admit(&self, body_bytes: u64) -> Permit {
        let _first_in_line = self.0.queue.lock().await;
        loop {
            let wait = {
                let (mut policy, now) = (self.policy(), self.now());
                match policy.next_start() {
                    Some(due) if due <= now => {
                        let ticket = policy.start(now, body_bytes);
                        return Permit { pacer: self.clone(), ticket };
                    }
                    due => due.and_then(|due| Duration::try_from_secs_f64(due - now).ok()),
                }
            };
            // Whichever comes first, the policy is asked again.
            let _ = timeout(wait.unwrap_or(Duration::MAX), self.0.changed.notified()).await;
        }
    }

    fn update(&self, change: impl FnOnce(&mut Policy)) {
        change(&mut self.policy());
        self.0.changed.notify_one();
    }

    fn policy(&self) -> MutexGuard<'_, Policy> {
        self.0.policy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> f64 {
        self.0.origin.elapsed().as_secs_f64()
    }
}

impl Default for Pacer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Pacer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pacer").field(&self.policy().limits).finish()
    }
}

/// One attempt's place among the requests in flight, and the way to report what became of it.
pub(crate) struct Permit {
    pacer: Pacer,
    ticket: Ticket,
}

impl Permit {
    /// The response's head has arrived.
    pub(crate) fn heard(&self, headers: &HeaderMap) {
        let clock = SystemTime::now();
        let limits = RateLimits::from_headers(headers, clock);
        let spent = [limits.tokens, limits.input_tokens, limits.output_tokens]
            .into_iter()
            .filter(|tokens| tokens.remaining == Some(0));
        let tightest = spent
            .chain([limits.requests])
            .filter_map(|limit| Some((limit.remaining?, limit.reset?.duration_since(clock).ok()?)))
            .min_by_key(|&(remaining, reset)| (remaining, Duration::MAX - reset));
        if let Some((remaining, reset)) = tightest {
            let now = self.pacer.now();
            self.pacer
                .update(|policy| policy.heard(now, self.ticket, remaining, reset.as_secs_f64()));
        }
    }

    /// The attempt has failed before its reply began.
    pub(crate) fn failed(&self, error: &Error) {
        if matches!(error.kind(), ErrorKind::RateLimit | ErrorKind::Overloaded) {
            let (now, asked) = (self.pacer.now(), error.retry_after());
            let asked = asked.map(|wait| wait.as_secs_f64());
            self.pacer.update(|policy| policy.refused(now, self.ticket, asked));
        }
    }

    /// The reply is complete.
    pub(crate) fn used(&self, usage: &Usage) {
        // A server that counts nothing leaves the guess standing.
        if usage.total_tokens() > 0 {
            let (prompt, output) = (usage.prompt_tokens(), usage.output_tokens.unwrap_or(0));
            self.pacer.update(|policy| policy.used(self.ticket, prompt, output));
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pacer.update(Policy::finish);
    }
}

struct Shared {
    policy: Mutex<Policy>,
    origin: Instant,
    /// Fair, so requests start in order. Only its holder waits on the clock and on `changed`.
    queue: tokio::sync::Mutex<()>,
    changed: Notify,
}
