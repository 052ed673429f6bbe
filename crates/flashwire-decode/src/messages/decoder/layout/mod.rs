//! The fast path: deltas recognised by the bytes around their string.
//!
//! A layout is only ever copied from a frame that the general parser read. A match differs from that
//! frame only in the inside of the string, in the values of unknown members, and in the number of
//! spaces before the last brace. The JSON core checks the first two, JSON ignores the third, and none
//! can hold a line end. So the general parser would read the match as it read the original, but for
//! those values. The one edit that a layout's data gets is the index of a new block.

mod members;

use std::ops::Range;

use flashwire_json::Unescaper;
use flashwire_protocol::BlockDelta;

pub(super) use self::members::Members;
use self::members::{Hole, MAX_VALUE_BYTES};
use crate::{
    messages::target::{DeltaTarget, Field},
    sse::Frame,
};

/// The layouts that were seen last, the latest first. Blocks that interleave need one each.
#[derive(Debug, Default)]
pub(super) struct Layouts(Vec<Layout>);

impl Layouts {
    #[inline(always)]
    pub(super) fn latest(&self) -> Option<&Layout> {
        self.0.first()
    }

    #[inline(always)]
    pub(super) fn latest_mut(&mut self) -> Option<&mut Layout> {
        self.0.first_mut()
    }

    /// Matches a frame that was split into fields, leaving its string in `text`.
    pub(super) fn match_fields(&mut self, frame: &Frame<'_>, text: &mut String) -> Option<&Layout> {
        let (name, data) = (frame.name_bytes().unwrap_or_default(), frame.data_bytes()?);
        let found = self.0.iter_mut().position(|layout| {
            layout.name() == name && layout.read(data, layout.data(), text) == Some(data.len())
        })?;
        self.0[..=found].rotate_right(1);
        self.0[0].learn_envelope(frame, data);
        self.latest()
    }

    /// Rewrites the layouts for a block that has begun, whose deltas will likely have one of them.
    pub(super) fn expect(&mut self, index: u64) {
        for layout in &mut self.0 {
            layout.renumber(index);
        }
    }

    /// Learns from a frame whose data is `event`, with its string at `string`.
    pub(super) fn learn(
        &mut self,
        frame: &Frame<'_>,
        string: Range<usize>,
        event: &BlockDelta<'_>,
    ) -> Option<&Layout> {
        let layout = Layout::new(frame, string, event)?;
        self.0.truncate(MAX_LAYOUTS - 1);
        // Thousands of open streams each keep theirs, and most are in their first block.
        self.0.reserve_exact(if self.0.is_empty() { 1 } else { MAX_LAYOUTS - self.0.len() });
        self.0.insert(0, layout);
        self.latest()
    }
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) target: DeltaTarget,
    /// The bytes of the frame that every match has, followed by the frame's name.
    fixed: Vec<u8>,
    /// How many of those come before the data, and how many after it.
    margins: (usize, usize),
    /// How many of the data's fixed bytes come before the string, before the spaces, and in all.
    string_at: usize,
    spaces_at: usize,
    data_len: usize,
    members: Option<Box<(Members, Vec<Hole>)>>,
}

impl Layout {
    fn new(frame: &Frame<'_>, string: Range<usize>, event: &BlockDelta<'_>) -> Option<Self> {
        let (data, (target, piece)) = (frame.data_bytes()?, DeltaTarget::of(event)?);
        let envelope_len = frame.lines().len().checked_sub(data.len())?;
        // A block has one signature.
        if target.field == Field::Signature
            || string.start == 0
            || envelope_len > MAX_LAYOUT_BYTES
            || data.len() - string.len() > MAX_VALUE_BYTES
        {
            return None;
        }
        let mut members = None;
        if !event.extra.is_empty() || !piece.extra.is_empty() {
            members = Some(Box::new(Members::find(event, data)?));
        }
        let last_brace = data.iter().rposition(|&byte| byte == b'}')?;
        let spaces = data[..last_brace].iter().rev().take_while(|&&byte| byte == b' ').count();
        let (mut string, mut spaces) = (string, last_brace - spaces..last_brace);

        let name = frame.name_bytes().unwrap_or_default();
        let mut fixed = Vec::with_capacity(envelope_len + data.len() - string.len() + name.len());
        let (mut copied, holes) = (0, members.as_mut().map_or(&mut [][..], |it| &mut it.1));
        let (before, after) =
            holes.split_at_mut(holes.partition_point(|hole| hole.place.start < string.start));
        let [before, after] = [before, after].map(|it| it.iter_mut().map(|hole| &mut hole.place));
        for place in before.chain([&mut string]).chain(after).chain([&mut spaces]) {
            fixed.extend_from_slice(&data[copied..place.start]);
            (copied, *place) = (place.end, fixed.len()..fixed.len());
        }
        fixed.extend_from_slice(&data[copied..]);
        let (string_at, spaces_at, data_len) = (string.start, spaces.start, fixed.len());
        fixed.extend_from_slice(name);

        let margins = (0, 0);
        let mut layout = Self { target, fixed, margins, string_at, spaces_at, data_len, members };
        layout.learn_envelope(frame, data);
        (data_len <= MAX_LAYOUT_BYTES && layout.margins != margins).then_some(layout)
    }

