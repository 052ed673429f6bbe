//! Finding a server's capacity from its refusals alone.
//!
//! Nothing is held back until the first refusal. A refusal pauses all requests, and cuts the rate
//! to a little under what the server took since the one before: at both moments it had nothing to
//! spare, so that is its capacity. The rate then climbs, slowly near the old one and ever faster
//! beyond it, until the next refusal. The constants were chosen in the simulation.

use std::collections::VecDeque;

use super::policy::Ticket;

#[derive(Debug, Default)]
pub(super) struct Search {
    started: u64,
    /// When the stretch's latest requests started, oldest first.
    recent: VecDeque<f64>,
    stretch: Stretch,
    history: History,
    /// A rate that the server has kept up. The climb back to it is quick.
    proven: Option<f64>,
    /// The first request since the last pause. Earlier ones were sent in ignorance of the pause,
    /// so their refusals are not news.
    probe: Option<u64>,
    /// How many more refusals of requests that were refused before will be overlooked.
    excuses: u32,
    paused_until: f64,
    /// The length of the last pause.
    pause: f64,
    /// The least gap to the next request. It shrinks with each, so that a server that still
    /// refuses is found out by a few requests and not by a burst.
    ramp: f64,
}

impl Search {
    /// The seconds from the last start to the next.
    pub(super) fn gap(&self) -> f64 {
        self.rate().recip().max(self.ramp)
    }

    pub(super) fn paused_until(&self) -> f64 {
        self.paused_until
    }

    pub(super) fn started(&mut self, now: f64) {
        if self.started == 0 {
            self.stretch.since = now;
        }
        self.started += 1;
        self.ramp *= RAMP;
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(now);
    }

    pub(super) fn accepted(&mut self, ticket: Ticket) {
        self.excuses = EXCUSES;
        if self.history.stretches > 0 && self.probe.is_some_and(|probe| ticket.serial >= probe) {
            self.ramp = 0.0;
        }
    }

    pub(super) fn refused(&mut self, now: f64, ticket: Ticket, retry_after: Option<f64>) {
        self.stretch.refused += u64::from(ticket.serial >= self.stretch.first);
        // Others get through, so this says more about the request than about the server. But near
        // a known limit, any request can be unlucky twice.
        let by_chance = u32::from(self.history.stretches > 1);
        if ticket.refusals > by_chance && self.excuses > 0 {
            self.excuses -= 1;
            return;
        }
        self.excuses = 0;

        let pause = match self.probe {
            Some(probe) if ticket.serial < probe => None,
            Some(probe) if ticket.serial == probe => {
                Some((self.pause * BACKOFF).min(LONGEST_BACKOFF))
            }
            _ => {
                if self.stretch.taken_before(ticket.serial + 1) >= FEWEST {
                    self.cut(ticket);
                }
                Some(self.rate().recip().max(now - ticket.at).min(1.0))
            }
        };
        let wait = retry_after.or(pause).unwrap_or(0.0).clamp(TICK, LONGEST_PAUSE);
        self.paused_until = self.paused_until.max(now + wait);
        if pause.is_some() {
            // A server that says "at once" again and again is not believed for long.
            let backoff = pause.filter(|_| wait <= TICK).unwrap_or(0.0);
            self.paused_until = self.paused_until.max(now + backoff);
            self.pause = wait.max(backoff);
            self.stretch.longest_pause = self.stretch.longest_pause.max(self.pause);
            self.ramp = self.pause.min(LONGEST_RAMP);
            self.probe = Some(self.started);
        }
    }

    /// Ends the stretch at the request that was refused, and begins the next.
    fn cut(&mut self, ticket: Ticket) {
        let taken = self.stretch.taken_before(ticket.serial + 1);
        let seconds = (ticket.at - self.stretch.since).max(TICK);
        // An idle time or an outage within the stretch must not pass for a low capacity.
        let floor = self.recent_rate(2, |span| 2.0 * span + BURST);
        let sending = self.recent_rate(16, |span| span.max(TICK));
        let mut sample = (taken, seconds);
        let estimate = match self.stretch.rate {
            None => sending.min(floor * FIRST_GUESS),
            Some(_) if taken >= LONG => sending.min(taken / seconds * OVERSHOOT),
            Some(_) => {
                // A long wait was the price of the stretch before.
                if self.stretch.longest_pause >= LONG_PAUSE {
                    sample = (taken + self.stretch.previous.0, seconds + self.stretch.previous.1);
                }
                sample.0 / sample.1
            }
        };
        let capacity = estimate.max(floor).min(self.rate());
        if taken >= LONG {
            let sustained = (taken / (seconds + BURST)).max(floor);
            self.proven = Some(sustained.max(self.proven.unwrap_or(0.0) * MEMORY));
        }

        let mut rate = Some((capacity * CUT).max(LONGEST_GAP.recip()));
        if self.stretch.rate.is_none() {
            self.history = History { since: ticket.at, ..History::default() };
        } else if self.history.add(taken, ticket.at, capacity) == Verdict::Futile {
            rate = None;
        }
        let (first, since, previous) = (ticket.serial, ticket.at, sample);
        self.stretch = Stretch { rate, first, since, refused: 1, longest_pause: 0.0, previous };
        self.recent.retain(|at| *at >= since);
    }

