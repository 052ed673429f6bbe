//! Rows that commas, semicolons or tabs separate.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use csv::{ByteRecord, Position, Reader, ReaderBuilder};

use super::LONGEST_ROW;
use super::row::{Cell, NOT_UTF8, Row, is_same_name};
use crate::bulk::JobError;
use crate::bulk::lines::Place;

pub(super) struct Rows {
    reader: Reader<Recorder>,
    record: ByteRecord,
    header: Vec<Arc<str>>,
    /// The header has a space after every separator, so one there is no part of a cell.
    is_spaced: bool,
    separator: u8,
    next: Place,
    /// The byte before `next` is a CR, so an LF there ends no further line.
    is_after_cr: bool,
}

impl Rows {
    /// Takes the separator under which the header has one name of each of `columns`.
    pub(super) fn open(file: &File, path: &Path, columns: &[&[&str]]) -> Result<Self, JobError> {
        let missing = |header: &[Arc<str>]| -> Vec<&str> {
            let has = |column: &&str| header.iter().any(|name| is_same_name(name, column));
            columns.iter().filter(|names| !names.iter().any(has)).map(|names| names[0]).collect()
        };
        // A header of one column has no separator, and then a comma in a row is just a comma.
        let mut best = (NO_SEPARATOR, Self::with(NO_SEPARATOR, file, path)?.header);
        for separator in [b',', b';', b'\t'] {
            let header = Self::with(separator, file, path)?.header;
            let fit = |header: &[Arc<str>]| (usize::MAX - missing(header).len(), header.len());
            if fit(&header) > fit(&best.1) {
                best = (separator, header);
            }
        }
        let rows = Self::with(best.0, file, path)?;
        match missing(&rows.header).first() {
            None => Ok(rows),
            Some(column) => {
                let (path, header) = (path.display(), format!("{:?}", rows.header));
                Err(JobError::new(format!(
                    "{path} has no column `{column}`. Its first row, the header, reads {header:.1000}"
                )))
            }
        }
    }

    fn with(separator: u8, file: &File, path: &Path) -> Result<Self, JobError> {
        let unreadable = |cause| JobError::io("read", path, cause);
        let mut file = file.try_clone().map_err(unreadable)?;
        file.rewind().map_err(unreadable)?;
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(Recorder { file, bytes: Vec::new(), taken: 0 });
        let mut rows = Self {
            reader,
            record: ByteRecord::new(),
            header: Vec::new(),
            is_spaced: false,
            separator,
            next: Place::START,
            is_after_cr: false,
        };
        if let Some((place, _)) = rows.next_record(path)? {
            rows.is_spaced = rows.record.iter().skip(1).all(|name| name.starts_with(b" "));
            let names =
                rows.record.iter().map(|name| str::from_utf8(name).map(|it| it.trim().into()));
            let names = names.collect::<Result<_, _>>();
            rows.header = names.map_err(|_| JobError::at(path, place.line, NOT_UTF8))?;
        }
        Ok(rows)
    }

    pub(super) fn next(&mut self, path: &Path) -> Result<Option<super::Entry>, JobError> {
        let Some((place, misquoted)) = self.next_record(path)? else { return Ok(None) };
        let row = if let Some(problem) = misquoted {
            Err(problem.to_owned())
        } else if self.repeats_header() {
            Err("it repeats the header, as where two files were joined; delete it".to_owned())
        } else if self.record.len() > self.header.len() {
            // Even a blank cell too many may have been pushed there by a separator in the text.
            let (cells, columns) = (self.record.len(), self.header.len());
            Err(format!(
                "it has {cells} cells, and the header {columns}; quote a cell that holds the separator, or remove one at the end"
            ))
        } else {
            let cells = self.header.iter().zip(&self.record).zip(0..).map(|((name, bytes), n)| {
                let mut text = str::from_utf8(bytes).map_err(|_| NOT_UTF8)?;
                if self.is_spaced && n > 0 {
                    if text.starts_with(" \"") {
                        return Err(
                            "a quote follows a space; remove the spaces after the separators"
                                .into(),
                        );
                    }
                    text = text.strip_prefix(' ').unwrap_or(text);
                }
                Ok((name.clone(), Cell::Text(text.replace("\r\n", "\n"))))
            });
            cells.collect::<Result<_, String>>().map(Row)
        };
        Ok(Some((place, row)))
    }

