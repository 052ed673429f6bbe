//! The server-wide limits, and refusals that come at random.

use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Limiter {
    pub(crate) bucket: Option<Bucket>,
    pub(crate) window: Option<Window>,
    pub(crate) max_in_flight: Option<usize>,
    pub(crate) random: Option<Random>,
    /// Each request in flight holds a clone, so this counts them.
    places: Arc<()>,
}

impl Limiter {
    /// Gives a place to hold until the reply has ended, or the status of a refusal. A request that
    /// one limit refuses uses up nothing of another.
    pub(crate) fn admit(&mut self, now: Instant) -> Result<Arc<()>, u16> {
        if let Some(random) = &mut self.random
            && random.dice.f64() < random.share
        {
            return Err(random.status);
        }
        let in_flight = Arc::strong_count(&self.places) - 1;
        if self.max_in_flight.is_some_and(|most| in_flight >= most)
            || self.bucket.as_mut().is_some_and(|bucket| !bucket.has_room(now))
            || self.window.as_mut().is_some_and(|window| !window.has_room(now))
        {
            return Err(429);
        }
        if let Some(bucket) = &mut self.bucket {
            bucket.available -= 1.0;
        }
        if let Some(window) = &mut self.window {
            window.taken += 1;
        }
        Ok(self.places.clone())
    }
}

/// Holds one second's worth of requests.
pub(crate) struct Bucket {
    per_second: f64,
    available: f64,
    filled: Instant,
}

impl Bucket {
    pub(crate) fn new(per_second: u32) -> Self {
        Self { per_second: per_second.into(), available: per_second.into(), filled: Instant::now() }
    }

    fn has_room(&mut self, now: Instant) -> bool {
        let earned = now.duration_since(self.filled).as_secs_f64() * self.per_second;
        self.available = (self.available + earned).min(self.per_second);
        self.filled = now;
        self.available >= 1.0
    }
}

/// Opens with the first request after the one before has closed.
pub(crate) struct Window {
    requests: u32,
    length: Duration,
    opened: Option<Instant>,
    taken: u32,
}

impl Window {
    pub(crate) fn new(requests: u32, length: Duration) -> Self {
        Self { requests, length, opened: None, taken: 0 }
    }

    fn has_room(&mut self, now: Instant) -> bool {
        if self.opened.is_none_or(|opened| now.duration_since(opened) >= self.length) {
            (self.opened, self.taken) = (Some(now), 0);
        }
        self.taken < self.requests
    }
}

pub(crate) struct Random {
    pub(crate) share: f64,
    pub(crate) status: u16,
    pub(crate) dice: fastrand::Rng,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_ten_seconds_gets_what_the_limits_allow() {
        let window = |requests, seconds| Some(Window::new(requests, Duration::from_secs(seconds)));
        for (bucket, window, want) in [
            (Some(Bucket::new(8)), None, 8 + 8 * 10),
            (None, window(8, 1), 8 * 10 + 1),
            (None, window(30, 60), 30),
            (Some(Bucket::new(8)), window(50, 60), 50),
        ] {
            let mut limiter = Limiter { bucket, window, ..Limiter::default() };
            let start = Instant::now() + Duration::from_secs(60);
            let flood = (0..=640).map(|tick| start + Duration::from_secs(tick) / 64);
            assert_eq!(flood.filter(|&now| limiter.admit(now).is_ok()).count(), want);
        }
    }
}
