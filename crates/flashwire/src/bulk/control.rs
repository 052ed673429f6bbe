//! What the clones of a [`Bulk`](super::Bulk) share: whether it has stopped, and what holds it back.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::Error;

/// Why a [`Bulk`](super::Bulk) starts no more items.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Halt {
    /// [`Bulk::stop`](super::Bulk::stop) was called.
    Requested,
    /// The status or the vendor's code said that the key or the credit is no good.
    Fatal(Error),
    /// Item after item failed in this way, which waiting cannot cure.
    Repeated(Error),
    /// No request succeeded for this long. The error is the latest.
    NoSuccess(Duration, Option<Error>),
    /// The cost has reached this [limit](super::Bulk::max_cost).
    CostLimit(f64),
    /// There is a limit on cost, and the server's replies count no tokens.
    CostUnknown,
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requested => f.write_str("it was asked to stop"),
            Self::Fatal(error) => write!(f, "{}: {error}", error.kind()),
            Self::Repeated(error) => {
                write!(f, "item after item failed alike: {}: {error}", error.kind())
            }
            Self::NoSuccess(time, error) => {
                write!(f, "no request succeeded for {}", humantime::format_duration(*time))?;
                error.iter().try_for_each(|error| write!(f, ": {error}"))
            }
            Self::CostLimit(limit) => write!(f, "the cost has reached its limit of {limit}"),
            Self::CostUnknown => {
                f.write_str("the server's replies count no tokens, so the cost cannot be limited")
            }
        }
    }
}

/// What is holding a [`Bulk`](super::Bulk) back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Trouble {
    /// The server is turning requests away. They will be sent again.
    Refused(Error),
    /// Item after item failed in this way, so only a probe is sent now and then.
    Paused(Error),
    /// The system has no file descriptor for another connection, so fewer requests are in flight.
    OutOfDescriptors(Error),
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => write!(f, "being refused: {error}"),
            Self::Paused(error) => write!(f, "paused until a probe succeeds: {error}"),
            Self::OutOfDescriptors(error) => write!(f, "keeping fewer in flight: {error}"),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Control {
    halt: watch::Sender<Option<Halt>>,
    pub(super) trouble: Mutex<Option<Trouble>>,
}

impl Control {
    /// The first reason stands.
    pub(super) fn stop(&self, halt: Halt) {
        self.halt.send_if_modified(|first| first.is_none() && first.replace(halt).is_none());
    }

    pub(super) fn halt(&self) -> Option<Halt> {
        self.halt.borrow().clone()
    }

    pub(super) async fn halted(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.halt.subscribe().wait_for(Option::is_some).await;
    }
}

/// Locks through poison: no lock here guards a change that a panic could leave half made.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
