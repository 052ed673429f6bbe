//! The connections that wait for a request, and who dials when there is none.

mod lifetimes;

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use self::lifetimes::LearnedLifetimes;
use crate::connect::Connection;
use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, http2, lock};

/// Idle HTTP/1.1 connections that are kept for one origin on one runtime.
const MAX_IDLE: usize = 256;

/// Idle HTTP/1.1 connections, and HTTP/2 connections whether idle or not.
///
/// Invariant: only a `Transport` keeps the pool alive. Bodies and reapers hold it weakly, so the
/// idle sockets close and the reapers end with the last clone.
pub(crate) struct Pool {
    hosts: Mutex<HashMap<Key, Host>>,
    learned: LearnedLifetimes,
    idle_timeout: Duration,
}

impl Pool {
    pub(crate) fn new(idle_timeout: Duration) -> Self {
        Self { hosts: Mutex::default(), learned: LearnedLifetimes::default(), idle_timeout }
    }

    /// The place in the pool for connections to `origin` from the current runtime.
    pub(crate) fn home(self: &Arc<Self>, origin: Origin) -> Result<Home, Error> {
        let runtime = Handle::try_current()
            .map_err(|error| Error::config("requests need a tokio runtime").caused_by(error))?;
        let key = Key { origin, runtime: runtime.id() };
        Ok(Home { pool: Arc::downgrade(self), key, runtime })
    }

    /// A connection that, as far as can be told, the server has not closed.
    pub(crate) fn take(&self, home: &Home) -> Option<Connection> {
        loop {
            let (idle, age, is_untried_age) = {
                let mut hosts = lock(&self.hosts);
                let host = hosts.get_mut(&home.key)?;
                if let Some(slot) = host.share(self.idle_timeout) {
                    return Some(Connection::Http2(slot));
                }
                let idle = host.idle.pop_back()?;
                let age = idle.since.elapsed();
                (idle, age, age > host.longest_survived)
            };
            if age >= idle.lifetime {
                continue;
            }
            if idle.socket.is_quiet() {
                if is_untried_age {
                    self.with_host(home, |host| host.longest_survived = age);
                }
                return Some(Connection::Http1(idle.socket));
            }
            // If others have idled for longer, it was not idleness that closed this one.
            if is_untried_age {
                self.learned.learn(home.origin(), age);
            }
        }
    }

    /// Keeps no more HTTP/1.1 connections to `origin`, for as long as a lesson is remembered.
    pub(crate) fn stop_reusing(&self, origin: &Origin) {
        self.learned.learn(origin, Duration::ZERO);
    }

    /// Decides who dials an origin that may speak HTTP/2, so that a crowd opens one connection.
    pub(crate) fn turn(&self, home: &Home) -> Turn {
        self.with_host(home, |host| {
            if let Some(slot) = host.share(self.idle_timeout) {
                return Turn::Share(slot);
            }
            if let Some(dial) = host.dial_under_way().filter(|_| !host.declines_http2) {
                return Turn::Wait(dial.clone());
            }
            let (sender, receiver) = watch::channel(None);
            host.dial = Some(AwaitedDial(receiver));
            Turn::Dial(Dial(sender))
        })
    }

    /// Passes the result of a dial on to the requests that wait for it.
    pub(crate) fn finish_dial(&self, home: &Home, dial: Dial, result: &Result<Connection, Error>) {
        match result {
            Ok(connection) => self.with_host(home, |host| {
                host.declines_http2 = matches!(connection, Connection::Http1(_));
                if let Connection::Http2(slot) = connection {
                    host.shared.push(slot.connection());
                }
            }),
            Err(error) => drop(dial.0.send_replace(Some(error.clone()))),
        }
    }

    /// Runs `change` on the entry for `home`, which is made, with its reaper, if there is none.
    fn with_host<T>(&self, home: &Home, change: impl FnOnce(&mut Host) -> T) -> T {
        let mut hosts = lock(&self.hosts);
        if let Some(host) = hosts.get_mut(&home.key) {
            return change(host);
        }
        let (alive, dropped) = oneshot::channel();
        let result = change(hosts.entry(home.key.clone()).or_insert(Host::new(alive)));
        // A runtime that has shut down drops the reaper at once, and that takes the lock.
        drop(hosts);
        let period =
            (self.idle_timeout / 4).clamp(Duration::from_millis(10), Duration::from_secs(5));
        home.runtime.spawn(Reaper(home.clone()).run(period, dropped));
        result
    }
}

/// Where a request's connection comes from and goes back to.
#[derive(Clone)]
pub(crate) struct Home {
    pool: Weak<Pool>,
    key: Key,
    runtime: Handle,
}

impl Home {
    pub(crate) fn origin(&self) -> &Origin {
        &self.key.origin
    }

    /// Keeps a connection that is between two exchanges, for `lifetime` at most.
    pub(crate) fn put(&self, socket: Socket, lifetime: Duration) {
        let Some(pool) = self.pool.upgrade() else { return };
        let lifetime = lifetime.min(pool.idle_timeout).min(pool.learned.get(self.origin()));
        if lifetime.is_zero() {
            return;
        }
        let idle = Idle { socket, since: Instant::now(), lifetime };
        let _closed_outside_the_lock = pool.with_host(self, |host| {
            host.idle.push_back(idle);
            if host.idle.len() > MAX_IDLE { host.idle.pop_front() } else { None }
        });
    }
}

/// What a request that has no connection does next.
pub(crate) enum Turn {
    Share(http2::Slot),
    Wait(AwaitedDial),
    Dial(Dial),
}

/// The duty to dial. Dropping it wakes the waiters, so a cancelled dial passes to one of them.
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
    /// Oldest first.
    idle: VecDeque<Idle>,
    /// The longest that a connection has idled and then been found open.
    longest_survived: Duration,
    shared: Vec<Arc<http2::Connection>>,
    dial: Option<AwaitedDial>,
    declines_http2: bool,
    _ends_reaper: oneshot::Sender<Infallible>,
}

impl Host {
    fn new(ends_reaper: oneshot::Sender<Infallible>) -> Self {
        Self {
            idle: VecDeque::new(),
            longest_survived: Duration::ZERO,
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
        self.idle.retain(|idle| idle.since.elapsed() < idle.lifetime);
        self.shared.retain(|connection| connection.is_usable(idle_timeout));
        !self.idle.is_empty() || !self.shared.is_empty() || self.dial_under_way().is_some()
    }
}

struct Idle {
    socket: Socket,
    since: Instant,
    lifetime: Duration,
}

/// The task that expires one `Host`'s connections. The entry goes when the task does, which also
/// clears out the connections of a runtime that shuts down.
struct Reaper(Home);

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
