//! Contenders that do the same work in turn, round after round.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flashwire_bench::Sink;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};

use crate::allocator::{self, Heap};
use crate::options::Options;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Ours,
    /// The best of these is the one to beat.
    Peer,
    /// The least that the work could cost.
    Floor,
    /// Flashwire, used in another way.
    Variant,
    /// A rival that is no published crate.
    Other,
}

pub struct Race<'a> {
    options: &'a Options,
    case: String,
    /// What a time is divided by, such as the number of events.
    per: usize,
    pub rounds: usize,
    /// Rivals that take long may run fewer rounds than the rest.
    pub rival_rounds: usize,
    contenders: Vec<(Standing, Box<Run<'a>>)>,
}

type Run<'a> = dyn FnMut(&mut Lap) -> Result<()> + 'a;

impl<'a> Race<'a> {
    pub fn new(options: &'a Options, case: impl Into<String>, per: usize) -> Self {
        let rounds = if options.quick { 3 } else { 9 };
        Self {
            options,
            case: case.into(),
            per,
            rounds,
            rival_rounds: usize::MAX,
            contenders: Vec::new(),
        }
    }

    /// Adds a contender, which times its work with [`Lap::time`] and fails if its output is wrong.
    pub fn add(
        &mut self,
        role: Role,
        name: impl Into<String>,
        run: impl FnMut(&mut Lap) -> Result<()> + 'a,
    ) {
        if role == Role::Ours || !self.options.only_ours {
            let standing =
                Standing { role, name: name.into(), laps: vec![], heap: Heap::default() };
            self.contenders.push((standing, Box::new(run)));
        }
    }

    pub fn run(mut self) -> Result<Results> {
        if !self.options.wants_case(&self.case) {
            self.contenders.clear();
        }
        // Round 0 warms up, counts allocations and checks every byte. It is not timed.
        for round in 0..=self.rounds {
            let best_peer = best(self.contenders.iter().map(|(it, _)| it), Role::Peer);
            let far_behind = best_peer.map_or(f64::MAX, |peer| peer.nanos() * 2.0);
            for (standing, run) in &mut self.contenders {
                let done = round > self.rival_rounds
                    || round > 1 && standing.role == Role::Peer && standing.nanos() > far_behind;
                if matches!(standing.role, Role::Peer | Role::Other) && done {
                    continue;
                }
                let mut lap = Lap { thorough: round == 0, ..Lap::default() };
                run(&mut lap).with_context(|| format!("{} on {}", standing.name, self.case))?;
                match round {
                    0 => standing.heap = lap.heap,
                    _ => standing.laps.push(lap.cpu.as_nanos() as f64 / self.per as f64),
                }
            }
        }
        Ok(Results {
            case: self.case,
            standings: self.contenders.into_iter().map(|it| it.0).collect(),
        })
    }
}

/// One contender's turn.
#[derive(Default)]
pub struct Lap {
    pub thorough: bool,
    cpu: Duration,
    heap: Heap,
}

impl Lap {
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if self.thorough {
            let output;
            (output, self.heap) = allocator::count(work);
            return output;
        }
        let start = cpu_time();
        let output = work();
        self.cpu = cpu_time() - start;
        output
    }

    /// Counts the CPU time that another process takes during the work, and not this one's.
    #[cfg(feature = "clients")]
    pub fn time_of<T>(&mut self, process: u32, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let clock = ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(process.try_into()?))?;
        let start = clock.now()?;
        let output = work()?;
        self.cpu = (clock.now()? - start).into();
        Ok(output)
    }

    /// Times work that must give exactly `text` to its sink.
    pub fn expect_text(
        &mut self,
        text: &str,
        work: impl FnOnce(&mut Sink) -> Result<()>,
    ) -> Result<()> {
        let mut sink = if self.thorough { Sink::keeping(text.len()) } else { Sink::default() };
        self.time(|| work(&mut sink))?;
        check(sink.holds(text))
    }
}

pub fn check(right: bool) -> Result<()> {
    ensure!(right, "the output is wrong");
    Ok(())
}

pub struct Results {
    pub case: String,
    pub standings: Vec<Standing>,
}

impl Results {
    pub fn best(&self, role: Role) -> Option<&Standing> {
        best(self.standings.iter(), role)
    }
}

pub struct Standing {
    pub role: Role,
    pub name: String,
    pub heap: Heap,
    laps: Vec<f64>,
}

impl Standing {
    /// The median of its laps.
    pub fn nanos(&self) -> f64 {
        let mut laps = self.laps.clone();
        laps.sort_by(f64::total_cmp);
        laps.get(laps.len() / 2).copied().unwrap_or(f64::INFINITY)
    }
}

fn best<'a>(standings: impl Iterator<Item = &'a Standing>, role: Role) -> Option<&'a Standing> {
    standings.filter(|it| it.role == role).min_by(|a, b| a.nanos().total_cmp(&b.nanos()))
}

/// User and kernel time, of all threads and of the children that have ended.
pub fn cpu_time() -> Duration {
    let own = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).expect("Linux has this clock");
    let children = getrusage(UsageWho::RUSAGE_CHILDREN).expect("Linux counts this");
    let micros = (children.user_time() + children.system_time()).num_microseconds();
    Duration::from(own) + Duration::from_micros(micros.unsigned_abs())
}
