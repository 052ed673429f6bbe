//! Watching and steering calls from outside.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use flashwire_protocol::{ErrorKind, Usage};
use futures_util::future::BoxFuture;

use super::pacer::Permit;
use crate::error::{Delivery, Error};

/// Watches and steers the attempts at Messages requests. Add one with
/// [`Options::hook`](crate::Options::hook). No hook can make a call pay twice.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use flashwire::{Attempt, Hook};
///
/// #[derive(Default)]
/// struct Tokens(AtomicU64);
///
/// impl Hook for Tokens {
///     fn ended(&self, attempt: &Attempt<'_>) {
///         self.0.fetch_add(attempt.usage.map_or(0, |usage| usage.total_tokens()), Relaxed);
///     }
/// }
///
/// # let client = flashwire::Client::builder().base_url("http://127.0.0.1:8080").build()?;
/// let tokens = std::sync::Arc::new(Tokens::default());
/// let counted = client.with(|options| options.hook(tokens.clone()));
/// # Ok::<_, flashwire::Error>(())
/// ```
pub trait Hook: Send + Sync {
    /// Called once for each attempt: when its reply has ended, it has failed, or it is dropped.
    fn ended(&self, attempt: &Attempt<'_>) {
        let _ = attempt;
    }

    /// Whether to send the request again even though the retries, their budget or the longest wait
    /// would end the call. It is asked only if the request was not sent, or was refused.
    fn insists(&self, error: &Error) -> bool {
        let _ = error;
        false
    }

    /// Called when the request is to be sent again after `backoff`. The retry also waits for the
    /// returned future.
    fn retrying(&self, error: &Error, backoff: Duration) -> BoxFuture<'_, ()> {
        let _ = (error, backoff);
        Box::pin(ready(()))
    }

    /// Resolves when a call should start no further attempt. It then fails with its last error,
    /// or with `cancelled` if it has none. An attempt that is under way is not affected.
    fn cancelled(&self) -> BoxFuture<'_, ()> {
        Box::pin(pending())
    }
}

/// An attempt that has ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt<'a> {
    /// The model that was asked.
    pub model: &'a str,
    /// The length of the request's body.
    pub request_bytes: u64,
    /// The tokens that the server has reported, if any.
    pub usage: Option<&'a Usage>,
    /// Why it failed, with the [`Delivery`] of this attempt alone. It is `cancelled` if the
    /// attempt was dropped.
    pub error: Option<&'a Error>,
}

impl Attempt<'_> {
    /// What became of it.
    pub fn delivery(&self) -> Delivery {
        self.error.map_or(Delivery::Worked, Error::delivery)
    }
}

/// An attempt that is under way. It holds the pacer's permit, and tells the hooks of its end.
#[derive(Default)]
pub(crate) struct InFlight {
    pub(super) permit: Option<Permit>,
    /// Boxed, since most calls have no hooks, and every open stream holds this.
    watchers: Option<Box<Watchers>>,
}

impl InFlight {
    pub(super) fn new(
        permit: Option<Permit>,
        hooks: &[Arc<dyn Hook>],
        model: &str,
        request_bytes: u64,
    ) -> Self {
        let watchers = (!hooks.is_empty()).then(|| {
            Box::new(Watchers { hooks: hooks.to_vec(), model: model.into(), request_bytes })
        });
        Self { permit, watchers }
    }

    pub(crate) fn succeeded(mut self, usage: &Usage) {
        self.end(Some(usage), None);
    }

    pub(crate) fn failed(mut self, error: &Error) {
        self.end(error.partial().map(|partial| &partial.usage), Some(error));
    }

    fn end(&mut self, usage: Option<&Usage>, error: Option<&Error>) {
        if let (Some(permit), Some(usage)) = (self.permit.take(), usage) {
            permit.used(usage);
        }
        if let Some(watchers) = self.watchers.take() {
            let attempt = Attempt {
                model: &watchers.model,
                request_bytes: watchers.request_bytes,
                usage,
                error,
            };
            watchers.hooks.iter().for_each(|hook| hook.ended(&attempt));
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if self.watchers.is_some() {
            let error = Error::new(ErrorKind::Cancelled, "the request was dropped while under way");
            self.end(None, Some(&error.with_delivery(Delivery::Unknown)));
        }
    }
}

struct Watchers {
    hooks: Vec<Arc<dyn Hook>>,
    model: String,
    request_bytes: u64,
}
