//! Row 14: how much a bulk job gets out of a server that does not tell its limit.

use std::time::Duration;

use anyhow::Result;
use flashwire_mock::{Builder, Mock, Reply};

use super::scale::job;
use crate::line::{Line, Target, Unit};
use crate::options::Options;

pub fn limits(options: &Options) -> Result<Vec<Line>> {
    let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    // What the server limits, the items, and the fewest seconds in which it would take them.
    let mut limits = vec![
        ("a bucket of 50 a second", Mock::builder().rate_limit(50), 600, 11.0),
        ("a window of 100 a second", Mock::builder().window(100, second), 1500, 14.0),
        ("a cap of 16 at once", slow().max_in_flight(16), 2400, 2400.0 / 16.0 * REPLY),
    ];
    if !options.quick {
        limits.push(("a window of 600 a minute", Mock::builder().window(600, minute), 1800, 120.0));
    }
    let mut lines = Vec::new();
    for (name, server, items, fewest_seconds) in limits {
        let mock = server.record(false).start()?;
        let used = 100.0 * fewest_seconds / job(&mock, items)?.1.as_secs_f64();
        let refused = 100.0 * mock.rate_limited_count() as f64 / mock.request_count() as f64;
        lines.push(percent(format!("Share used of {name}"), used, Target::AtLeast(90.0)));
        lines.push(percent(format!("Share refused by {name}"), refused, Target::AtMost(5.0)));
    }

    // An item that gets a 529 three times fails, which one in a thousand would. No 429 fails one.
    let (items, mock) = (12_800, slow().refuse_at_random(0.1, 429, 1).record(false).start()?);
    let used = 100.0 * (items as f64 / 64.0 * REPLY) / job(&mock, items)?.1.as_secs_f64();
    let name = "Share of the pace kept with a tenth refused at random";
    lines.push(percent(name.to_owned(), used, Target::AtLeast(80.0)));
    Ok(lines)
}

fn slow() -> Builder {
    Mock::builder().respond(|_| Reply::default().delay(Duration::from_secs_f64(REPLY)))
}

fn percent(name: String, value: f64, target: Target) -> Line {
    Line::new(name, Unit::Percent, value, target)
}

/// The seconds that a slow reply takes.
const REPLY: f64 = 0.1;
