//! When the next request may start: a pure function of events and time.
//!
//! Times are seconds since any fixed moment. For each request, call `next_start` until its time has
//! come, then `start`; then `heard`, `refused` or `used`, as the server answers; then `finish`.

use super::search::Search;

#[derive(Debug, Default)]
pub(super) struct Policy {
    pub(super) limits: Limits,
    search: Search,
    started: u64,
    in_flight: usize,
    /// When the last request was due.
    last_slot: Option<f64>,
    /// When the tokens that were charged so far are paid off.
    tokens_due: f64,
    /// The running mean of the replies' output tokens.
    mean_output: Option<f64>,
    allowance: Option<Allowance>,
    /// When the last `retry-after` that holds for all requests is over.
    held_until: f64,
}

impl Policy {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// The earliest time for another request, or `None` if one must finish first.
    pub(super) fn next_start(&self) -> Option<f64> {
        if self.limits.in_flight.is_some_and(|most| self.in_flight >= most.max(1)) {
            return None;
        }
        let spent = self.allowance.filter(|allowance| self.started >= allowance.first_excess);
        let renewed = spent.map_or(0.0, |allowance| allowance.until);
        let told = self.next_slot().max(self.tokens_due).max(self.held_until).max(renewed);
        Some(told.max(self.search.next_start(self.in_flight)))
    }

    pub(super) fn start(&mut self, now: f64, body_bytes: u64) -> Ticket {
        let per_minute = self.limits.tokens_per_minute.map_or(f64::MAX, |limit| limit as f64);
        // The size of media says little about its tokens, so no guess costs more than a minute.
        let tokens =
            (body_bytes as f64 / BYTES_PER_TOKEN + self.mean_output.unwrap_or(0.0)).min(per_minute);
        self.tokens_due = on_time(self.tokens_due, now) + tokens * self.seconds_per_token();
        self.last_slot = Some(on_time(self.next_slot(), now));

        let ticket = Ticket { serial: self.started, at: now, tokens };
        self.search.start(now, self.in_flight);
        self.started += 1;
        self.in_flight += 1;
        ticket
    }

    /// The response's headers allow `requests` more after this one, until a reset in `wait` seconds.
    pub(super) fn heard(&mut self, now: f64, ticket: Ticket, requests: u64, wait: f64) {
        if self.allowance.is_none_or(|newest| newest.told_to <= ticket.serial) {
            let first_excess = (ticket.serial + 1).saturating_add(requests);
            let until = now + wait.min(LONGEST_PAUSE);
            self.allowance = Some(Allowance { told_to: ticket.serial, first_excess, until });
        }
    }

    /// The server turned the request away, for its rate or for being overloaded.
    pub(super) fn refused(&mut self, now: f64, ticket: Ticket, retry_after: Option<f64>) {
        // Servers say "1" for any short wait, so that is left to the refused request alone.
        let asked = retry_after.filter(|seconds| *seconds > 1.0);
        if let Some(seconds) = asked {
            self.held_until = self.held_until.max(now + seconds.min(LONGEST_PAUSE));
        }
        self.search.refused(now, ticket, self.in_flight - 1, asked.is_some());
        self.tokens_due -= ticket.tokens * self.seconds_per_token();
    }

    /// The reply has given its usage, which replaces the guess.
    pub(super) fn used(&mut self, ticket: Ticket, prompt: u64, output: u64) {
        let (prompt, output) = (prompt as f64, output as f64);
        self.tokens_due += (prompt + output - ticket.tokens) * self.seconds_per_token();
        self.mean_output =
            Some(self.mean_output.map_or(output, |mean| mean + (output - mean) / 16.0));
    }

    pub(super) fn finish(&mut self) {
        self.in_flight -= 1;
    }

    fn next_slot(&self) -> f64 {
        let fixed =
            self.limits.requests_per_minute.map_or(0.0, |limit| 60.0 / f64::from(limit.max(1)));
        self.last_slot.map_or(0.0, |last| last + fixed)
    }

    fn seconds_per_token(&self) -> f64 {
        self.limits.tokens_per_minute.map_or(0.0, |limit| 60.0 / limit.max(1) as f64)
    }
}

/// The most that a [`Pacer`](crate::Pacer) lets through.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub(super) requests_per_minute: Option<u32>,
    pub(super) tokens_per_minute: Option<u64>,
    pub(super) in_flight: Option<usize>,
}

/// A request that has started.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    /// How many started before it.
    pub(super) serial: u64,
    pub(super) at: f64,
    tokens: f64,
}

/// What rate-limit headers leave of the server's current period.
#[derive(Clone, Copy, Debug)]
struct Allowance {
    told_to: u64,
    first_excess: u64,
    until: f64,
}

/// Timers fire late. Counting from when a start was due keeps that from lowering the rate.
pub(super) fn on_time(due: f64, now: f64) -> f64 {
    if (due..=due + TIMER_SLACK).contains(&now) { due } else { now }
}

/// The most seconds of any one wait, whatever a header says.
pub(super) const LONGEST_PAUSE: f64 = 900.0;
pub(super) const TIMER_SLACK: f64 = 0.005;
const BYTES_PER_TOKEN: f64 = 4.0;
