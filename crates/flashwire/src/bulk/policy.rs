//! When a run goes on, pauses and stops: a pure function of its attempts and the time.
//!
//! One failure says something about one item. Only a streak says something about the server: items
//! that failed alike, with no success between them in the order in which they started. That order
//! matters, because failures come back in milliseconds and answers in minutes. An item that
//! fails in the same way again adds nothing, or the retries of a few bad items would make a streak.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::fault::Fault;

#[derive(Debug)]
pub(super) struct Policy {
    concurrency: usize,
    patience: Duration,
    /// The concurrency, or less for a lack of file descriptors.
    places: f64,
    /// What became of the latest attempts, in the order in which they started.
    recent: VecDeque<Mark>,
    /// The serial number of the first of them.
    first: u64,
    has_succeeded: bool,
    /// The serial number of the last to start of the attempts that succeeded.
    latest_success: Option<u64>,
    /// When the first failure that may pass came, since the last success.
    troubled_since: Option<Instant>,
    pause: Option<Pause>,
}

impl Policy {
    /// `has_succeeded` tells of earlier runs of the same items.
    pub(super) fn new(concurrency: usize, patience: Duration, has_succeeded: bool) -> Self {
        let (recent, first, latest_success, troubled_since, pause) = Default::default();
        let places = concurrency as f64;
        Self {
            concurrency,
            patience,
            places,
            recent,
            first,
            has_succeeded,
            latest_success,
            troubled_since,
            pause,
        }
    }

    /// Whether another attempt may start while `active` are under way.
    pub(super) fn has_room(&self, active: usize, now: Instant) -> bool {
        active < self.places as usize && self.pause.is_none_or(|pause| pause.next_probe <= now)
    }

    /// Gives the serial number of an attempt that starts.
    pub(super) fn start(&mut self, now: Instant) -> u64 {
        if let Some(pause) = &mut self.pause {
            pause.interval = (pause.interval * 2).min(LONGEST_INTERVAL);
            pause.next_probe = now + pause.interval;
        }
        self.mark(None, Mark::UnderWay).1
    }

    /// An item's later requests have no `serial`, and count from when they end.
    pub(super) fn succeeded(&mut self, serial: Option<u64>) {
        let (_, serial) = self.mark(serial, Mark::Other);
        self.has_succeeded = true;
        self.latest_success = self.latest_success.max(Some(serial));
        self.places = (self.places + self.places.recip()).min(self.concurrency as f64);
        // An answer that was under way before the outage does not show that it is over.
        self.pause.take_if(|pause| serial >= pause.first_serial);
        self.troubled_since = None;
    }

