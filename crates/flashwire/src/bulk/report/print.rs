//! One row of a report, as a line of JSON or CSV.

use std::collections::HashSet;
use std::io::{self, Write};

use crate::bulk::table::{Cell, Row};
use crate::protocol::Json;

pub(super) fn json_line(row: &Row, mut out: impl Write) -> io::Result<()> {
    let mut names = HashSet::with_capacity(row.0.len());
    for (n, (name, cell)) in row.0.iter().enumerate() {
        // A header may repeat a name, and most readers would keep only the last such member.
        let mut name = name.clone();
        while !names.insert(name.clone()) {
            name = format!("{name}_{}", n + 1).into();
        }
        out.write_all(if n == 0 { b"{" } else { b"," })?;
        serde_json::to_writer(&mut out, &*name)?;
        out.write_all(b":")?;
        match cell {
            Cell::Text(text) => serde_json::to_writer(&mut out, text)?,
            // The input's own line breaks would split the line.
            Cell::Json(json) if json.contains(['\r', '\n']) => {
                write!(out, "{}", json.parse::<Json>().map_err(io::Error::other)?)?;
            }
            Cell::Json(json) => out.write_all(json.as_bytes())?,
        }
    }
    out.write_all(b"}\n")
}

/// The `csv` crate cannot be told to quote the separators that a spreadsheet may split at as well.
#[cfg(feature = "csv")]
pub(super) fn csv_line<T: AsRef<str>>(
    cells: impl IntoIterator<Item = T>,
    mut out: impl Write,
) -> io::Result<()> {
    let mut line = String::new();
    for (n, cell) in cells.into_iter().enumerate() {
        let text = cell.as_ref();
        let quote = if text.contains([',', ';', '\t', '"', '\r', '\n']) { "\"" } else { "" };
        line.extend([if n == 0 { "" } else { "," }, quote]);
        // Where the semicolon is the separator, each one begins a cell, whatever the quotes.
        for (n, part) in text.split_inclusive(';').enumerate() {
            let is_formula = if n == 0 {
                part.starts_with(['\t', '\r']) || begins_formula(part.trim_start())
            } else {
                begins_formula(part.trim_start_matches('"'))
            };
            if is_formula && !is_plain_number(text) {
                line.push('\'');
            }
            for piece in part.split_inclusive('"') {
                line.extend([piece, if piece.ends_with('"') { "\"" } else { "" }]);
            }
        }
        line.push_str(quote);
    }
    line.push('\n');
    out.write_all(line.as_bytes())
}

#[cfg(feature = "csv")]
fn begins_formula(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Whether a spreadsheet loses nothing by taking it for a number. It would drop the `+` of a phone
/// number, leading zeros, and an integer's digits past the fifteenth.
#[cfg(feature = "csv")]
fn is_plain_number(text: &str) -> bool {
    serde_json::from_str::<f64>(text).is_ok_and(|number| number.abs() < 1e15)
}
