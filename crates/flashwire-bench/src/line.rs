//! One line of the table.

use crate::race::{Results, Role};

#[derive(Clone, Debug)]
pub struct Line {
    pub work: String,
    pub unit: Unit,
    pub peer: Option<(String, f64)>,
    pub floor: Option<f64>,
    pub ours: f64,
    pub target: Target,
}

impl Line {
    pub fn new(work: impl Into<String>, unit: Unit, ours: f64, target: Target) -> Self {
        Self { work: work.into(), unit, peer: None, floor: None, ours, target }
    }

    /// The times of a race, unless its case was left out. Prints those of every contender.
    pub fn timed(results: &Results, target: Target) -> Option<Self> {
        let line = Self {
            peer: results.best(Role::Peer).map(|peer| (peer.name.clone(), peer.nanos())),
            floor: results.best(Role::Floor).map(|floor| floor.nanos()),
            ..Self::new(&results.case, Unit::Nanos, results.best(Role::Ours)?.nanos(), target)
        };
        let times = results.standings.iter();
        let times: Vec<_> =
            times.map(|it| format!("{} {}", it.name, line.unit.show(it.nanos()))).collect();
        eprintln!("  {} [{}]: {}", line.work, line.show_ratio(), times.join("; "));
        Some(line)
    }

    /// The line that is furthest from beating its peer.
    pub fn worst(lines: impl IntoIterator<Item = Self>) -> Option<Self> {
        let lead = |line: &Self| line.ratio().unwrap_or(-line.ours);
        lines.into_iter().min_by(|a, b| lead(a).total_cmp(&lead(b)))
    }

    /// Ours over the floor where that is the target, and otherwise the peer's over ours.
    pub fn ratio(&self) -> Option<f64> {
        match self.target {
            Target::OfFloor(_) => Some(self.ours / self.floor?),
            Target::BetterAboveFloor(_) => {
                Some((self.peer.as_ref()?.1 - self.floor?) / (self.ours - self.floor?).max(0.0))
            }
            Target::AtMost(_) | Target::AtLeast(_) => None,
            Target::Better(_) | Target::Unset => Some(self.peer.as_ref()?.1 / self.ours),
        }
    }

    pub fn met(&self) -> Option<bool> {
        match self.target {
            Target::Better(times) | Target::BetterAboveFloor(times) => Some(self.ratio()? >= times),
            Target::OfFloor(times) => Some(self.ratio()? <= times),
            Target::AtMost(limit) => Some(self.ours <= limit),
            Target::AtLeast(limit) => Some(self.ours >= limit),
            Target::Unset => None,
        }
    }

    /// Work, peer, floor, ours, ratio, target and verdict.
    pub fn cells(&self) -> [String; 7] {
        let show = |value| self.unit.show(value);
        let peer = self.peer.as_ref().map(|(name, value)| format!("{} ({name})", show(*value)));
        let target = match self.target {
            Target::Better(times) => format!("{times}×"),
            Target::BetterAboveFloor(times) => format!("{times}× above floor"),
            Target::OfFloor(times) => format!("≤ {times}× floor"),
            Target::AtMost(limit) => format!("≤ {}", show(limit)),
            Target::AtLeast(limit) => format!("≥ {}", show(limit)),
            Target::Unset => String::new(),
        };
        let verdict = self.met().map_or("", |met| if met { "met" } else { "**missed**" });
        [
            self.work.clone(),
            peer.unwrap_or_default(),
            self.floor.map(show).unwrap_or_default(),
            show(self.ours),
            self.show_ratio(),
            target,
            verdict.to_owned(),
        ]
    }

    pub fn show_ratio(&self) -> String {
        let of = match self.target {
            Target::OfFloor(_) => " floor",
            Target::BetterAboveFloor(_) => " above floor",
            _ => "",
        };
        self.ratio().map(|ratio| format!("{}×{of}", three_digits(ratio))).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This many times less than the best peer.
    Better(f64),
    /// The same, once the floor is taken from both.
    BetterAboveFloor(f64),
    /// At most this many times the floor.
    OfFloor(f64),
    AtMost(f64),
    AtLeast(f64),
    Unset,
}

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Nanos,
    Bytes,
    Count,
    Percent,
}

impl Unit {
    pub fn show(self, mut value: f64) -> String {
        let (step, names): (f64, &[&str]) = match self {
            Self::Nanos => (1000.0, &[" ns", " µs", " ms", " s"]),
            Self::Bytes => (1024.0, &[" B", " KiB", " MiB", " GiB"]),
            Self::Count => return format!("{value:.0}"),
            Self::Percent => return format!("{value:.1} %"),
        };
        let mut scale = 0;
        while value >= step && scale + 1 < names.len() {
            value /= step;
            scale += 1;
        }
        three_digits(value) + names[scale]
    }
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