    /// With one column, its name could be a row's text.
    fn repeats_header(&self) -> bool {
        let cells = self
            .record
            .iter()
            .map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii());
        self.header.len() > 1 && cells.eq(self.header.iter().map(|name| name.as_bytes()))
    }

    pub(super) fn seek(&mut self, place: Place, path: &Path) -> Result<(), JobError> {
        let mut position = Position::new();
        position.set_byte(place.offset);
        self.next = place;
        let moved = self.reader.seek_raw(SeekFrom::Start(place.offset), position);
        moved.map_err(|cause| JobError::io("read", path, cause.into()))
    }

    /// Reads the next record that is not blank, and says what is wrong with its quotes.
    fn next_record(
        &mut self,
        path: &Path,
    ) -> Result<Option<(Place, Option<&'static str>)>, JobError> {
        loop {
            let read = self.reader.read_byte_record(&mut self.record);
            if !read.map_err(|cause| JobError::at(path, self.next.line, cause))? {
                return Ok(None);
            }
            let length = self.reader.position().byte() - self.next.offset;
            let raw = self.reader.get_mut().take_recorded(length as usize);
            let text = raw.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.next.offset == 0);
            let text = text.unwrap_or(raw);
            let breaks = text.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let (before, text) = raw.split_at(raw.len() - text.len() + breaks);
            let place = advance(self.next, before, &mut self.is_after_cr);
            self.next = advance(place, text, &mut self.is_after_cr);
            if self.record.iter().all(is_blank) {
                continue;
            }
            let problem = if is_well_quoted(text, &self.record).is_none() {
                Some(BAD_QUOTE)
            } else if self.separator == b'\t' && joins_cells(text, &self.record, self.header.len())
            {
                Some(JOINING_QUOTE)
            } else {
                None
            };
            return Ok(Some((place, problem)));
        }
    }
}

/// The place that follows `bytes`, where a line ends in CR, LF or both.
fn advance(mut place: Place, bytes: &[u8], is_after_cr: &mut bool) -> Place {
    for &byte in bytes {
        let ends_line = byte == b'\r' || (byte == b'\n' && !*is_after_cr);
        place.line = place.line.saturating_add(ends_line.into());
        *is_after_cr = byte == b'\r';
    }
    Place { offset: place.offset + bytes.len() as u64, ..place }
}

/// Many TSV files quote nothing, so that a quote is just text. This says whether a quoted cell has
/// swallowed tabs, where the lines would make whole rows of `width` cells without quoting.
fn joins_cells(raw: &[u8], record: &ByteRecord, width: usize) -> bool {
    let is_whole_row = |line: &[u8]| line.split(|byte| *byte == b'\t').count() == width;
    let mut lines = raw.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty());
    record.as_slice().contains(&b'\t')
        && lines.next().is_some_and(is_whole_row)
        && lines.next_back().is_none_or(is_whole_row)
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

/// The `csv` crate reads any bytes at all. It would drop the quotes of `"Yes," she said`, and take
/// the rest of the file for the cell after a quote that is never closed.
fn is_well_quoted(mut raw: &[u8], record: &ByteRecord) -> Option<()> {
    for cell in record {
        raw = match raw.strip_prefix(b"\"") {
            None => raw.get(cell.len()..)?,
            Some(mut inside) => {
                // Every quote in the cell is doubled, and one more closes it.
                for (n, part) in cell.split(|byte| *byte == b'"').enumerate() {
                    inside = inside.strip_prefix(if n == 0 { &b""[..] } else { b"\"\"" })?;
                    inside = inside.strip_prefix(part)?;
                }
                inside.strip_prefix(b"\"")?
            }
        };
        raw = raw.get(1..).unwrap_or_default();
    }
    Some(())
}

/// A file that keeps what was read from it, until that is taken.
struct Recorder {
    file: File,
    bytes: Vec<u8>,
    taken: usize,
}

impl Recorder {
    fn take_recorded(&mut self, length: usize) -> &[u8] {
        self.taken += length;
        &self.bytes[self.taken - length..self.taken]
    }
}

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        if self.bytes.len() as u64 > LONGEST_ROW {
            let limit = LONGEST_ROW >> 20;
            return Err(io::Error::other(format!("it is longer than the limit of {limit} MiB")));
        }
        let length = self.file.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

impl Seek for Recorder {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.taken = self.bytes.len();
        self.file.seek(to)
    }
}

/// A byte that UTF-8 never has.
const NO_SEPARATOR: u8 = 0xff;
const BAD_QUOTE: &str = "a cell begins with a quote but does not end with one; put quotes around the \
    whole cell, and double those inside it";
const JOINING_QUOTE: &str = "a cell begins with a quote, which would join it to the cells or rows that \
    follow; save the table as CSV or JSON lines";
