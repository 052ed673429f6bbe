//! The connections that wait for a request, and who dials when there is none.

mod idle;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use self::idle::IdleConnections;
pub(crate) use self::idle::ReplyKind;
use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, http2, lock};

/// The right to send one request.
pub(crate) enum Connection {
    Http1(Socket),
    Http2(http2::Slot),
}

/// Idle HTTP/1.1 connections, and HTTP/2 connections whether idle or not.
///
/// Invariant: only a `Transport` keeps the pool alive. Bodies and reapers hold it weakly, so the
/// idle sockets close and the reapers end with the last clone.
pub(crate) struct Pool {
    hosts: Mutex<HashMap<Key, Host>>,
    idle_timeout: Duration,
}

impl Pool {
    pub(crate) fn new(idle_timeout: Duration) -> Self {
        Self { hosts: Mutex::default(), idle_timeout }
    }

    /// The place in the pool for connections to `origin` from the current runtime.
    pub(crate) fn handle(self: &Arc<Self>, origin: Origin) -> Result<PoolHandle, Error> {
        let runtime = Handle::try_current()
            .map_err(|error| Error::config("requests need a tokio runtime").caused_by(error))?;
        let key = Key { origin, runtime: runtime.id() };
        Ok(PoolHandle { pool: Arc::downgrade(self), key, runtime })
    }

    /// A connection that is open, and that the server is not about to close.
    pub(crate) fn take(&self, handle: &PoolHandle) -> Option<Connection> {
        let mut hosts = lock(&self.hosts);
        let host = hosts.get_mut(&handle.key)?;
        if let Some(slot) = host.share(self.idle_timeout) {
            return Some(Connection::Http2(slot));
        }
        let now = Instant::now();
        host.idle.iter_mut().find_map(|idle| idle.take(now)).map(Connection::Http1)
    }

    /// Keeps no HTTP/1.1 connection to this origin for a while.
    pub(crate) fn stop_reusing(&self, handle: &PoolHandle) {
        let now = Instant::now();
        self.with_host(handle, |host| host.idle.iter_mut().for_each(|idle| idle.distrust(now)));
    }

    /// Decides who dials an origin that may speak HTTP/2, so that many requests open one connection.
    pub(crate) fn plan_dial(&self, handle: &PoolHandle) -> DialPlan {
        self.with_host(handle, |host| {
            if let Some(slot) = host.share(self.idle_timeout) {
                return DialPlan::Share(slot);
            }
            if let Some(dial) = host.dial_under_way().filter(|_| !host.declines_http2) {
                return DialPlan::Wait(dial.clone());
            }
            let (sender, receiver) = watch::channel(None);
            host.dial = Some(AwaitedDial(receiver));
            DialPlan::Dial(Dial(sender))
        })
    }

    /// Passes the result of a dial on to the requests that wait for it.
    pub(crate) fn finish_dial(
        &self,
        handle: &PoolHandle,
        dial: Dial,
        result: &Result<Connection, Error>,
    ) {
        match result {
            Ok(connection) => self.with_host(handle, |host| {
                host.declines_http2 = matches!(connection, Connection::Http1(_));
                if let Connection::Http2(slot) = connection {
                    host.shared.push(slot.connection());
                }
            }),
            Err(error) => drop(dial.0.send_replace(Some(error.clone()))),
        }
    }

    /// Runs `change` on the entry for `handle`, which is made, with its reaper, if there is none.
    fn with_host<T>(&self, handle: &PoolHandle, change: impl FnOnce(&mut Host) -> T) -> T {
        let mut hosts = lock(&self.hosts);
        if let Some(host) = hosts.get_mut(&handle.key) {
            return change(host);
        }
        let (alive, dropped) = oneshot::channel();
        let result =
            change(hosts.entry(handle.key.clone()).or_insert(Host::new(alive, self.idle_timeout)));
        // A runtime that has shut down drops the reaper at once, and that takes the lock.
        drop(hosts);
        let period =
            (self.idle_timeout / 4).clamp(Duration::from_millis(10), Duration::from_secs(5));
        handle.runtime.spawn(Reaper(handle.clone()).run(period, dropped));
        result
    }
}

