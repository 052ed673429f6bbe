//! The rows of the table.

#[cfg(feature = "clients")]
mod clients;
mod decoder;
mod json;
mod linear;
#[cfg(feature = "clients")]
mod pacing;
mod protocol;
mod recorded;
#[cfg(feature = "clients")]
mod relay;
#[cfg(feature = "clients")]
mod scale;
mod shapes;
#[cfg(feature = "clients")]
mod wrappers;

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
    #[cfg(feature = "clients")]
    ("8", clients::burst),
    #[cfg(feature = "clients")]
    ("9", clients::paced),
    #[cfg(feature = "clients")]
    ("10", clients::small_request),
    #[cfg(feature = "clients")]
    ("11", clients::large_request),
    ("12a", protocol::parse_history),
    ("12b", protocol::write_history),
    ("12c", protocol::parse_reply),
    #[cfg(feature = "clients")]
    ("13", scale::crowd),
    #[cfg(feature = "clients")]
    ("14", scale::bulk),
    ("15", shapes::messages),
    ("16", protocol::read_model),
    #[cfg(feature = "clients")]
    ("17", relay::costs),
    #[cfg(feature = "clients")]
    ("wrappers", wrappers::costs),
    ("linear", linear::growth),
];
