//! The policy against simulated servers, on a clock that jumps from event to event.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::policy::{Limits, Policy, Ticket};

#[test]
fn an_unknown_limit_is_used_to_nine_tenths_with_few_refusals() {
    use Limiter::{Bucket, FixedWindow, SlidingWindow};

    // Requests a second, and the job: slow replies from far away, down to a mock on loopback.
    let long_jobs = [
        (0.5, Job { round_trip: 0.1, reply: 60.0, ..Job::new(3000, 64) }),
        (50.0, Job { round_trip: 0.02, reply: 0.3, ..Job::new(20_000, 64) }),
    ];
    let short_jobs = [
        (50.0, Job::new(1000, 8)),
        (200.0, Job { reply: 0.1, ..Job::new(4000, 64) }),
        (2000.0, Job::new(40_000, 64)),
    ];
    let long = [Bucket(10.0), Bucket(60.0), FixedWindow(60.0), SlidingWindow(60.0)];
    let short = [Bucket(0.2), Bucket(1.0), FixedWindow(1.0), SlidingWindow(1.0)];
    let long = long.into_iter().flat_map(|limiter| long_jobs.map(|job| (limiter, job)));
    let short = short.into_iter().flat_map(|limiter| short_jobs.map(|job| (limiter, job)));
    let hints: [fn(f64) -> Option<f64>; 3] = [|_| None, |_| Some(1.0), |wait| Some(wait.ceil())];
    for (limiter, (rate, job)) in long.chain(short) {
        for (index, hint) in hints.iter().enumerate() {
            let mut wait = limiter.at(rate);
            let run = job.run(|now, _| Answer { refusal: wait(now).map(hint), headers: None });
            let (used, refused) = (job.items as f64 / rate / run.seconds(), run.refused_share());
            assert!(
                used >= 0.9 && refused < 0.05,
                "{limiter:?} at {rate}, hint {index}: {used}, {refused}"
            );
        }
    }
}

#[test]
fn a_pause_at_a_high_rate_is_not_made_up_for() {
    let (mut wait, mut random) = (Limiter::Bucket(1.0).at(4000.0), fastrand::Rng::with_seed(1));
    let job = Job { round_trip: 0.0002, reply: 0.0002, ..Job::new(60_000, 64) };
    let run = job.run(|now, _| Answer::taken_if(wait(now + random.f64() / 2000.0).is_none(), None));
    let (used, refused) = (run.rate(1.0, run.seconds()) / 4000.0, run.refused_share());
    assert!(used > 0.9 && refused < 0.03, "{used}, {refused}");
}

#[test]
fn a_window_is_used_as_soon_as_it_opens() {
    let mut wait = Limiter::FixedWindow(60.0).at(10.0);
    let run = Job::new(2400, 8).run(|now, _| Answer::taken_if(wait(now).is_none(), None));
    assert!(run.seconds() < 190.0, "{}", run.seconds());
}

#[test]
fn a_job_may_begin_anywhere_in_a_window() {
    for tenths in 0..10 {
        let (mut wait, phase) = (Limiter::FixedWindow(1.0).at(50.0), f64::from(tenths) / 10.0);
        let job = Job { reply: 0.1, ..Job::new(1500, 64) };
        let run = job.run(|now, _| Answer::taken_if(wait(now + phase).is_none(), None));
        let (used, refused) = (run.rate(0.0, run.seconds()) / 50.0, run.refused_share());
        assert!(used >= 0.9 && refused < 0.05, "{phase}: {used}, {refused}");
    }
}

#[test]
fn the_rate_follows_a_limit_down_and_up_again() {
    let mut limiters = [100.0, 10.0, 500.0].map(|rate| Limiter::Bucket(1.0).at(rate));
    let run = Job::new(90_000, 32).run(|now, _| {
        let phase = usize::from(now > 60.0) + usize::from(now > 180.0);
        Answer::taken_if(limiters[phase](now).is_none(), None)
    });
    let rates = [run.rate(10.0, 60.0), run.rate(70.0, 180.0), run.rate(270.0, 330.0)];
    assert!(rates[0] > 90.0 && rates[1] > 9.0 && rates[2] > 450.0, "{rates:?}");
    assert!(run.refused_share() < 0.05);
}

