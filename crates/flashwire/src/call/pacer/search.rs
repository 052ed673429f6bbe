//! Finding a server's limit from its refusals alone.
//!
//! A refusal is overlooked as long as chance explains it. One that is believed is first blamed on
//! the number of requests in flight, which is then held there. If refusals go on below that number,
//! it is the rate: all requests pause until a probe gets through, and what the server took from one
//! pause to the next sets the pace. Both limits are tested again and again, so no wrong one lasts.

use std::collections::VecDeque;

use super::policy::{LONGEST_PAUSE, TIMER_SLACK, Ticket, on_time};

#[derive(Debug, Default)]
pub(super) struct Search {
    started: u64,
    /// Requests before this one were sent before we last slowed down, so they bring no news.
    first_news: u64,
    /// The quickest that a refusal has come back, or a second if that is less.
    round_trip: Option<f64>,
    chance: Chance,
    places: Places,
    pace: Pace,
    pause: Pause,
    /// When the latest requests that were not refused started, oldest first.
    starts: VecDeque<f64>,
    /// How many of them have started since the last pause.
    taken: usize,
}

impl Search {
    pub(super) fn next_start(&self, in_flight: usize) -> f64 {
        let Places { open, next_opening, changed_at, .. } = self.places;
        let has_place = in_flight < open || self.started >= changed_at + TEST_EVERY;
        let due = if self.pause.probe == Some(self.started) { 0.0 } else { self.due() };
        due.max(self.pause.until).max(if has_place { 0.0 } else { next_opening })
    }

    pub(super) fn start(&mut self, now: f64, in_flight: usize) {
        let is_probe = self.pause.probe == Some(self.started);
        let idle = now - self.start_of_latest(1).unwrap_or(now).max(self.due());
        if in_flight == 0 && !is_probe && idle > LONGEST_BACKOFF {
            // A time with nothing to send must not pass for a low capacity.
            *self = Self { started: self.started, ..Self::default() };
        }
        // An answer can take minutes, so a request counts as taken once a refusal is overdue.
        let overdue = 2.0 * self.round_trip.unwrap_or(0.0);
        let places = &mut self.places;
        if in_flight >= places.open {
            (places.open, places.changed_at) = (in_flight + 1, self.started);
            places.opened += 1.0;
            places.next_opening = now + FIRST_OPENING.max(overdue) / places.opened.sqrt();
        }
        let at = if self.pace.batch == 1 { on_time(self.due(), now) } else { now };
        if is_probe {
            self.pause.taken += std::mem::take(&mut self.taken);
            self.pace = self.measure(now).unwrap_or(self.pace);
        }
        if is_probe || self.pace.ends_batch(self.taken) {
            self.pause.until = now + overdue;
        }
        if self.starts.len() == LARGEST_WINDOW {
            self.starts.pop_front();
        }
        self.starts.push_back(at);
        self.started += 1;
        self.taken += 1;
    }

    /// `others` are still in flight. `told_to_wait` is whether the server has asked for a pause.
    pub(super) fn refused(&mut self, now: f64, ticket: Ticket, others: usize, told_to_wait: bool) {
        self.round_trip = Some(self.round_trip.unwrap_or(1.0).min(now - ticket.at));
        // Refusals come back at once, so this start is one of the latest.
        self.starts.pop_back();
        self.taken = self.taken.saturating_sub(1);
        if ticket.serial < self.first_news {
            return;
        }
        let later = (self.started - ticket.serial - 1) as usize;
        // The earlier requests that are still under way are what the server was busy with.
        let busy = others.saturating_sub(later);
        let Places { open, cap, changed_at, .. } = self.places;
        let at_cap = cap.filter(|(cap, _)| *cap == busy);
        let at_batch = self.pace.ends_batch(self.taken.saturating_sub(later));
        let is_paced = at_batch || self.start_of_latest(1).is_some_and(|last| last < self.due());
        let is_test = is_paced || (at_cap.is_some() && ticket.serial <= changed_at + open as u64);
        let is_probe = self.pause.probe == Some(ticket.serial);
        let is_long = is_probe || told_to_wait;
        if !is_long && self.chance.explains(ticket.serial, is_test) {
            return;
        }

        self.first_news = self.started;
        // Under a cap, a paced request is refused only when it takes the last place.
        let may_be_cap = cap.is_none() && busy > 0 && !at_batch && (!is_paced || busy + 1 >= open);
        let open = if is_probe || busy == 0 { open } else { busy };
        self.places = Places { open, changed_at: self.started, ..Places::default() };
        if !is_long && (at_cap.is_some() || may_be_cap) {
            let first = if is_paced { LONGEST_BACKOFF } else { FIRST_OPENING };
            let wait = at_cap.map_or(first, |(_, wait)| (wait * BACKOFF).min(LONGEST_PAUSE));
            (self.places.cap, self.places.next_opening) = (Some((busy, wait)), now + wait);
            return;
        }

        self.chance.excess = 0.0;
        if !is_probe {
            let between = self.pause.probe.map(|_| ticket.at - self.pause.last_refused);
            self.pause = Pause { began: now, between, before: self.pace, ..Pause::default() };
        }
        let (until, probe) = (self.end_of_pause(now, ticket.at, later), Some(self.started));
        self.pause = Pause { until, probe, last_refused: ticket.at, is_long, ..self.pause };
    }

