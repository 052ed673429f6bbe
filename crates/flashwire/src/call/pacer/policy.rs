//! When the next request may start: a pure function of events and time.
//!
//! Times are seconds since any fixed moment. For each request, call `next_start` until its time has
//! come, then `start`; then `heard`, and `accepted` or `refused`, as the server answers; then `finish`.

use super::search::{LONGEST_PAUSE, Search};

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
        Some(self.next_slot().max(self.tokens_due).max(self.search.paused_until()).max(renewed))
    }

    pub(super) fn start(&mut self, now: f64, demand: Demand) -> Ticket {
        // Timers fire late. Counting from when a start was due keeps that from lowering the rate.
        let from = |due: f64| if now - due <= TIMER_SLACK { due } else { now };
        let per_minute = self.limits.tokens_per_minute.map_or(f64::MAX, |limit| limit as f64);
        // The size of media says little about its tokens, so no guess costs more than a minute.
        let tokens = (demand.body_bytes as f64 / BYTES_PER_TOKEN + self.mean_output.unwrap_or(0.0))
            .min(per_minute);
        self.tokens_due = from(self.tokens_due) + tokens * self.seconds_per_token();
        self.last_slot = Some(from(self.next_slot()));

        let ticket = Ticket { serial: self.started, at: now, refusals: demand.refusals, tokens };
        self.started += 1;
        self.in_flight += 1;
        self.search.started(now);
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

    pub(super) fn accepted(&mut self, ticket: Ticket) {
        self.search.accepted(ticket);
    }

    /// The server turned the request away, for its rate or for being overloaded.
    pub(super) fn refused(&mut self, now: f64, ticket: Ticket, retry_after: Option<f64>) {
        self.search.refused(now, ticket, retry_after);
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
        self.last_slot.map_or(0.0, |last| last + fixed.max(self.search.gap()))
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

/// What is known of a request before it starts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub(crate) body_bytes: u64,
    /// How often it has been refused before.
    pub(crate) refusals: u32,
}

/// A request that has started.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    /// How many started before it.
    pub(super) serial: u64,
    pub(super) at: f64,
    pub(super) refusals: u32,
    tokens: f64,
}

/// What rate-limit headers leave of the server's current period.
#[derive(Clone, Copy, Debug)]
struct Allowance {
    told_to: u64,
    first_excess: u64,
    until: f64,
}

const TIMER_SLACK: f64 = 0.005;
const BYTES_PER_TOKEN: f64 = 4.0;