/// Where a request's connection comes from and goes back to.
#[derive(Clone)]
pub(crate) struct PoolHandle {
    pool: Weak<Pool>,
    key: Key,
    runtime: Handle,
}

impl PoolHandle {
    pub(crate) fn origin(&self) -> &Origin {
        &self.key.origin
    }

    /// Keeps a connection whose `reply` has been read whole. `None` is a reply that ends it.
    pub(crate) fn put(&self, socket: Socket, reply: Option<ReplyKind>) {
        let pool = self.pool.upgrade().filter(|pool| !pool.idle_timeout.is_zero());
        if let (Some(pool), Some(reply)) = (pool, reply) {
            pool.with_host(self, |host| host.idle[reply as usize].put(socket, Instant::now()));
        }
    }
}

/// What a request that has no connection does next.
pub(crate) enum DialPlan {
    Share(http2::Slot),
    Wait(AwaitedDial),
    Dial(Dial),
}

/// The dial that others wait for. Dropping it wakes the waiters, so a cancelled dial passes to one of them.
pub(crate) struct Dial(watch::Sender<Option<Error>>);

/// Another request's dial.
#[derive(Clone)]
pub(crate) struct AwaitedDial(watch::Receiver<Option<Error>>);

impl AwaitedDial {
    /// Waits until the dial is over, and shares its failure.
    pub(crate) async fn outcome(mut self) -> Result<(), Error> {
        let failure = self.0.wait_for(Option::is_some).await;
        failure.ok().and_then(|failure| failure.clone()).map_or(Ok(()), Err)
    }
}

/// A socket is woken by the runtime that opened it, and only while that runtime runs. So each
/// runtime has connections of its own.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Key {
    origin: Origin,
    runtime: runtime::Id,
}

struct Host {
    idle: [IdleConnections<Socket>; ReplyKind::COUNT],
    shared: Vec<Arc<http2::Connection>>,
    dial: Option<AwaitedDial>,
    declines_http2: bool,
    _ends_reaper: oneshot::Sender<Infallible>,
}

impl Host {
    fn new(ends_reaper: oneshot::Sender<Infallible>, idle_timeout: Duration) -> Self {
        Self {
            idle: std::array::from_fn(|_| IdleConnections::new(idle_timeout)),
            shared: Vec::new(),
            dial: None,
            declines_http2: false,
            _ends_reaper: ends_reaper,
        }
    }

    fn share(&mut self, idle_timeout: Duration) -> Option<http2::Slot> {
        self.shared.retain(|connection| connection.is_usable(idle_timeout));
        self.shared.iter().find_map(http2::Connection::reserve)
    }

    fn dial_under_way(&self) -> Option<&AwaitedDial> {
        self.dial.as_ref().filter(|dial| dial.0.has_changed().is_ok())
    }

    /// Closes what has expired, and returns whether anything is left.
    fn reap(&mut self, idle_timeout: Duration) -> bool {
        let now = Instant::now();
        self.idle.iter_mut().for_each(|idle| idle.reap(now));
        self.shared.retain(|connection| connection.is_usable(idle_timeout));
        self.idle.iter().any(|idle| idle.is_worth_keeping(now))
            || !self.shared.is_empty()
            || self.dial_under_way().is_some()
    }
}

/// The task that expires one `Host`'s connections. The entry goes when the task does, which also
/// clears out the connections of a runtime that shuts down.
struct Reaper(PoolHandle);

impl Reaper {
    async fn run(self, period: Duration, mut pool_dropped: oneshot::Receiver<Infallible>) {
        while timeout(period, &mut pool_dropped).await.is_err() && self.reap() {}
    }

    fn reap(&self) -> bool {
        self.0.pool.upgrade().is_some_and(|pool| {
            lock(&pool.hosts).get_mut(&self.0.key).is_some_and(|host| host.reap(pool.idle_timeout))
        })
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        if let Some(pool) = self.0.pool.upgrade() {
            let _closed_outside_the_lock = lock(&pool.hosts).remove(&self.0.key);
        }
    }
}