    /// Matches a frame at the start of `bytes`. Returns its length, leaving its string in `text`.
    #[inline(always)]
    pub(super) fn match_frame(&mut self, bytes: &[u8], text: &mut String) -> Option<usize> {
        self.read(bytes, 0..self.data().end + self.margins.1, text)
    }

    /// The data of a frame that [`match_frame`](Self::match_frame) took.
    pub(super) fn data_of<'a>(&self, raw: &'a [u8]) -> &'a [u8] {
        &raw[self.margins.0..raw.len() - self.margins.1]
    }

    /// The unknown members of the latest match, if it has any.
    #[inline(always)]
    pub(super) fn members(&self) -> Option<&Members> {
        self.members.as_ref().map(|members| &members.0)
    }

    /// Where the data's fixed bytes are.
    #[inline(always)]
    fn data(&self) -> Range<usize> {
        self.margins.0..self.margins.0 + self.data_len
    }

    fn name(&self) -> &[u8] {
        &self.fixed[self.data().end + self.margins.1..]
    }

    /// Matches the start of `bytes` against a `part` of the fixed bytes, and returns the length.
    #[inline(always)]
    fn read(&mut self, bytes: &[u8], part: Range<usize>, text: &mut String) -> Option<usize> {
        if self.members.is_some() {
            return self.read_with_members(bytes, part, text);
        }
        let (string_at, fixed) = (self.margins.0 + self.string_at, &self.fixed);
        let head = &fixed[part.start..string_at];
        let quote = read_string(bytes, bytes.starts_with(head).then_some(head.len())?, text)?;
        self.read_end(bytes, quote, string_at..part.end)
    }

    #[inline(never)]
    fn read_with_members(
        &mut self,
        bytes: &[u8],
        part: Range<usize>,
        text: &mut String,
    ) -> Option<usize> {
        let (members, holes) = &mut **self.members.as_mut()?;
        let (before, after) =
            holes.split_at(holes.partition_point(|hole| hole.place.start < self.string_at));
        let (mut at, mut matched) = (0, part.start);
        for hole in before.iter().map(Some).chain([None]).chain(after.iter().map(Some)) {
            let next = self.margins.0 + hole.map_or(self.string_at, |hole| hole.place.start);
            at = bytes.len() - strip_short(&bytes[at..], &self.fixed[matched..next])?.len();
            matched = next;
            at = match hole {
                Some(hole) => members.read(hole, bytes, at)?,
                None => read_string(bytes, at, text)?,
            };
        }
        self.read_end(bytes, at, matched..part.end)
    }

    /// Matches the `part` of the fixed bytes that follows the last value, with any spaces in it.
    #[inline(always)]
    fn read_end(&self, bytes: &[u8], at: usize, part: Range<usize>) -> Option<usize> {
        let spaces_at = self.margins.0 + self.spaces_at - part.start;
        let (closing, end) = self.fixed[part].split_at(spaces_at);
        let rest = strip_short(&bytes[at..], closing)?;
        let spaces = count_spaces(bytes, bytes.len() - rest.len());
        Some(bytes.len() - strip_short(&rest[spaces..], end)?.len())
    }

    fn renumber(&mut self, mut index: u64) {
        let (data, len) = (self.data(), count_digits(index));
        let data = &mut self.fixed[data];
        // If the index accounts for every digit, then the digits are the index.
        let digits = data.iter().map(|byte| u16::from(byte.is_ascii_digit())).sum::<u16>();
        if len == count_digits(self.target.index) && len == usize::from(digits) {
            self.target.index = index;
            for digit in data.iter_mut().rev().filter(|byte| byte.is_ascii_digit()).take(len) {
                (*digit, index) = (b'0' + (index % 10) as u8, index / 10);
            }
        }
    }

    /// Takes over the lines around the data. Those of the same length differ only by an `id`.
    fn learn_envelope(&mut self, frame: &Frame<'_>, data: &[u8]) {
        let lines = frame.lines();
        let Some(place) = range_in(lines, data) else { return };
        let (before, after) = (&lines[..place.start], &lines[place.end..]);
        let margins = (before.len(), after.len());
        if margins != self.margins && margins.0 + margins.1 <= MAX_LAYOUT_BYTES {
            let Range { start, end } = self.data();
            self.fixed.splice(end..end + self.margins.1, after.iter().copied());
            self.fixed.splice(..start, before.iter().copied());
            self.margins = margins;
        }
    }
}

/// Unescapes the string whose inside starts at `at`, and returns the offset of its closing quote.
#[inline(always)]
fn read_string(bytes: &[u8], at: usize, text: &mut String) -> Option<usize> {
    text.clear();
    let mut unescaper = Unescaper::default();
    let quote = unescaper.run(bytes, at, text).ok()??;
    (!unescaper.is_waiting() && !unescaper.has_replaced()).then_some(quote)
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
