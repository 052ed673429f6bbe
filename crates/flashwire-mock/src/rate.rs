//! The server-wide rate limit.

use std::time::Instant;

/// A bucket that holds one second's worth of requests.
pub(crate) struct RateLimit {
    per_second: f64,
    available: f64,
    filled: Instant,
}

impl RateLimit {
    pub(crate) fn new(per_second: u32) -> Self {
        Self { per_second: per_second.into(), available: per_second.into(), filled: Instant::now() }
    }

    pub(crate) fn admits(&mut self, now: Instant) -> bool {
        let earned = now.duration_since(self.filled).as_secs_f64() * self.per_second;
        self.available = (self.available + earned).min(self.per_second);
        self.filled = now;
        let admitted = self.available >= 1.0;
        self.available -= f64::from(admitted);
        admitted
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_gets_one_burst_and_then_the_rate() {
        let mut limit = RateLimit::new(8);
        let start = Instant::now() + Duration::from_secs(60);
        let flood = (0..=640).map(|tick| start + Duration::from_secs(tick) / 64);
        assert_eq!(flood.filter(|&now| limit.admits(now)).count(), 8 + 8 * 10);
    }
}
