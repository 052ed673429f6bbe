//! Many requests, paced and bounded: from a stream, or from a file that a restart goes on with.
//!
//! [`Bulk::send`] turns a stream of `(id, request)` into a stream of `(id, result)`. A [`Job`]
//! stands on that, and takes JSON lines to JSON lines without paying for any of them twice.

mod error;
mod fingerprint;
mod input;
mod job;
mod lines;
mod output;
mod plan;
mod results;
mod row;
mod stop;

use std::time::Duration;

use flashwire_protocol::Request;
use futures_core::Stream;

pub use self::error::JobError;
pub use self::job::{Job, Progress};
pub use self::results::Results;
pub use self::stop::Halt;
pub(crate) use self::stop::Stop;
use crate::Client;

/// Sends many requests through one client.
///
/// It uses the client's [`Pacer`](crate::Pacer), or else one with no limits. A request that is
/// refused as too fast waits and goes again, however often; other failures are retried as the
/// client's options say. Clones stop together, and once stopped stay so.
#[derive(Clone, Debug)]
pub struct Bulk {
    client: Client,
    concurrency: usize,
    patience: Duration,
    stop: Stop,
}

impl Bulk {
    /// Sends through `client`, 8 requests at a time.
    pub fn new(client: &Client) -> Self {
        let stop = Stop::default();
        let client = client.with(|mut options| {
            options.pacer.get_or_insert_default();
            options.bulk = Some(Terms { stop: stop.clone(), refusals: 0 });
            options
        });
        Self { client, concurrency: 8, patience: Duration::from_secs(15 * 60), stop }
    }

    /// How many requests may be under way, or have results that were not yet taken. 0 counts as 1.
    #[must_use]
    pub fn concurrency(self, requests: usize) -> Self {
        Self { concurrency: requests.max(1), ..self }
    }

    /// How long requests may fail or be refused, with none succeeding, before it stops. The
    /// default is 15 minutes.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Starts the items in order, and gives each one's result as soon as it is there.
    ///
    /// Every item that is taken from `items` gets exactly one result. After a [`Halt`] no more are
    /// taken, so look at [`halt`](Self::halt) when the results end.
    pub fn send<S, Id>(&self, items: S) -> Results<S, Id>
    where
        S: Stream<Item = (Id, Request)>,
        Id: Send + 'static,
    {
        Results::new(self.clone(), items)
    }

    /// Starts no more requests or retries. Those in flight finish, and give their results.
    pub fn stop(&self) {
        self.stop.set(Halt::Requested);
    }

    /// Why it has stopped, if it has.
    pub fn halt(&self) -> Option<Halt> {
        self.stop.get()
    }
}

/// What a call does differently as an item of a [`Bulk`]: it ends at a stop unless it is in
/// flight, and it hands a rate limit back, so that its place can go to another item meanwhile.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) stop: Stop,
    /// How often the item has been refused as too fast.
    pub(crate) refusals: u32,
}
