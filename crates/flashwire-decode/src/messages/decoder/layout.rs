//! The fast path: deltas recognised by the bytes around their one string.
//!
//! A layout is only ever copied from a frame that the general parser read, and a match differs from
//! that frame in two places alone: the inside of the string, which the unescaper checks, and the
//! number of spaces before the last brace, which JSON ignores. Neither can hold a line end. So the
//! general parser would read the match as it read the original, but for the text. The one edit that a
//! layout gets is to have its index overwritten by that of a new block.

use std::ops::Range;

use crate::{messages::target::DeltaTarget, sse::Frame, unescape::Unescaper};

/// The layouts that were seen last, the latest first. Blocks that interleave need one each.
#[derive(Debug, Default)]
pub(super) struct Layouts(Vec<Layout>);

impl Layouts {
    #[inline(always)]
    pub(super) fn latest(&self) -> Option<&Layout> {
        self.0.first()
    }

    /// Matches a frame that was split into fields, leaving its string in `text`.
    pub(super) fn match_fields(
        &mut self,
        frame: &Frame<'_>,
        text: &mut String,
    ) -> Option<DeltaTarget> {
        let (name, data) = (frame.name_bytes().unwrap_or_default(), frame.data_bytes()?);
        let found = self.0.iter().position(|layout| {
            layout.name == name && layout.data.read(data, text) == Some(data.len())
        })?;
        self.0[..=found].rotate_right(1);
        self.0[0].learn_envelope(frame, data);
        Some(self.0[0].target)
    }

    /// Rewrites the layouts for a block that has begun, whose deltas will likely have one of them.
    pub(super) fn expect(&mut self, index: u64) {
        for layout in &mut self.0 {
            layout.renumber(index);
        }
    }

    /// Learns from a delta whose escaped string is the slice `string` of the frame's data.
    pub(super) fn learn(
        &mut self,
        frame: &Frame<'_>,
        string: &[u8],
        target: DeltaTarget,
    ) -> Option<()> {
        let data = frame.data_bytes()?;
        let string = range_in(data, string)?;
        let (before, after) = (&data[..string.start], &data[string.end..]);
        if frame.raw().len().max(data.len()) - string.len() > MAX_LAYOUT_BYTES
            || !(before.ends_with(b"\"") && after.starts_with(b"\""))
        {
            return None;
        }
        let (closing, end) = after.split_at(after.iter().rposition(|&byte| byte == b'}')?);
        let padding = closing.iter().rev().take_while(|&&byte| byte == b' ').count();

        let oldest = if self.0.len() == MAX_LAYOUTS { self.0.pop() } else { None };
        let mut layout = oldest.unwrap_or_else(|| Layout::new(target));
        layout.target = target;
        layout.name.clear();
        layout.name.extend_from_slice(frame.name_bytes().unwrap_or_default());
        layout.data.set(&[before], &closing[..closing.len() - padding], &[end]);
        layout.learn_envelope(frame, data);
        // If the index accounts for every digit, then the digits are the index.
        let bytes = &layout.data.bytes;
        let digits = bytes.iter().map(|byte| u16::from(byte.is_ascii_digit())).sum::<u16>();
        layout.index_at = bytes
            .iter()
            .position(u8::is_ascii_digit)
            .filter(|_| usize::from(digits) == count_digits(target.index));
        // Thousands of open streams each keep theirs, and most are in their first block.
        self.0.reserve_exact(if self.0.is_empty() { 1 } else { MAX_LAYOUTS - self.0.len() });
        self.0.insert(0, layout);
        Some(())
    }
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) target: DeltaTarget,
    name: Vec<u8>,
    data: Pattern,
    /// The whole frame. Its `head` is empty if the data was on several lines.
    frame: Pattern,
    /// How many of the frame's bytes come before and after its data.
    margins: (usize, usize),
    /// Where the index is in `data`, if that is certain.
    index_at: Option<usize>,
}

impl Layout {
    fn new(target: DeltaTarget) -> Self {
        let (name, data, frame, margins) = Default::default();
        Self { target, name, data, frame, margins, index_at: None }
    }

    /// Matches a frame at the start of `bytes`. Returns its length, leaving its string in `text`.
    #[inline(always)]
    pub(super) fn match_frame(&self, bytes: &[u8], text: &mut String) -> Option<usize> {
        if self.frame.head == 0 { None } else { self.frame.read(bytes, text) }
    }

