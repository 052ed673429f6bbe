//! Which idle HTTP/1.1 connections can be reused without racing the server's close.
//!
//! A server may close a connection unannounced: straight after a reply, or after some idle time. A
//! request that crosses that close cannot be told from one that the server read before it died, so
//! it cannot be sent again, and fails. We therefore reuse a connection only at an age that the
//! server has been seen to outlast. Until then we dial, and leave the oldest one open to watch.

use std::collections::VecDeque;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::response::Parts;
use tokio::time::Instant;

use crate::socket::Socket;

/// What a connection last carried. Servers treat these differently: llama.cpp closes after an
/// event stream, and keeps the connection after anything else.
#[derive(Clone, Copy)]
pub(crate) enum ReplyKind {
    Events,
    Document,
    Failure,
}

impl ReplyKind {
    pub(super) const COUNT: usize = 3;

    pub(crate) fn of(head: &Parts) -> Self {
        let content_type = head.headers.get(CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        if !head.status.is_success() {
            Self::Failure
        } else if content_type.starts_with(b"text/event-stream") {
            Self::Events
        } else {
            Self::Document
        }
    }
}

/// The idle connections to one origin that last carried one kind of reply.
pub(super) struct IdleConnections<S> {
    /// Each with the time at which its reply ended, oldest first.
    sockets: VecDeque<(S, Instant)>,
    /// The longest that one has idled and still been open.
    survived: Duration,
    /// When the server last closed one without warning, where we would have reused it.
    surprised_at: Option<Instant>,
    last_put: Option<Instant>,
    idle_timeout: Duration,
}

impl<S: Liveness> IdleConnections<S> {
    pub(super) fn new(idle_timeout: Duration) -> Self {
        let (sockets, survived, surprised_at, last_put) = Default::default();
        Self { sockets, survived, surprised_at, last_put, idle_timeout }
    }

    pub(super) fn put(&mut self, socket: S, now: Instant) {
        if self.sockets.len() < MOST_IDLE && !self.remembers(self.surprised_at, now) {
            self.sockets.push_back((socket, now));
            self.last_put = Some(now);
        }
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<S> {
        loop {
            if !self.is_safe(self.sockets.back()?.1, now) {
                self.reap(now);
            }
            let (socket, since) = self.sockets.pop_back()?;
            if !self.is_safe(since, now) {
                // The caller's new connection takes this one's place, unless it is the one to watch.
                if self.sockets.is_empty() {
                    self.sockets.push_back((socket, since));
                }
                return None;
            }
            if socket.is_open() {
                return Some(socket);
            }
            self.found_closed(since, now);
        }
    }

    /// Drops the oldest connections while they are closed or expired, and learns from them.
    pub(super) fn reap(&mut self, now: Instant) {
        while let Some((socket, since)) = self.sockets.pop_front() {
            if !socket.is_open() {
                self.found_closed(since, now);
                continue;
            }
            self.survived = self.survived.max(now - since);
            if now - since < self.idle_timeout {
                return self.sockets.push_front((socket, since));
            }
        }
    }

    /// Keeps no connection until this has been forgotten.
    pub(super) fn distrust(&mut self, now: Instant) {
        self.sockets.clear();
        (self.survived, self.surprised_at) = (Duration::ZERO, Some(now));
    }

    /// Whether there is a connection, or recent knowledge of the server.
    pub(super) fn is_worth_keeping(&self, now: Instant) -> bool {
        !self.sockets.is_empty() || self.remembers(self.last_put.max(self.surprised_at), now)
    }

    fn is_safe(&self, since: Instant, now: Instant) -> bool {
        now - since + MARGIN <= self.survived && now - since < self.idle_timeout
    }

    fn found_closed(&mut self, since: Instant, now: Instant) {
        if !self.is_safe(since, now) {
            return;
        }
        if now - since < MARGIN {
            // It closes after some replies and not after others, so watching one proves nothing.
            self.distrust(now);
        } else {
            // It may have restarted, or have a shorter idle time now.
            self.survived = Duration::ZERO;
        }
    }

    fn remembers(&self, event: Option<Instant>, now: Instant) -> bool {
        event.is_some_and(|at| now - at < self.idle_timeout.saturating_mul(MEMORY))
    }
}

/// The one thing that is asked of a socket, so that tests can stand in for it.
pub(super) trait Liveness {
    fn is_open(&self) -> bool;
}

impl Liveness for Socket {
    fn is_open(&self) -> bool {
        self.is_quiet()
    }
}

/// Time for a request to reach the server, and for its close to reach us.
const MARGIN: Duration = Duration::from_millis(250);
const MOST_IDLE: usize = 256;
/// For how many idle timeouts a server's habits are remembered.
const MEMORY: u32 = 10;

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Simulated<'a> {
        closes_at: Instant,
        now: &'a Cell<Instant>,
    }

    impl Liveness for Simulated<'_> {
        fn is_open(&self) -> bool {
            self.now.get() < self.closes_at
        }
    }

    /// Sends 2,000 requests, and gives how many needed a dial and how many crossed a close.
    fn simulate(
        mut closes_after: impl FnMut() -> u64,
        mut pause: impl FnMut() -> u64,
    ) -> (u32, u32) {
        const ROUND_TRIP: Duration = Duration::from_millis(100);

        let now = Cell::new(Instant::now());
        let mut idle = IdleConnections::<Simulated<'_>>::new(Duration::from_secs(30));
        let (mut dials, mut lost) = (0, 0);
        for _ in 0..2000 {
            match idle.take(now.get()) {
                None => dials += 1,
                Some(socket) if socket.closes_at <= now.get() + ROUND_TRIP => {
                    lost += 1;
                    idle.distrust(now.get());
                }
                Some(_) => {}
            }
            now.set(now.get() + ROUND_TRIP);
            let closes_at = now.get() + Duration::from_millis(closes_after());
            idle.put(Simulated { closes_at, now: &now }, now.get());
            assert!(idle.sockets.len() <= 2);
            now.set(now.get() + Duration::from_millis(pause()));
        }
        (dials, lost)
    }

    #[test]
    fn no_request_crosses_a_close_that_comes_after_a_fixed_time() {
        let mut rng = fastrand::Rng::with_seed(1);
        for closes_after in [0, 1, 50, 249, 250, 251, 400, 1000, 5000, 29_999] {
            for longest_pause in [0, 10, 300, 6000, 40_000] {
                let (_, lost) = simulate(|| closes_after, || rng.u64(..=longest_pause));
                assert_eq!(lost, 0, "closing after {closes_after}, pauses up to {longest_pause}");
            }
        }
    }

    #[test]
    fn a_server_that_keeps_connections_costs_a_few_dials() {
        let mut rng = fastrand::Rng::with_seed(2);
        for longest_pause in [0, 10, 300, 6000, 25_000] {
            let (dials, lost) = simulate(|| 60_000, || rng.u64(..=longest_pause));
            assert!(dials < 20 && lost == 0, "{dials} dials with pauses up to {longest_pause}");
        }
    }

    #[test]
    fn a_server_that_closes_at_random_is_soon_given_up_on() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (_, lost) = simulate(|| if rng.u8(..4) == 0 { 1 } else { 60_000 }, || 0);
        assert!(lost <= 1, "{lost}");
    }
}