    /// `active` attempts are under way, this one included.
    pub(super) fn failed(
        &mut self,
        serial: Option<u64>,
        failure: Failure,
        active: usize,
        now: Instant,
    ) -> Verdict {
        let (fault, (place, serial)) = (failure.fault, self.mark(serial, Mark::Failed(failure)));
        let is_over = self.latest_success > Some(serial);
        let (streak, first_serial) = self.streak(place, fault);
        if matches!(fault, Fault::TooFast | Fault::OutOfDescriptors | Fault::Passing) {
            self.troubled_since.get_or_insert(now);
        }
        match fault {
            Fault::Fatal => Verdict::Stop,
            Fault::ProbablyFatal if streak >= SHORT_STREAK => Verdict::Stop,
            Fault::Lasting(_) if streak >= STREAK => Verdict::Stop,
            Fault::Rejected(_) if streak >= STREAK && !self.has_succeeded => Verdict::Stop,
            Fault::TooFast => Verdict::Wait,
            Fault::OutOfDescriptors => {
                self.places = self.places.min(active.saturating_sub(1).max(1) as f64);
                Verdict::Wait
            }
            Fault::Passing if (streak >= STREAK && !is_over) || self.is_paused() => {
                let (next_probe, interval) = (now + FIRST_INTERVAL, FIRST_INTERVAL);
                self.pause.get_or_insert(Pause { first_serial, next_probe, interval });
                Verdict::Wait
            }
            Fault::Passing if streak >= SHORT_STREAK => Verdict::Suspect,
            _ => Verdict::Fail,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// When the next probe is due, if the run is paused.
    pub(super) fn next_probe(&self) -> Option<Instant> {
        self.pause.map(|pause| pause.next_probe)
    }

    /// When to stop for lack of any success. Long replies alone are no reason, so this is `None`
    /// unless the run is paused or items are `resting`.
    pub(super) fn gives_up_at(&self, resting: bool) -> Option<Instant> {
        self.troubled_since.filter(|_| resting || self.is_paused())?.checked_add(self.patience)
    }

    /// Records a mark, and gives its place in `recent` and its serial number.
    fn mark(&mut self, serial: Option<u64>, mark: Mark) -> (usize, u64) {
        let known = serial.and_then(|serial| usize::try_from(serial.checked_sub(self.first)?).ok());
        if let Some(place) = known {
            self.recent[place] = mark;
            return (place, self.first + place as u64);
        }
        if self.recent.len() >= self.concurrency.saturating_add(MEMORY) {
            self.recent.pop_front();
            self.first += 1;
        }
        self.recent.push_back(mark);
        let place = self.recent.len() - 1;
        (place, serial.unwrap_or(self.first + place as u64))
    }

    /// How many different items around `place` failed alike, and the serial number of the first.
    fn streak(&self, place: usize, fault: Fault) -> (usize, u64) {
        let alike = |mark: &Mark| match mark {
            Mark::Failed(failure) if failure.fault == fault => Some(*failure),
            _ => None,
        };
        let before = self.recent.range(..place).rev().take(MEMORY).map_while(alike).count();
        let streak = self.recent.range(place - before..).map_while(alike);
        let items = streak.filter(|failure| !failure.is_repeat).take(STREAK).count();
        (items, self.first + (place - before) as u64)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub(super) fault: Fault,
    /// The item's attempt before this one failed alike.
    pub(super) is_repeat: bool,
}

/// What follows from a failed attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Verdict {
    /// The client's own retries decide.
    #[default]
    Fail,
    /// This may be the start of an outage. The item should wait if others can still show that.
    Suspect,
    /// It is not the item's fault, so it goes again if that is safe, however often.
    Wait,
    Stop,
}

#[derive(Debug)]
enum Mark {
    UnderWay,
    Failed(Failure),
    Other,
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    /// The first attempt of the streak that led to it.
    first_serial: u64,
    next_probe: Instant,
    interval: Duration,
}

/// The items that show a fault to be the server's.
const STREAK: usize = 10;
/// The items that make it likely.
const SHORT_STREAK: usize = 3;
/// How many attempts are remembered beyond those that can be under way.
const MEMORY: usize = 256;
const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const PATIENCE: Duration = Duration::from_secs(900);
    const NOT_FOUND: Fault = Fault::Lasting(ErrorKind::NotFound);

    #[derive(Debug, Default)]
    struct Tally {
        sent: u64,
        failed: u64,
        /// The second at which it stopped, and whether that was for lack of patience.
        stopped: Option<(u64, bool)>,
        seconds: u64,
    }

    fn first(fault: Fault) -> Failure {
        Failure { fault, is_repeat: false }
    }

    /// Runs 2,000 items, 8 at once, on a clock of 10 ms ticks. `server` gets an item and the
    /// second. A failure takes one tick and an answer 10 s, and no item is sent twice.
    fn simulate(mut server: impl FnMut(u64, u64) -> Option<Fault>) -> Tally {
        let (mut policy, mut tally) = (Policy::new(8, PATIENCE, false), Tally::default());
        let (origin, mut active) = (Instant::now(), Vec::new());
        for tick in 0.. {
            let now = origin + Duration::from_millis(tick * 10);
            tally.seconds = tick / 100;
            for (_, serial, fault) in active.extract_if(.., |it: &mut (u64, _, _)| it.0 <= tick) {
                let Some(fault) = fault else {
                    policy.succeeded(Some(serial));
                    continue;
                };
                tally.failed += 1;
                if policy.failed(Some(serial), first(fault), 8, now) == Verdict::Stop {
                    tally.stopped.get_or_insert((tally.seconds, false));
                }
            }
            if policy.gives_up_at(false).is_some_and(|end| end <= now) {
                tally.stopped.get_or_insert((tally.seconds, true));
            }
            let goes_on = |tally: &Tally| tally.stopped.is_none() && tally.sent < 2000;
            while goes_on(&tally) && policy.has_room(active.len(), now) {
                let fault = server(tally.sent, tally.seconds);
                let ends = tick + if fault.is_some() { 1 } else { 1000 };
                active.push((ends, policy.start(now), fault));
                tally.sent += 1;
            }
            if active.is_empty() && !goes_on(&tally) {
                break;
            }
        }
        tally
    }

    #[test]
    fn a_fault_that_waiting_cannot_cure_stops_the_run_after_few_items() {
        for fault in [NOT_FOUND, Fault::Rejected(1), Fault::ProbablyFatal, Fault::Fatal] {
            let tally = simulate(|_, _| Some(fault));
            assert!(tally.stopped == Some((0, false)) && tally.sent <= 18, "{tally:?}");
        }
        let tally = simulate(|item, _| (item >= 500).then_some(NOT_FOUND));
        assert!(tally.stopped.is_some() && tally.failed <= 18, "{tally:?}");
    }

    #[test]
    fn the_failures_of_some_items_stop_nothing_though_they_come_back_first() {
        let servers: [fn(u64) -> Option<Fault>; 5] = [
            |item| (item % 10 != 0).then_some(NOT_FOUND),
            |item| (item % 10 != 0).then_some(Fault::Passing),
            |item| (item % 3 != 0).then_some(Fault::ProbablyFatal),
            |item| (item >= 100).then_some(Fault::Rejected(1)),
            |item| Some(Fault::Rejected(item)),
        ];
        for server in servers {
            let tally = simulate(|item, _| server(item));
            assert!(tally.stopped.is_none() && tally.sent == 2000, "{tally:?}");
        }
    }

    #[test]
    fn an_outage_is_probed_at_growing_intervals_until_it_ends() {
        let undisturbed = simulate(|_, _| None).seconds;
        for (length, most_failed) in [(4, 22), (20, 25), (600, 45)] {
            let outage = 100..100 + length;
            let tally = simulate(|_, second| outage.contains(&second).then_some(Fault::Passing));
            assert!(tally.stopped.is_none() && tally.failed <= most_failed, "{tally:?}");
            assert!(tally.seconds <= undisturbed + length + 40, "{tally:?}");
        }
    }

    #[test]
    fn an_outage_without_end_stops_the_run_when_its_patience_is_over() {
        let tally = simulate(|_, second| (second >= 100).then_some(Fault::Passing));
        assert!(tally.stopped == Some((1000, true)) && tally.failed < 60, "{tally:?}");
    }

    #[test]
    fn items_that_fail_again_and_again_are_no_streak() {
        let (mut policy, now) = (Policy::new(8, PATIENCE, false), Instant::now());
        for _ in 0..1000 {
            let (serial, again) =
                (policy.start(now), Failure { fault: Fault::Passing, is_repeat: true });
            assert_eq!(policy.failed(Some(serial), again, 1, now), Verdict::Fail);
        }
    }

    #[test]
    fn a_streak_that_a_later_success_has_overtaken_is_no_outage() {
        let (mut policy, now) = (Policy::new(64, PATIENCE, false), Instant::now());
        let slow: Vec<_> = (0..30).map(|_| policy.start(now)).collect();
        policy.succeeded(None);
        for serial in slow {
            policy.failed(Some(serial), first(Fault::Passing), 1, now);
        }
        assert!(!policy.is_paused());
    }

    #[test]
    fn a_lack_of_descriptors_lowers_the_concurrency_and_successes_raise_it() {
        let (mut policy, now) = (Policy::new(100, PATIENCE, false), Instant::now());
        assert_eq!(policy.failed(None, first(Fault::OutOfDescriptors), 41, now), Verdict::Wait);
        assert!(policy.has_room(39, now) && !policy.has_room(40, now));
        (0..5000).for_each(|_| policy.succeeded(None));
        assert!(policy.has_room(99, now) && !policy.has_room(100, now));
    }
}
