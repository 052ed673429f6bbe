use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::watch;

use crate::Error;

/// Why a [`Bulk`](super::Bulk) starts no more requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Halt {
    /// [`Bulk::stop`](super::Bulk::stop) was called.
    Requested,
    /// A request failed with `quota` or `authentication`, as the rest would too.
    Fatal(Error),
    /// No request succeeded for this long. The error is the latest, if there was one in that time.
    NoSuccess(Duration, Option<Error>),
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requested => f.write_str("it was asked to stop"),
            Self::Fatal(error) => write!(f, "{}: {error}", error.kind()),
            Self::NoSuccess(time, error) => {
                write!(f, "no request succeeded for {}: ", humantime::format_duration(*time))?;
                match error {
                    Some(error) => error.fmt(f),
                    None => f.write_str("the server asked for a longer wait"),
                }
            }
        }
    }
}

/// The first reason to stop, shared by everything that should heed it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(watch::Sender<Option<Halt>>);

impl Stop {
    pub(super) fn set(&self, halt: Halt) {
        self.0.send_modify(|first| _ = first.get_or_insert(halt));
    }

    pub(super) fn get(&self) -> Option<Halt> {
        self.0.borrow().clone()
    }

    /// Runs `wait` to its end, unless there is a stop before that.
    pub(crate) async fn cuts_short<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut halt = self.0.subscribe();
        match select(pin!(halt.wait_for(Option::is_some)), pin!(wait)).await {
            Either::Left(_) => None,
            Either::Right((value, _)) => Some(value),
        }
    }
}
