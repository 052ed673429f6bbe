//! The lines of a file as people save it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flashwire_json::Reader;

use super::JobError;

pub(super) struct Lines {
    reader: BufReader<File>,
    path: PathBuf,
    /// The most bytes of a line.
    limit: u64,
    buffer: Vec<u8>,
    next: Place,
    /// It stands right at a value, with no comma before it.
    was_sought: bool,
}

impl Lines {
    pub(super) fn new(file: File, path: &Path, limit: u64) -> Self {
        let (reader, next) = (BufReader::with_capacity(64 << 10, file), Place::START);
        Self { reader, path: path.to_owned(), limit, buffer: Vec::new(), next, was_sought: false }
    }

    /// The next line that is not blank, without a byte-order mark or white space around it.
    pub(super) fn next(&mut self) -> Result<Option<(Place, &[u8])>, JobError> {
        loop {
            self.buffer.clear();
            let read = (&mut self.reader).take(self.limit + 1).read_until(b'\n', &mut self.buffer);
            let length = read.map_err(|cause| JobError::io("read", &self.path, cause))? as u64;
            let place = self.next;
            if length == 0 {
                return Ok(None);
            }
            if length > self.limit {
                let problem = format!("it is longer than the limit of {} MiB", self.limit >> 20);
                return Err(JobError::at(&self.path, place.line, problem));
            }
            if self.text().contains(&b'\r') && self.text().windows(3).any(|bytes| bytes == b"}\r{")
            {
                let problem = "lines end in CR alone; save the file with LF or CRLF";
                return Err(JobError::at(&self.path, place.line, problem));
            }
            self.next = place.after(&self.buffer);
            if !self.text().is_empty() {
                return Ok(Some((place, self.text())));
            }
        }
    }

    /// The next value of a JSON array, however it is laid out. The first call skips the bracket.
    pub(super) fn next_in_array(&mut self) -> Result<Option<(Place, &[u8])>, JobError> {
        let is_first = self.next.offset == 0;
        let gap = self.skip(|byte| b"[],".contains(&byte) || !byte.is_ascii_graphic())?;
        let place = self.next;
        let at_end = self.reader.buffer().is_empty();
        let problem = match (&gap[..], is_first, at_end) {
            (b"[", true, false) | (b",", false, false) => None,
            (b"[]", true, true) | (b"]", false, true) => return Ok(None),
            (b"", false, false) if self.was_sought => None,
            (_, _, true) => Some("the array does not end in `]`"),
            _ => Some("expected an array of objects, with a comma between them"),
        };
        if let Some(problem) = problem {
            return Err(JobError::at(&self.path, place.line, problem));
        }
        self.was_sought = false;
        self.read_value()?;
        self.next = place.after(&self.buffer);
        Ok(Some((place, &self.buffer)))
    }

    /// Reads one JSON value into the buffer. Reading twice as much each time keeps that linear.
    fn read_value(&mut self) -> Result<(), JobError> {
        let failed = |why| JobError::io("read", &self.path, why);
        self.buffer.clear();
        loop {
            let held = self.buffer.len() as u64;
            let mut more = (&mut self.reader).take(held.max(1024).min(self.limit - held));
            let has_read = more.read_to_end(&mut self.buffer).map_err(failed)? != 0;
            match Reader::new(&self.buffer).skip().map(str::len) {
                Ok(length) => {
                    let surplus = self.buffer.len() - length;
                    self.buffer.truncate(length);
                    return self.reader.seek_relative(-(surplus as i64)).map_err(failed);
                }
                Err(why) if why.is_incomplete() && has_read => {}
                Err(why) => {
                    let problem = if held == self.limit {
                        format!("it is longer than the limit of {} MiB", self.limit >> 20)
                    } else {
                        format!("the value that begins here is not JSON: {why}")
                    };
                    return Err(JobError::at(&self.path, self.next.line, problem));
                }
            }
        }
    }

    /// Skips the bytes that are `unwanted`, and gives the first few of them that are visible.
    fn skip(&mut self, unwanted: impl Fn(u8) -> bool) -> Result<Vec<u8>, JobError> {
        let mut visible = Vec::new();
        loop {
            let bytes =
                self.reader.fill_buf().map_err(|why| JobError::io("read", &self.path, why))?;
            let skipped = &bytes[..bytes.iter().take_while(|byte| unwanted(**byte)).count()];
            if skipped.is_empty() {
                return Ok(visible);
            }
            visible.extend(skipped.iter().filter(|byte| byte.is_ascii_graphic()));
            visible.truncate(4);
            self.next = self.next.after(skipped);
            let length = skipped.len();
            self.reader.consume(length);
        }
    }

    pub(super) fn seek(&mut self, place: Place) -> Result<(), JobError> {
        // A relative seek keeps the buffer.
        let moved = self.reader.seek_relative(place.offset as i64 - self.next.offset as i64);
        (self.next, self.was_sought) = (place, true);
        moved.map_err(|cause| JobError::io("read", &self.path, cause))
    }

    /// How many bytes come before the next line.
    pub(super) fn offset(&self) -> u64 {
        self.next.offset
    }

    /// Files that were joined have marks in their middle too.
    fn text(&self) -> &[u8] {
        self.buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.buffer).trim_ascii()
    }
}

/// Where a line begins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) line: u32,
    /// The number of the table's row there, counting from 1.
    pub(super) row: u32,
}

impl Place {
    pub(super) const START: Self = Self { offset: 0, line: 1, row: 0 };

    /// The place that follows `bytes`, which begin here.
    pub(super) fn after(self, bytes: &[u8]) -> Self {
        let lines = bytes.iter().filter(|byte| **byte == b'\n').count();
        let line = self.line.saturating_add(lines.try_into().unwrap_or(u32::MAX));
        Self { offset: self.offset + bytes.len() as u64, line, ..self }
    }
}
