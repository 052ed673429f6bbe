//! Rows 13 and 14: thousands of streams at once, and a bulk job.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::Result;
use flashwire_mock::Mock;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::clients::MIB;
use super::pacing;
use crate::child::{Footprint, Task};
use crate::clients::ENTRANTS;
use crate::line::{Line, Target, Unit};
use crate::loopback::{Play, Server};
use crate::options::Options;
use crate::race::{Role, check};

pub fn crowd(options: &Options) -> Result<Vec<Line>> {
    let (streams, deltas) = (5000, 10);
    let mut memory = Line::new(
        "5,000 paced TLS streams: memory for each",
        Unit::Bytes,
        0.0,
        Target::Better(2.0),
    );
    let mut failures = Line::new("Streams that failed", Unit::Count, 0.0, Target::AtMost(0.0));
    for (entrant, &it) in ENTRANTS.iter().enumerate() {
        let peer_wanted = !options.only_ours && (!options.quick || it.name == "genai");
        if !(it.role == Role::Ours || it.role == Role::Peer && peer_wanted) {
            continue;
        }
        let server =
            Server::start(Play::Paced { deltas, gap: Duration::from_millis(100), crowd: streams })?;
        let footprint =
            Task::Crowd { entrant, url: server.url(true), streams, deltas }.run_in_child()?;
        let each = (footprint.peak - footprint.before) / streams as f64;
        eprintln!(
            "  {}: {} a stream, {} failed",
            it.name,
            Unit::Bytes.show(each),
            footprint.failures
        );
        if it.role == Role::Ours {
            (memory.ours, failures.ours) = (each, footprint.failures as f64);
        } else if footprint.failures == 0 && memory.peer.as_ref().is_none_or(|best| each < best.1) {
            memory.peer = Some((it.name.to_owned(), each));
        }
    }
    Ok(vec![memory, failures])
}

pub fn bulk(options: &Options) -> Result<Vec<Line>> {
    let (items, per_second) = if options.quick { (20_000, 2000) } else { (100_000, 4000) };
    let unlimited = Mock::builder().record(false).start()?;
    let (tenth, whole) = (job(&unlimited, items / 10)?.0, job(&unlimited, items)?.0);

    let limited = Mock::builder().record(false).rate_limit(per_second).start()?;
    let (paced, elapsed) = job(&limited, items)?;
    // The limit's bucket starts full, which is worth one more second.
    let capacity = f64::from(per_second) * (elapsed.as_secs_f64() + 1.0);
    let used = 100.0 * items as f64 / capacity;
    let refused = 100.0 * limited.rate_limited_count() as f64 / limited.request_count() as f64;

    let (size, rate) = (format!("{},000", items / 1000), format!("{},000", per_second / 1000));
    let growth =
        Line::new("Ten times the size: bulk", Unit::Nanos, whole.cpu_nanos, Target::OfFloor(12.0));
    let mut lines = vec![
        Line::new(
            format!("Bulk, {size} items: peak memory"),
            Unit::Bytes,
            whole.peak.max(paced.peak),
            Target::AtMost(64.0 * MIB),
        ),
        Line::new(
            format!("Share used of an untold limit of {rate} a second"),
            Unit::Percent,
            used,
            Target::AtLeast(90.0),
        ),
        Line::new("Share of requests refused", Unit::Percent, refused, Target::AtMost(5.0)),
        Line { floor: Some(tenth.cpu_nanos), ..growth },
    ];
    lines.extend(pacing::limits(options)?);
    Ok(lines)
}

/// Runs a job, and checks that each item has the answer to its own prompt.
pub(super) fn job(mock: &Mock, items: usize) -> Result<(Footprint, Duration)> {
    let folder = TempDir::new()?;
    let (input, output) = (folder.path().join("in.jsonl"), folder.path().join("out.jsonl"));
    let prompt = |id: &str| format!("Is review {id} positive or negative? Answer in one word.");
    let line = |n| {
        format!("{}\n", json!({"custom_id": format!("{n}"), "prompt": prompt(&format!("{n}"))}))
    };
    fs::write(&input, (0..items).map(line).collect::<String>())?;

    let start = Instant::now();
    let footprint =
        Task::Bulk { url: mock.url().into(), input, output: output.clone() }.run_in_child()?;
    let elapsed = start.elapsed();

    let mut answered = vec![false; items];
    for row in BufReader::new(File::open(output)?).lines() {
        let row: Value = serde_json::from_str(&row?)?;
        let id = row["custom_id"].as_str().unwrap_or_default();
        let text = row["message"]["content"][1]["text"].as_str().unwrap_or_default();
        answered[id.parse::<usize>()?] = text.contains(&prompt(id));
    }
    check(footprint.failures == 0 && !answered.contains(&false))?;
    Ok((footprint, elapsed))
}