    /// Requests a second.
    fn rate(&self) -> f64 {
        let Some(base) = self.stretch.rate else { return f64::INFINITY };
        let grown = |strides: f64| base * (0.1 * strides.max(0.0).powi(3)).exp();
        let taken = self.stretch.taken_before(self.started);
        let proven = self.proven.map_or(f64::INFINITY, |rate| rate * RECOVERY);
        let recovering = grown((taken - LONG) / QUICK_STRIDE).min(proven);

        // The next refusal should cost a small part of the stretch, in requests and in time.
        let by_requests = taken / (STRIDE * (2 + self.stretch.refused) as f64);
        let since_pause = self.recent.back().map_or(0.0, |last| last - self.paused_until);
        let by_time = since_pause / (STRIDE_IN_PAUSES * self.pause.clamp(TICK, 2.0));
        grown(by_requests.min(by_time)).max(recovering)
    }

    /// The highest rate of the latest starts, counting `least` or more of them in `seconds(span)`.
    fn recent_rate(&self, least: usize, seconds: fn(f64) -> f64) -> f64 {
        let last = self.recent.back().copied().unwrap_or(0.0);
        let too_few = least.min(self.recent.len()).saturating_sub(1);
        let starts = (1..).zip(self.recent.iter().rev()).skip(too_few);
        starts.map(|(count, at)| f64::from(count) / seconds(last - at)).fold(0.0, f64::max)
    }
}

/// The requests from one cut to the next.
#[derive(Debug, Default)]
struct Stretch {
    /// The rate that it began with, if it has a limit.
    rate: Option<f64>,
    first: u64,
    since: f64,
    refused: u64,
    longest_pause: f64,
    /// The requests that were taken in the stretch before, and its seconds.
    previous: (f64, f64),
}

impl Stretch {
    fn taken_before(&self, serial: u64) -> f64 {
        serial.saturating_sub(self.first + self.refused) as f64
    }
}

/// What the server has taken since the first cut.
#[derive(Debug, Default)]
struct History {
    stretches: u64,
    taken: f64,
    since: f64,
    /// The highest that the mean rate has been.
    best: f64,
    /// The stretches in a row that ended far below that.
    poor: u32,
}

impl History {
    fn add(&mut self, taken: f64, now: f64, capacity: f64) -> Verdict {
        self.stretches += 1;
        self.taken += taken;
        if self.stretches >= 4 {
            self.best = self.best.max(self.taken / (now - self.since).max(TICK));
        }
        self.poor = if capacity < self.best * POOR { self.poor + 1 } else { 0 };
        if self.poor == 3 { Verdict::Futile } else { Verdict::Plausible }
    }
}

#[derive(PartialEq)]
enum Verdict {
    Plausible,
    /// Refusals go on at far less than the server has been taking. Either they are not about the
    /// rate, and cutting would never end, or the limit has changed. The search starts afresh.
    Futile,
}

/// The shortest time that is told apart.
const TICK: f64 = 0.001;
/// How many starts are remembered.
const RECENT: usize = 256;
/// The seconds' worth of requests that a server is assumed to take at once.
const BURST: f64 = 0.5;
/// The fewest requests that a rate is measured by.
const FEWEST: f64 = 2.0;
/// The seconds from which a pause suggests that the server counts in windows.
const LONG_PAUSE: f64 = 0.2;
/// The requests from which a stretch counts as long.
const LONG: f64 = 16.0;

/// The share of the estimated capacity that a stretch begins with.
const CUT: f64 = 0.95;
/// How far the first estimate may be above the lowest that is plausible.
const FIRST_GUESS: f64 = 10.0;
/// How far the estimate may be above a long stretch's mean, which was mostly spent below capacity.
const OVERSHOOT: f64 = 1.5;
/// The share of the best mean rate below which an estimate is poor.
const POOR: f64 = 0.7;

/// The requests, for each refusal, in which the rate climbs by its first tenth.
const STRIDE: f64 = 120.0;
/// The same, in lengths of the last pause.
const STRIDE_IN_PAUSES: f64 = 20.0;
/// The same, in requests, on the way back to the proven rate.
const QUICK_STRIDE: f64 = 6.0;
/// The share of the proven rate at which that climb ends.
const RECOVERY: f64 = 0.9;
/// The share of the proven rate that outlasts a slower stretch.
const MEMORY: f64 = 0.6;

/// The repeated refusals that one acceptance outweighs.
const EXCUSES: u32 = 8;
/// How much longer the pause gets when the first request after it is refused.
const BACKOFF: f64 = 3.0;
/// The share of the ramp's gap that is left after each request.
const RAMP: f64 = 0.75;
/// The longest gap that a ramp begins with.
const LONGEST_RAMP: f64 = 0.2;
/// The gap at the lowest rate that a cut can set.
const LONGEST_GAP: f64 = 30.0;
/// The longest pause that the server has not asked for.
const LONGEST_BACKOFF: f64 = 12.0;
/// The longest that a header can hold back every request.
pub(super) const LONGEST_PAUSE: f64 = 900.0;
