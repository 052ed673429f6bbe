use std::{ops::Range, time::Duration};

use flashwire_json::find_line_end;

use super::frame::{Frame, split_field, text};
use crate::BOM;

/// Reads the lines of one frame after another. Offsets count from the frame's first byte.
#[derive(Debug, Default)]
pub(super) struct Scanner {
    /// Where the unfinished line starts.
    line: usize,
    /// Invariant: `line..searched` holds no line end. It is never searched again, which keeps a
    /// long line linear even when it arrives a byte at a time.
    searched: usize,
    /// The length of what comes before the first line: the rest of a CRLF, or a BOM.
    lead: usize,
    has_fields: bool,
    /// Whether a line is neither a comment nor one of the standard's fields.
    pub(super) has_unknown_fields: bool,
    name: Range<usize>,
    data: Data,
    id: Option<Range<usize>>,
    joined: Vec<u8>,
    /// Whether the last line ended in a CR whose LF, if it has one, is yet to come.
    pub(super) after_cr: bool,
    past_first_line: bool,
    pub(super) last_id: String,
    pub(super) retry: Option<Duration>,
}

impl Scanner {
    /// Carries on through `bytes`, which start with the frame, and returns where the frame ends.
    #[inline(always)]
    pub(super) fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        self.scan_usual(bytes).or_else(|| self.scan_lines(bytes))
    }

    /// Takes a whole frame of the usual shape in one go: any `event` line, one `data` line, LFs.
    #[inline(always)]
    fn scan_usual(&mut self, bytes: &[u8]) -> Option<usize> {
        if self.searched != 0 || self.after_cr {
            return None;
        }
        let (name, line) = match value_of(b"event:", bytes, 0) {
            Some(name) if bytes[name.end] == b'\n' => (name.clone(), name.end + 1),
            _ => (0..0, 0),
        };
        let data = value_of(b"data:", bytes, line)?;
        let end = bytes[data.end..].starts_with(b"\n\n").then_some(data.end + 2)?;
        (self.name, self.data, self.past_first_line) = (name, Data::Line(data), true);
        Some(end)
    }

    #[inline(never)]
    fn scan_lines(&mut self, bytes: &[u8]) -> Option<usize> {
        if self.after_cr && bytes.len() > self.line {
            self.after_cr = false;
            if bytes[self.line] == b'\n' {
                self.lead += usize::from(self.line == 0);
                self.line += 1;
                self.searched = self.line;
            }
        }
        loop {
            let found = match bytes.get(self.searched) {
                Some(b'\n' | b'\r') => Some(self.searched),
                _ => find_line_end(bytes, self.searched),
            };
            let Some(end) = found else {
                self.searched = bytes.len();
                return None;
            };
            let mut next = end + 1;
            if bytes[end] == b'\r' {
                self.after_cr = next == bytes.len();
                next += usize::from(bytes.get(next) == Some(&b'\n'));
            }
            if self.read_line(bytes, end) {
                self.commit_id(bytes);
                return Some(next);
            }
            (self.line, self.searched) = (next, next);
        }
    }

    /// Reads what `scan` left of `bytes` as a last line.
    pub(super) fn close(&mut self, bytes: &[u8]) {
        if self.line < bytes.len() {
            self.read_line(bytes, bytes.len());
        }
    }

    /// The size of the frame so far, or up to `end`, whatever the chunking was.
    pub(super) fn size(&self, bytes: &[u8], end: Option<usize>) -> usize {
        let last_lf = end.is_some_and(|end| bytes[..end].ends_with(b"\r\n"));
        end.unwrap_or(bytes.len()) - usize::from(last_lf) - usize::from(self.lead == 1)
    }

    #[inline]
    pub(super) fn frame<'a>(&'a self, raw: &'a [u8]) -> Frame<'a> {
        let data = match &self.data {
            Data::None => None,
            Data::Line(range) => Some(&raw[range.clone()]),
            Data::Joined => Some(&self.joined[..]),
        };
        Frame { raw, lead: self.lead, name: &raw[self.name.clone()], data }
    }

    #[inline]
    pub(super) fn next_frame(&mut self) {
        (self.line, self.searched, self.lead, self.has_fields) = (0, 0, 0, false);
        self.has_unknown_fields = false;
        (self.name, self.data, self.id) = (0..0, Data::None, None);
    }

    /// Whether the next frame's first line starts `bytes`, and nothing of it has been scanned.
    #[cfg(feature = "messages")]
    #[inline]
    pub(super) fn is_between_frames(&self, bytes: &[u8]) -> bool {
        self.searched == 0 && !(self.after_cr && bytes.starts_with(b"\n"))
    }

    /// Reads the line that ends at `end`, and returns whether it ends the frame.
    #[inline(always)]
    fn read_line(&mut self, bytes: &[u8], end: usize) -> bool {
        let mut line = &bytes[self.line..end];
        if !self.past_first_line {
            self.past_first_line = true;
            if let Some(rest) = line.strip_prefix(BOM) {
                (line, self.lead) = (rest, BOM.len());
            }
        }
        let (field, value) = match line {
            [] => return true,
            // A keep-alive need not be followed by a blank line, and must not wait for one.
            [b':', ..] => return !self.has_fields,
            _ => split_field(line),
        };
        self.has_fields = true;
        let range = end - value.len()..end;
        match field {
            b"data" if matches!(self.data, Data::None) => self.data = Data::Line(range),
            b"data" => self.join(bytes, value),
            b"event" => self.name = range,
            b"id" if !value.contains(&0) => self.id = Some(range),
            b"retry" => self.retry = milliseconds(value).or(self.retry),
            _ => self.has_unknown_fields = true,
        }
        false
    }

    fn join(&mut self, bytes: &[u8], value: &[u8]) {
        if let Data::Line(first) = &self.data {
            self.joined.clear();
            self.joined.extend_from_slice(&bytes[first.clone()]);
            self.data = Data::Joined;
        }
        self.joined.push(b'\n');
        self.joined.extend_from_slice(value);
    }

    #[inline]
    fn commit_id(&mut self, bytes: &[u8]) {
        if let Some(id) = self.id.clone() {
            self.last_id.clear();
            self.last_id.push_str(&text(&bytes[id]));
        }
    }
}

#[derive(Debug, Default)]
enum Data {
    #[default]
    None,
    Line(Range<usize>),
    Joined,
}

/// The value of the whole line at `at`, if it starts with `field`.
#[inline(always)]
fn value_of<const N: usize>(field: &[u8; N], bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let value = bytes[at..].strip_prefix(field)?;
    let start = at + N + usize::from(value.first() == Some(&b' '));
    Some(start..find_line_end(bytes, at)?)
}

fn milliseconds(digits: &[u8]) -> Option<Duration> {
    let value = digits.iter().try_fold(0u64, |value, &digit| {
        Some(value.saturating_mul(10).saturating_add(char::from(digit).to_digit(10)?.into()))
    })?;
    (!digits.is_empty()).then_some(Duration::from_millis(value))
}
