//! Many requests, paced and bounded: from a stream, or from a file that a restart goes on with.
//!
//! [`Bulk::send`] turns a stream of `(id, request)` into a stream of `(id, result)`, and
//! [`Bulk::run`] does the same for any work with the client. A [`Job`] takes a table to a file of
//! results without paying for any row twice, and a [`Report`] makes a table of those.

mod control;
mod cost;
mod error;
mod fault;
mod item_hook;
mod job;
mod lines;
mod policy;
mod progress;
mod report;
mod runner;
mod store;
mod table;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_core::Stream;
use futures_util::StreamExt;

use self::control::{Control, lock};
pub use self::control::{Halt, Trouble};
use self::cost::CostLimit;
pub use self::error::JobError;
pub use self::job::{Item, Job};
pub use self::progress::Progress;
pub use self::report::Report;
use self::runner::Runner;
use crate::{Client, Error, Pacer, Prices, Reply, Request};

/// Runs many items through one client.
///
/// It uses the client's [`Pacer`], or else one with no limits. An item that is refused as too fast,
/// or that meets an outage, waits and goes again however often; other failures are retried as the
/// client's options say. Clones stop together, and once stopped stay so.
#[derive(Clone, Debug)]
pub struct Bulk {
    client: Client,
    concurrency: usize,
    patience: Duration,
    max_cost: Option<Arc<Mutex<CostLimit>>>,
    control: Arc<Control>,
}

impl Bulk {
    /// Runs items through `client`, 8 at a time.
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.with(|it| if it.is_paced() { it } else { it.pacer(Pacer::new()) }),
            concurrency: 8,
            patience: Duration::from_secs(15 * 60),
            max_cost: None,
            control: Arc::default(),
        }
    }

    /// How many items may be under way, or have results that were not yet taken. 0 counts as 1.
    #[must_use]
    pub fn concurrency(self, items: usize) -> Self {
        Self { concurrency: items.max(1), ..self }
    }

    /// How long requests may fail or be refused, with none succeeding, before it stops. The
    /// default is 15 minutes.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Stops once the cost at these `prices` has reached `limit`. The requests that are then in
    /// flight still finish, and are paid for.
    ///
    /// A request without final counts, such as one that broke off, is taken to cost what it
    /// reported and as much again as the dearest with them. If the server counts nothing, the run
    /// stops with [`Halt::CostUnknown`].
    #[must_use]
    pub fn max_cost(self, prices: Prices, limit: f64) -> Self {
        Self { max_cost: Some(Arc::new(CostLimit::new(prices, limit).into())), ..self }
    }

    /// Sends the requests in order, and gives each one's result as soon as it is there.
    ///
    /// Every item that is taken from `items` gets exactly one result. After a [`Halt`] no more are
    /// taken, so look at [`halt`](Self::halt) when the results end. Items run as tasks of the
    /// current runtime, and new ones start only while the stream is polled. Dropping it ends those
    /// in flight.
    pub fn send<S, Id>(
        &self,
        items: S,
    ) -> impl Stream<Item = (Id, Result<Reply, Error>)> + Unpin + use<S, Id>
    where
        S: Stream<Item = (Id, Request)>,
        Id: Send + 'static,
    {
        self.run(items, |client, request| async move { client.send(&request).await })
    }

    /// As [`send`](Self::send), for any `work` with the client, such as a typed answer or a tool loop.
    ///
    /// Each item's requests must go through the client that `work` is given. A refused request
    /// waits and goes again by itself, so an item is never started over. Its error counts as
    /// billed if any of its requests may have been. A panic fails that item alone, with `misuse`.
    ///
    /// ```no_run
    /// # use flashwire::{Client, MINIMAX_M3_1_FLASH, Request, bulk::Bulk};
    /// # use futures_util::{StreamExt, stream};
    /// # async fn f(client: Client) {
    /// let words = stream::iter([(1, "cat"), (2, "oak")]);
    /// let mut results = Bulk::new(&client).run(words, |client, word| async move {
    ///     let first = Request::new(MINIMAX_M3_1_FLASH).user(format!("Define {word}."));
    ///     let definition = client.send(&first).await?;
    ///     Ok(client.send(&first.reply(&definition).user("Shorter.")).await?.answer()?)
    /// });
    /// while let Some((id, definition)) = results.next().await {
    ///     println!("{id}: {definition:?}");
    /// }
    /// # }
    /// ```
    pub fn run<S, Id, I, W, F, T>(
        &self,
        items: S,
        work: W,
    ) -> impl Stream<Item = (Id, Result<T, Error>)> + Unpin + use<S, Id, I, W, F, T>
    where
        S: Stream<Item = (Id, I)>,
        W: FnMut(Client, I) -> F,
        F: Future<Output = Result<T, Error>> + Send + 'static,
        Id: Send + 'static,
        T: Send + 'static,
    {
        let items = items.map(|(id, item)| (id, item, false));
        Runner::new(self, items, work, false).map(|ended| (ended.id, ended.result))
    }

    /// Starts no more items or retries. Those in flight finish, and give their results.
    pub fn stop(&self) {
        self.control.stop(Halt::Requested);
    }

    /// Why it has stopped, if it has.
    pub fn halt(&self) -> Option<Halt> {
        self.control.halt()
    }

    /// What is holding it back, or was when it stopped.
    pub fn trouble(&self) -> Option<Trouble> {
        lock(&self.control.trouble).clone()
    }
}