#[test]
fn an_outage_is_probed_gently_and_then_forgotten() {
    for hint in [None, Some(5.0), Some(0.0)] {
        let job = Job { reply: 0.1, ..Job::new(20_000, 16) };
        let run = job.run(|now, _| Answer::taken_if(!(10.0..310.0).contains(&now), hint));
        assert!(run.refused < 100, "{hint:?}: {}", run.refused);
        assert!(run.rate(360.0, 370.0) > 0.9 * run.rate(0.0, 10.0), "{hint:?}");
    }
}

#[test]
fn a_few_refusals_cost_a_few_seconds() {
    let job = Job::new(20_000, 16);
    let unhindered = job.run(|_, _| Answer::default()).seconds();
    for refused in [[0, 1, 2, 3], [3, 9, 14, 20], [3, 40, 90, 150], [5000, 5030, 5060, 5100]] {
        for hint in [None, Some(0.05)] {
            let mut serials = 0..;
            let run =
                job.run(|_, _| Answer::taken_if(!refused.contains(&serials.next().unwrap()), hint));
            assert!(run.seconds() < unhindered + 5.0, "{refused:?}, {hint:?}: {}", run.seconds());
        }
    }
}

#[test]
fn refusals_that_come_at_random_do_not_slow_it() {
    for (reply, concurrency) in [(0.01, 8), (0.1, 64), (60.0, 8)] {
        let job = Job { reply, ..Job::new(20_000, concurrency) };
        let unhindered = job.run(|_, _| Answer::default());
        let (half, possible) =
            (unhindered.seconds() / 2.0, unhindered.rate(0.0, unhindered.seconds()));
        for (seed, share) in (0..).zip([0.01, 0.03, 0.1, 0.1, 0.1, 0.2]) {
            let (mut random, hint) = (fastrand::Rng::with_seed(seed), (seed == 3).then_some(1.0));
            let run = job.run(|_, _| Answer::taken_if(random.f64() > share, hint));
            let used = run.rate(0.0, half) / possible;
            assert!(used > 0.8, "{job:?}, {share}: {used}");
        }
    }
}

#[test]
fn a_cap_on_concurrency_is_filled_and_followed() {
    for (reply, before, after) in [(0.1, 4, 4), (60.0, 20, 20), (1.0, 5, 20), (1.0, 20, 5)] {
        let cap = |now| if now < 200.0 * reply { before } else { after };
        let job = Job { reply, ..Job::new(10_000, 64) };
        let run = job.run(|now, replying| Answer::taken_if(replying < cap(now), None));
        for (from, to) in [(0.0, 200.0 * reply), (200.0 * reply, 400.0 * reply)] {
            let used = run.rate(from, to) * reply / cap(from) as f64;
            assert!(used > 0.9, "{before} then {after}, from {from}: {used}");
        }
        assert!(run.refused_share() < 0.05, "{before} then {after}: {}", run.refused_share());
    }
}

#[test]
fn a_long_retry_after_holds_back_every_request() {
    let mut serials = 0..;
    let run =
        Job::new(100, 1).run(|_, _| Answer::taken_if(serials.next() != Some(50), Some(300.0)));
    assert_eq!(run.rate(2.0, 300.0), 0.0);
    assert!(run.seconds() < 330.0);
}

#[test]
fn headers_spare_the_refusals() {
    let (mut minute, mut used) = (0.0, 0);
    let run = Job::new(3000, 16).run(|now, _| {
        if now >= minute {
            (minute, used) = (now + 60.0, 0);
        }
        used += 1;
        Answer {
            headers: Some((300_u64.saturating_sub(used), minute)),
            ..Answer::taken_if(used <= 300, None)
        }
    });
    assert_eq!(run.refused, 0);
    assert!(run.seconds() < 9.1 * 60.0);
}