    /// The pace starts just under the capacity, and climbs ever faster to test it.
    fn due(&self) -> f64 {
        let Pace { gap, batch, agreement } = self.pace;
        let Some(earlier) = self.start_of_latest(batch) else { return 0.0 };
        // The speed doubles in this many requests: a few if the pace is in doubt.
        let stride = 4.0 + 2.0 * TEST_EVERY as f64 * agreement.powi(4);
        let speed = 1.0 + ((self.taken - self.taken % batch) as f64 / stride).powi(3);
        // A batch that comes only a little early is refused somewhere midway, which tells nothing.
        let speed = if batch > 1 && speed * AGREEMENT < 1.0 { 1.0 } else { speed };
        earlier + batch as f64 * gap * MARGIN / speed
    }

    /// The refused request was `sent` at that time, and `later` ones have followed it.
    fn end_of_pause(&self, now: f64, sent: f64, later: usize) -> f64 {
        let Pause { began, between, before, .. } = self.pause;
        let taken = (self.pause.taken + self.taken).saturating_sub(later).max(1);
        let one_gap = between.map_or(FIRST_PAUSE, |seconds| seconds / taken as f64);
        // A shorter pause would pass for a late timer, and be made up for in a burst.
        let one_gap = one_gap.max(TIMER_SLACK);
        // After many requests, probes are cheap beside the time that a late one would lose.
        let seconds = self.start_of_latest(taken).map_or(f64::INFINITY, |first| now - first);
        let affordable = seconds * (TEST_EVERY as f64 / taken as f64).max(0.1);
        let backoff = affordable.min((now - began) * (BACKOFF - 1.0));
        let end = now + if now > began { backoff } else { one_gap }.min(LONGEST_BACKOFF);

        // If the server counts in windows, the one that is full opened with the last batch.
        let batch = if before.batch > 1 { (taken - 1) % before.batch + 1 } else { taken };
        let Some(opened) = self.start_of_latest(batch + later) else { return end };
        // We may have measured its length, which a backoff can have made look longer.
        let measured = if batch == before.batch { before.gap * batch as f64 } else { 0.0 };
        let earliest = sent.max(opened + measured / BACKOFF);
        // A window of a second may have opened midway, but it is over a second after the refusal.
        let usual = WINDOWS.map(|seconds| opened + seconds * MARGIN);
        let reopenings = usual.into_iter().chain((now > began).then_some(began + MARGIN));
        reopenings.filter(|at| *at > earliest).fold(end.max(opened + measured), f64::min)
    }

    /// The pace that the server has kept up, if the pause ends `now`.
    fn measure(&self, now: f64) -> Option<Pace> {
        let Pause { between, before, is_long, taken, .. } = self.pause;
        let taken = taken.min(self.starts.len());
        let (seconds, idle) = (now - self.start_of_latest(taken)?, now - self.start_of_latest(1)?);
        let (seconds, batch) = if before.ends_batch(taken) {
            // If its usual wait was enough, the window has not grown.
            (if is_long { seconds } else { seconds.min(before.gap * taken as f64) }, before.batch)
        } else if is_long {
            // A window has a usual length, or shows itself by a run and then a long wait.
            let is_usual =
                WINDOWS.iter().any(|it| (1.0..MARGIN * MARGIN).contains(&(seconds / it)));
            (seconds, if is_usual || idle > seconds / 2.0 { taken } else { 1 })
        } else {
            // A bucket is empty at each refusal, but not at the end of a pause.
            (between.unwrap_or(seconds), 1)
        };
        let gap = (seconds / taken as f64).min(LONGEST_BACKOFF);
        if before.agreement > AGREEMENT && before.gap < gap * AGREEMENT {
            // An outage looks like this too, so a drop is believed only the second time.
            return Some(Pace { agreement: AGREEMENT, ..before });
        }
        let agreement = gap.min(before.gap) / gap.max(before.gap);
        (gap > 0.0).then_some(Pace { gap, batch, agreement })
    }

