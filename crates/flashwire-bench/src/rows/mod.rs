//! The rows of the table.

mod decoder;
mod json;
mod linear;
mod recorded;

use anyhow::Result;

use crate::line::Line;
use crate::options::Options;

/// Measures one row. No lines mean that it was skipped.
type Measure = fn(&Options) -> Result<Vec<Line>>;

pub const ROWS: &[(&str, Measure)] = &[
    ("1", decoder::frames),
    ("2", decoder::small_events),
    ("3", decoder::large_events),
    ("4", decoder::messages),
    ("5", recorded::messages),
    ("6", decoder::meter),
    ("7", json::partial),
    ("12", json::history),
    ("linear", linear::growth),
];