#[test]
fn set_limits_are_kept_and_reached() {
    let limits = Limits { in_flight: Some(64), ..Limits::default() };
    // Each reply uses 1,000 tokens.
    for (limits, rate) in [
        (Limits { requests_per_minute: Some(300), ..limits }, 5.0),
        (Limits { requests_per_minute: Some(180_000), ..limits }, 3000.0),
        (Limits { tokens_per_minute: Some(600_000), ..limits }, 10.0),
    ] {
        let run = Job { limits, ..Job::new(9000, 64) }.run(|_, _| Answer::default());
        let share = run.rate(1.0, run.seconds()) / rate;
        assert!((0.99..1.01).contains(&share), "{limits:?}: {share}");
    }

    let mut most = 0;
    Job::new(1000, 7).run(|_, replying| {
        most = most.max(replying + 1);
        Answer::default()
    });
    assert_eq!(most, 7);
}

#[test]
fn an_idle_time_earns_no_burst() {
    let mut policy = Policy::default();
    policy.limits.requests_per_minute = Some(30);
    for now in [0.0, 1000.0] {
        policy.start(now, 0);
        assert_eq!(policy.next_start(), Some(now + 2.0));
    }
}

#[test]
fn an_idle_time_does_not_pass_for_a_low_capacity() {
    let mut policy = Policy::default();
    for began in [0.0, 3600.0] {
        let (mut wait, mut now, mut taken) = (Limiter::Bucket(1.0).at(10.0), began, 0);
        while taken < 30 {
            now = policy.next_start().unwrap().max(now + 0.001);
            let ticket = policy.start(now, 0);
            match wait(now) {
                Some(_) => policy.refused(now, ticket, None),
                None => taken += 1,
            }
            policy.finish();
        }
        assert!(now - began < 3.0, "{}", now - began);
    }
}

/// A client with `items` to send, and the network between it and the server.
#[derive(Clone, Copy, Debug)]
struct Job {
    items: u64,
    limits: Limits,
    /// The seconds until a refusal, or the start of a reply, is back.
    round_trip: f64,
    /// The mean of the seconds that a reply then takes.
    reply: f64,
}

impl Job {
    fn new(items: u64, concurrency: usize) -> Self {
        let limits = Limits { in_flight: Some(concurrency), ..Limits::default() };
        Self { items, limits, round_trip: 0.002, reply: 0.01 }
    }