    fn start_of_latest(&self, count: usize) -> Option<f64> {
        self.starts.get(self.starts.len().checked_sub(count)?).copied()
    }
}

/// Tells refusals that come at random from those that mean something.
#[derive(Debug, Default)]
struct Chance {
    /// The runs of refusals in about the last hundred requests.
    runs: f64,
    /// By how many the latest refusals exceed a generous allowance for that.
    excess: f64,
    /// The request after the last one that was refused.
    next: u64,
}

impl Chance {
    /// The commoner refusals have been, the more it takes. One may do if it tested a known limit.
    fn explains(&mut self, serial: u64, is_test: bool) -> bool {
        let hundreds = (serial + 1).saturating_sub(self.next) as f64 / 100.0;
        self.runs = if self.next == 0 { SURPLUS } else { self.runs } * (-hundreds).exp();
        self.excess = (self.excess - hundreds * (10.0 + 1.5 * self.runs)).max(0.0) + 1.0;
        let is_usual = self.excess < 0.4 * self.runs + if is_test { 0.0 } else { SURPLUS };
        self.runs = (self.runs + f64::from(serial > self.next)).min(MOST_RUNS);
        self.next = self.next.max(serial + 1);
        is_usual
    }
}

/// Places for requests in flight. They open one by one, so that few requests run into a limit.
#[derive(Clone, Copy, Debug, Default)]
struct Places {
    open: usize,
    /// The request at which that last changed. A wait ends at the latest [`TEST_EVERY`] after it.
    changed_at: u64,
    /// How many have opened since we last slowed down.
    opened: f64,
    next_opening: f64,
    /// The number in flight at which the server refuses, and the last wait for one more place.
    cap: Option<(usize, f64)>,
}

/// At most `batch` requests in any `batch` gaps.
#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    gap: f64,
    /// 1 for a bucket, the whole quota for a window, and 0 for no limit.
    batch: usize,
    /// The ratio between this measurement and the one before, from 0 to 1.
    agreement: f64,
}

impl Pace {
    fn ends_batch(self, taken: usize) -> bool {
        self.batch > 1 && taken.is_multiple_of(self.batch)
    }
}

/// The latest pause, which goes on for as long as its probes are refused.
#[derive(Clone, Copy, Debug, Default)]
struct Pause {
    began: f64,
    until: f64,
    /// The first request after it.
    probe: Option<u64>,
    /// When the last request that was refused had been sent.
    last_refused: f64,
    /// The first wait was not enough, or the server asked for more.
    is_long: bool,
    /// Since the pause before: the pace, the requests taken, and the seconds between the refusals.
    before: Pace,
    taken: usize,
    between: Option<f64>,
}

/// More refusals in a row than this are no chance, unless they have been common.
const SURPLUS: f64 = 2.0;
/// More runs of refusals than this in a hundred requests are a limit's work, however they look.
const MOST_RUNS: f64 = 18.0;
/// The requests between two tests of a limit. A test costs one to three refusals.
const TEST_EVERY: u64 = 160;
/// The seconds until a second place opens. They open ever faster: 8 in 0.16 s, and 64 in 0.6 s.
const FIRST_OPENING: f64 = 0.04;
/// The seconds of the first pause: time for a bucket to refill by enough to be measured.
const FIRST_PAUSE: f64 = 0.1;
/// How much longer a wait gets with each test that is refused.
const BACKOFF: f64 = 2.5;
/// The most seconds between two probes, and the gap at the slowest pace.
const LONGEST_BACKOFF: f64 = 10.0;
/// The seconds in which servers count. A probe is sent when each would be over.
const WINDOWS: [f64; 5] = [1.0, 2.0, 5.0, 10.0, 60.0];
/// Requests do not all take equally long to arrive, so the pace leaves this much room.
const MARGIN: f64 = 1.015;
/// Two measurements agree if their ratio is above this.
const AGREEMENT: f64 = 0.8;
/// How many starts are remembered.
const LARGEST_WINDOW: usize = 1 << 14;
