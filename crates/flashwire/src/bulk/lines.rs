//! The lines of a file as people save it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::JobError;

pub(super) struct Lines {
    reader: BufReader<File>,
    path: PathBuf,
    /// The most bytes of a line.
    limit: u64,
    buffer: Vec<u8>,
    next: Place,
}

impl Lines {
    pub(super) fn new(file: File, path: &Path, limit: u64) -> Self {
        let (reader, next) =
            (BufReader::with_capacity(64 << 10, file), Place { offset: 0, line: 1 });
        Self { reader, path: path.to_owned(), limit, buffer: Vec::new(), next }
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
            self.next = Place { offset: place.offset + length, line: place.line + 1 };
            if !self.text().is_empty() {
                return Ok(Some((place, self.text())));
            }
        }
    }

    pub(super) fn seek(&mut self, place: Place) -> Result<(), JobError> {
        // A relative seek keeps the buffer.
        let moved = self.reader.seek_relative(place.offset as i64 - self.next.offset as i64);
        self.next = place;
        moved.map_err(|cause| JobError::io("read", &self.path, cause))
    }

    /// How many bytes come before the next line.
    pub(super) fn offset(&self) -> u64 {
        self.next.offset
    }

    pub(super) fn file(&self) -> &File {
        self.reader.get_ref()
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
    pub(super) line: u64,
}
