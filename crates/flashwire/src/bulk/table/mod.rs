//! A table as people save it: JSON lines, a JSON array, CSV or TSV.

#[cfg(feature = "csv")]
mod csv;
mod row;

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(super) use self::row::{Cell, Row, is_same_name};
use super::JobError;
use super::lines::{Lines, Place};

pub(super) struct Table {
    rows: Rows,
    /// How many rows come before the next.
    count: u32,
    /// The file as it was when it was opened. A pipe has none.
    stamp: Option<Stamp>,
    path: PathBuf,
}

impl Table {
    /// Opens a file, a pipe or, for `-`, stdin. A header must have one name of each of `columns`.
    pub(super) fn open(path: &Path, columns: &[&[&str]]) -> Result<Self, JobError> {
        let (mut file, stamp) = open_to_read_twice(path)?;
        let path = if path == Path::new(STDIN) { Path::new("stdin") } else { path };
        let unreadable = |cause| JobError::io("read", path, cause);
        let first = first_byte(&file).map_err(unreadable)?;
        file.rewind().map_err(unreadable)?;
        if is_workbook(&file).map_err(unreadable)? {
            let problem = "is a workbook or an archive; save the sheet as CSV, in UTF-8";
            return Err(JobError::new(format!("{} {problem}", path.display())));
        }
        file.rewind().map_err(unreadable)?;

        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let rows = match (extension.to_str(), first) {
            (Some("csv" | "tsv"), Some(_)) => Rows::separated(file, path, columns)?,
            (_, Some(b'[')) => Rows::Array(Lines::new(file, path, LONGEST_ROW)),
            (Some("json" | "jsonl" | "ndjson"), _) | (_, None | Some(b'{')) => {
                Rows::lines(Lines::new(file, path, LONGEST_ROW), path)?
            }
            _ => Rows::separated(file, path, columns)?,
        };
        Ok(Self { rows, count: 0, stamp, path: path.to_owned() })
    }

    /// The next row that is not blank.
    pub(super) fn next(&mut self) -> Result<Option<Entry>, JobError> {
        let of_json = |(place, text)| (place, Row::from_json(text));
        let next = match &mut self.rows {
            Rows::Lines(lines) => lines.next()?.map(of_json),
            Rows::Array(lines) => lines.next_in_array()?.map(of_json),
            #[cfg(feature = "csv")]
            Rows::Separated(rows) => rows.next(&self.path)?,
        };
        self.count = self.count.saturating_add(1);
        Ok(next.map(|(place, row)| (Place { row: self.count, ..place }, row)))
    }

    /// Makes the row that was at `place` the next one.
    pub(super) fn seek(&mut self, place: Place) -> Result<(), JobError> {
        if self.count.checked_add(1) == Some(place.row) {
            return Ok(());
        }
        self.count = place.row - 1;
        match &mut self.rows {
            Rows::Lines(lines) | Rows::Array(lines) => lines.seek(place),
            #[cfg(feature = "csv")]
            Rows::Separated(rows) => rows.seek(place, &self.path),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Goes by the path, since most programs save a file by putting a new one in its place.
    pub(super) fn is_unchanged(&self) -> bool {
        match (self.stamp, fs::metadata(&self.path)) {
            (Some(then), Ok(now)) => stamp(&now) == then,
            _ => true,
        }
    }
}

/// Where a row is, and the row or what is wrong with it.
type Entry = (Place, Result<Row, String>);

enum Rows {
    Lines(Lines),
    Array(Lines),
    #[cfg(feature = "csv")]
    Separated(Box<csv::Rows>),
}

impl Rows {
    /// Refuses a whole table that is one object of columns, which would pass for a single row.
    fn lines(mut lines: Lines, path: &Path) -> Result<Self, JobError> {
        const BY_COLUMN: &str = "it looks like a whole table, saved column by column. Save it row by \
            row (in pandas, with orient='records'), or put [ ] around it if it is one row";

        let is_column = |(name, cell): &(Arc<str>, Cell)| {
            !is_same_name(name, "params")
                && matches!(cell, Cell::Json(json) if json.starts_with(['{', '[']))
        };
        let first =
            lines.next()?.and_then(|(place, text)| Some((place, Row::from_json(text).ok()?)));
        if let Some((place, Row(cells))) = first
            && !cells.is_empty()
            && cells.iter().all(is_column)
            && lines.next()?.is_none()
        {
            return Err(JobError::at(path, place.line, BY_COLUMN));
        }
        lines.seek(Place::START)?;
        Ok(Self::Lines(lines))
    }

    #[cfg(feature = "csv")]
    fn separated(file: File, path: &Path, columns: &[&[&str]]) -> Result<Self, JobError> {
        Ok(Self::Separated(Box::new(csv::Rows::open(&file, path, columns)?)))
    }

    #[cfg(not(feature = "csv"))]
    fn separated(_: File, path: &Path, _: &[&[&str]]) -> Result<Self, JobError> {
        Err(JobError::at(path, 1, "it is not JSON, and a CSV file needs flashwire's `csv` feature"))
    }
}

/// A pipe can be read only once, so it is copied to a file that is gone once it is closed.
fn open_to_read_twice(path: &Path) -> Result<(File, Option<Stamp>), JobError> {
    let unreadable = |cause| JobError::io("read", path, cause);
    let mut source: Box<dyn Read> = if path == Path::new(STDIN) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_file() {
            return Ok((file, Some(stamp(&metadata))));
        }
        Box::new(file)
    };
    let uncopied = |cause| JobError::io("make a temporary copy of", path, cause);
    let mut copy = tempfile::tempfile().map_err(uncopied)?;
    io::copy(&mut source, &mut copy).and_then(|_| copy.rewind()).map_err(uncopied)?;
    Ok((copy, None))
}

/// A file's length, and when it was written.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

/// Whether it begins as a zip archive does (`.xlsx`, `.ods`), or an `.xls`.
fn is_workbook(file: &File) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(4).read_to_end(&mut start)?;
    Ok(start == b"PK\x03\x04" || start == b"\xd0\xcf\x11\xe0")
}

/// The first byte that is neither white space nor part of a byte-order mark.
fn first_byte(file: &File) -> io::Result<Option<u8>> {
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
    BufReader::new(file).bytes().find(|byte| !byte.as_ref().is_ok_and(is_padding)).transpose()
}

const STDIN: &str = "-";
const LONGEST_ROW: u64 = 256 << 20;