    /// The data of a frame that [`match_frame`](Self::match_frame) took.
    pub(super) fn data_of<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        &raw[self.margins.0..raw.len() - self.margins.1]
    }

    fn renumber(&mut self, index: u64) {
        let len = count_digits(index);
        let Some(at) = self.index_at.filter(|_| len == count_digits(self.target.index)) else {
            return;
        };
        let digits = &mut self.data.bytes[at..at + len];
        let mut rest = index;
        for digit in digits.iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
        if self.frame.head != 0 {
            self.frame.bytes[self.margins.0 + at..][..len].copy_from_slice(digits);
        }
        self.target.index = index;
    }

    fn learn_envelope(&mut self, frame: &Frame<'_>, data: &[u8]) {
        let lines = frame.lines();
        match range_in(lines, data).filter(|_| lines.len() - data.len() <= MAX_LAYOUT_BYTES) {
            Some(data) => {
                let (before, after) = (&lines[..data.start], &lines[data.end..]);
                let (head, closing, end) = self.data.parts();
                self.frame.set(&[before, head], closing, &[end, after]);
                self.margins = (before.len(), after.len());
            }
            None => self.frame.head = 0,
        }
    }
}

/// A head, the inside of a string, a closing from its quote on, any spaces, and an end.
#[derive(Debug, Default)]
struct Pattern {
    /// The three fixed parts.
    bytes: Vec<u8>,
    /// The length of the head.
    head: usize,
    /// The length of the closing.
    closing: usize,
}

impl Pattern {
    fn set(&mut self, head: &[&[u8]], closing: &[u8], end: &[&[u8]]) {
        self.bytes.clear();
        self.bytes.reserve(USUAL_LAYOUT_BYTES);
        head.iter().for_each(|part| self.bytes.extend_from_slice(part));
        (self.head, self.closing) = (self.bytes.len(), closing.len());
        self.bytes.extend_from_slice(closing);
        end.iter().for_each(|part| self.bytes.extend_from_slice(part));
    }

    #[inline(always)]
    fn parts(&self) -> (&[u8], &[u8], &[u8]) {
        let (head, rest) = self.bytes.split_at(self.head);
        let (closing, end) = rest.split_at(self.closing);
        (head, closing, end)
    }

    /// Returns the length of the match at the start of `bytes`, leaving its string in `text`.
    #[inline(always)]
    fn read(&self, bytes: &[u8], text: &mut String) -> Option<usize> {
        let (head, closing, end) = self.parts();
        if !bytes.starts_with(head) {
            return None;
        }

        text.clear();
        let mut unescaper = Unescaper::default();
        let quote = unescaper.run(bytes, head.len(), text).ok()??;
        if unescaper.high.is_some() || unescaper.replaced {
            return None;
        }

        let rest = strip_short(&bytes[quote..], closing)?;
        let padding = count_spaces(bytes, bytes.len() - rest.len());
        let rest = strip_short(&rest[padding..], end)?;
        Some(bytes.len() - rest.len())
    }
}

/// `strip_prefix` for a few bytes, where a call of `memcmp` costs more than the comparison.
#[inline(always)]
fn strip_short<'a>(bytes: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = bytes.split_at_checked(prefix.len())?;
    let same = match (start, prefix) {
        ([a, b], [x, y]) => (a == x) & (b == y),
        ([a, b, c], [x, y, z]) => (a == x) & (b == y) & (c == z),
        _ if (8..=16).contains(&prefix.len()) => {
            start.first_chunk::<8>() == prefix.first_chunk()
                && start.last_chunk::<8>() == prefix.last_chunk()
        }
        _ => start == prefix,
    };
    same.then_some(rest)
}

#[inline(always)]
fn count_spaces(bytes: &[u8], at: usize) -> usize {
    if bytes.get(at) != Some(&b' ') {
        return 0;
    }
    // The padding's length is random, so a loop would mispredict its end every time. Near the end
    // of a chunk the block starts earlier, for the same reason.
    let start = at.min(bytes.len().saturating_sub(16));
    let others = bytes[start..].first_chunk().map_or(0, |block| {
        (u128::from_le_bytes(*block) ^ u128::from_le_bytes([b' '; 16])) >> (8 * (at - start))
    });
    match others {
        0 => bytes[at..].iter().take_while(|&&byte| byte == b' ').count(),
        _ => others.trailing_zeros() as usize / 8,
    }
}

fn count_digits(number: u64) -> usize {
    number.checked_ilog10().unwrap_or(0) as usize + 1
}

/// Where `part` lies in `whole`, if it is a slice of it.
pub(super) fn range_in(whole: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then_some(start..start + part.len())
}

const MAX_LAYOUTS: usize = 4;
const MAX_LAYOUT_BYTES: usize = 1024;
const USUAL_LAYOUT_BYTES: usize = 160;