    /// Sends until every item is taken. The server gets the time and the number of replies under way.
    fn run(self, mut server: impl FnMut(f64, usize) -> Answer) -> Run {
        let mut policy = Policy::new(self.limits);
        let mut random = fastrand::Rng::with_seed(7);
        let mut run = Run::default();
        let mut attempts: Vec<(Ticket, Answer, u32)> = Vec::new();
        let mut events = BinaryHeap::<Reverse<(u64, Event, usize)>>::new();
        // How often each waiting item has been refused. New items are at the back.
        let mut waiting = VecDeque::from(vec![0; self.items as usize]);
        let (mut now, mut replying, mut just_refused) = (0, 0, false);
        let micros = |seconds: f64| (seconds * 1e6).ceil() as u64;
        loop {
            let seconds = now as f64 / 1e6;
            let due = policy.next_start().filter(|_| !waiting.is_empty());
            if due.is_some_and(|due| due <= seconds) {
                let answer = server(seconds, replying);
                let back = now + micros(self.round_trip * (0.75 + random.f64() / 2.0));
                events.push(Reverse((back, Event::Answered, attempts.len())));
                if answer.refusal.is_none() {
                    replying += 1;
                    run.taken.push(seconds);
                    let end = back + micros(self.reply * (0.5 + random.f64()));
                    events.push(Reverse((end, Event::Ended, attempts.len())));
                }
                let next = if just_refused { waiting.pop_back() } else { waiting.pop_front() };
                let refusals = next.unwrap();
                let ticket = policy.start(seconds, 400);
                attempts.push((ticket, answer, refusals));
                continue;
            }
            // A timer fires on the next whole millisecond.
            let timer = due.map(|due| (micros(due) / 1000 + 1) * 1000);
            let next = events.peek().map(|Reverse((at, ..))| *at);
            let Some(at) = timer.into_iter().chain(next).min() else { return run };
            now = at;
            if next != Some(now) {
                continue;
            }
            let (seconds, Reverse((_, event, index))) = (now as f64 / 1e6, events.pop().unwrap());
            let (ticket, answer, refusals) = attempts[index];
            match (event, answer.refusal) {
                (Event::Answered, None) => {
                    if let Some((remaining, reset)) = answer.headers {
                        policy.heard(seconds, ticket, remaining, reset - seconds);
                    }
                }
                (Event::Answered, Some(retry_after)) => {
                    policy.refused(seconds, ticket, retry_after);
                    policy.finish();
                    run.refused += 1;
                    just_refused = true;
                    let wait = retry_after.filter(|wait| *wait > 0.0);
                    let wait = wait.unwrap_or(0.5 * f64::from(1 << refusals.min(4)));
                    events.push(Reverse((now + micros(wait), Event::Rested, index)));
                }
                (Event::Rested, _) => waiting.push_front(refusals + 1),
                (Event::Ended, _) => {
                    policy.used(ticket, 100, 900);
                    policy.finish();
                    replying -= 1;
                    just_refused = false;
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Answered,
    Ended,
    Rested,
}

#[derive(Clone, Copy, Default)]
struct Answer {
    /// With its `retry-after`.
    refusal: Option<Option<f64>>,
    /// The requests that remain, and the time of the reset.
    headers: Option<(u64, f64)>,
}

impl Answer {
    fn taken_if(taken: bool, retry_after: Option<f64>) -> Self {
        Self { refusal: (!taken).then_some(retry_after), headers: None }
    }
}

#[derive(Default)]
struct Run {
    /// When each request that the server took was started.
    taken: Vec<f64>,
    refused: usize,
}

impl Run {
    fn seconds(&self) -> f64 {
        *self.taken.last().unwrap()
    }

    fn rate(&self, from: f64, to: f64) -> f64 {
        self.taken.iter().filter(|at| (from..to).contains(at)).count() as f64 / (to - from)
    }

    fn refused_share(&self) -> f64 {
        self.refused as f64 / (self.refused + self.taken.len()) as f64
    }
}

/// The ways in which servers count requests. Each says how long a request that it refuses must wait.
#[derive(Clone, Copy, Debug)]
enum Limiter {
    /// Holds this many seconds' worth of requests.
    Bucket(f64),
    /// Of this many seconds.
    FixedWindow(f64),
    SlidingWindow(f64),
}

impl Limiter {
    fn at(self, rate: f64) -> impl FnMut(f64) -> Option<f64> {
        let mut full_at = 0.0_f64;
        let mut log = VecDeque::new();
        move |now| {
            let (seconds, expiry) = match self {
                Self::Bucket(seconds) => {
                    let wait = full_at + 1.0 / rate - seconds.max(2.0 / rate) - now;
                    if wait <= 0.0 {
                        full_at = full_at.max(now) + 1.0 / rate;
                    }
                    return (wait > 0.0).then_some(wait);
                }
                Self::FixedWindow(seconds) => (seconds, ((now / seconds).floor() + 1.0) * seconds),
                Self::SlidingWindow(seconds) => (seconds, now + seconds),
            };
            while log.front().is_some_and(|expiry| *expiry <= now) {
                log.pop_front();
            }
            if log.len() as f64 >= rate * seconds {
                return Some(log[0] - now);
            }
            log.push_back(expiry);
            None
        }
    }
}
