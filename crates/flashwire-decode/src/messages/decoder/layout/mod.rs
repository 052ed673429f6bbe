//! The fast path: deltas recognised by the bytes around their values.
//!
//! But for the [usual] one, a layout is copied from a frame that the general parser read. A match
//! differs from that frame only in its [holes](HoleKind). What fills each is checked, by the JSON core
//! where it is JSON, and none can hold a line end. So the general parser would read the match as it
//! read the original, but for those values.

mod holes;
mod usual;

use std::ops::Range;

use flashwire_json::{MAX_DEPTH, Reader, find_line_end, unescape_into};
use flashwire_protocol::internal::set_member;
use flashwire_protocol::{BlockDelta, Extra};

pub(super) use self::holes::Members;
use self::holes::{Hole, HoleKind, find_holes};
use self::usual::match_usual;
use crate::{
    messages::target::{DeltaTarget, Field},
    sse::Frame,
};

/// The layouts that were seen last, the latest first. Each kind of delta needs its own.
#[derive(Debug, Default)]
pub(super) struct Layouts {
    known: Vec<Layout>,
    /// What a learned layout would have saved since the last was learned, in usual deltas.
    forgone: u8,
}

impl Layouts {
    #[inline(always)]
    pub(super) fn latest(&self) -> Option<&Layout> {
        self.known.first()
    }

    /// Matches a frame at the start of `bytes`, leaving its string in `text`. A learned layout that
    /// matches becomes the latest.
    #[inline]
    pub(super) fn match_any(&mut self, bytes: &[u8], text: &mut String) -> Option<Match> {
        for (position, layout) in self.known.iter_mut().enumerate() {
            if layout.may_start(bytes)
                && let Some(len) = layout.match_holes(bytes, text)
            {
                let found =
                    Match { len, target: layout.target, has_members: !layout.members.is_empty() };
                if position != 0 {
                    self.known[..=position].rotate_right(1);
                }
                return Some(found);
            }
        }
        // A long reply is quicker by a learned layout, so the general parser gets one delta of it.
        if self.forgone >= COST_OF_LEARNING {
            return None;
        }
        let (len, target) = match_usual(bytes, text)?;
        self.forgone += 1;
        Some(Match { len, target, has_members: false })
    }

    /// May learn from a frame that no layout matched, whose delta has its string at `string`.
    #[inline]
    pub(super) fn learn(
        &mut self,
        frame: &Frame<'_>,
        string: Range<usize>,
        delta: &BlockDelta<'_>,
    ) {
        self.forgone += COST_OF_PARSING;
        if self.forgone < COST_OF_LEARNING {
            return;
        }
        self.forgone = 0;
        if let Some(layout) = Layout::new(frame, string, delta) {
            self.known.truncate(MAX_LAYOUTS - 1);
            // Thousands of open streams each keep theirs, and most have one or two.
            self.known.reserve_exact(1);
            self.known.insert(0, layout);
        }
    }
}

/// A frame that a layout has read.
pub(super) struct Match {
    pub(super) len: usize,
    pub(super) target: DeltaTarget,
    /// Whether it has unknown members, which the latest layout then holds.
    pub(super) has_members: bool,
}

#[derive(Debug)]
pub(super) struct Layout {
    /// That of the latest match.
    pub(super) target: DeltaTarget,
    /// Those of the latest match, updated in place.
    pub(super) members: Members,
    /// The frame with its holes empty, but for the latest index.
    fixed: Vec<u8>,
    holes: Vec<Hole>,
    /// Where the string and the spaces go in `fixed`, if the index is the only other hole.
    plain: Option<(usize, usize)>,
}

impl Layout {
    #[inline(never)]
    fn new(frame: &Frame<'_>, string: Range<usize>, delta: &BlockDelta<'_>) -> Option<Self> {
        let (lines, (target, piece)) = (frame.lines(), DeltaTarget::of(delta)?);
        let len = lines.len().checked_sub(string.len())?;
        // A block has only one signature.
        if target.field == Field::Signature || string.start == 0 || len > MAX_VALUE_BYTES {
            return None;
        }
        let members = Members { of_event: delta.extra.clone(), of_delta: piece.extra.clone() };
        let mut holes = find_holes(frame, string, &members)?;

        let (mut fixed, mut copied) = (Vec::with_capacity(len.min(MAX_FIXED_BYTES)), 0);
        for Hole { place, kind } in &mut holes {
            let kept = if *kind == HoleKind::Index { place.len() } else { 0 };
            fixed.extend_from_slice(&lines[copied..place.start + kept]);
            (copied, *place) = (place.end, fixed.len() - kept..fixed.len());
        }
        fixed.extend_from_slice(&lines[copied..]);

        let start_of = |kind| Some(holes.iter().find(|hole| hole.kind == kind)?.place.start);
        let is_plain = holes.len() == 3 && members.is_empty();
        let plain = start_of(HoleKind::String).zip(start_of(HoleKind::Spaces)).filter(|_| is_plain);
        let is_small = fixed.len() <= MAX_FIXED_BYTES && holes.len() <= MAX_HOLES;
        is_small.then_some(Self { target, members, fixed, holes, plain })
    }

    /// Whether [`match_plain`](Self::match_plain) can match.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    /// Matches a frame that differs from the latest match in its string and its spaces alone.
    /// Returns its length, leaving its string in `text`.
    #[inline(always)]
    pub(super) fn match_plain(&self, bytes: &[u8], text: &mut String) -> Option<usize> {
        let (string_at, spaces_at) = self.plain?;
        let (start, end) = self.fixed.split_at(spaces_at);
        let (head, closing) = start.split_at(string_at);
        if !bytes.starts_with(head) {
            return None;
        }
        let quote = unescape_into(bytes, head.len(), text)?;
        let rest = strip_short(&bytes[quote..], closing)?;
        let spaces = count_spaces(bytes, bytes.len() - rest.len());
        Some(bytes.len() - strip_short(&rest[spaces..], end)?.len())
    }

    /// A quick test, which most frames of other events fail.
    #[inline(always)]
    fn may_start(&self, bytes: &[u8]) -> bool {
        let head = &self.fixed[..self.holes[0].place.start];
        head.first_chunk::<32>().is_none_or(|start| bytes.first_chunk() == Some(start))
    }

    /// [`match_plain`](Self::match_plain) for a frame that may differ in every hole.
    fn match_holes(&mut self, bytes: &[u8], text: &mut String) -> Option<usize> {
        let (mut at, mut matched) = (0, 0);
        for Hole { place, kind } in &self.holes {
            at = bytes.len() - strip_short(&bytes[at..], &self.fixed[matched..place.start])?.len();
            matched = place.end;
            at = match kind {
                HoleKind::String => unescape_into(bytes, at, text)?,
                HoleKind::Spaces => at + count_spaces(bytes, at),
                HoleKind::RestOfLine => find_line_end(bytes, at)?,
                HoleKind::Index => {
                    let mut reader = Reader::new(&bytes[at..]);
                    let index =
                        reader.small_integer().filter(|_| reader.offset() == place.len())?;
                    let digits =
                        bytes.get(at..at + place.len()).filter(|it| it[0].is_ascii_digit())?;
                    if index != self.target.index {
                        self.fixed[place.clone()].copy_from_slice(digits);
                        self.target.index = index;
                    }
                    at + place.len()
                }
                HoleKind::Member { name, is_in_delta: true } => {
                    at + read_member(&bytes[at..], name, &mut self.members.of_delta)?
                }
                HoleKind::Member { name, is_in_delta: false } => {
                    at + read_member(&bytes[at..], name, &mut self.members.of_event)?
                }
            };
        }
        Some(bytes.len() - strip_short(&bytes[at..], &self.fixed[matched..])?.len())
    }
}

/// Sets the member `name` to the value at the start of `bytes`, and returns that value's length.
fn read_member(bytes: &[u8], name: &str, members: &mut Extra) -> Option<usize> {
    let mut reader = Reader::new(&bytes[..bytes.len().min(MAX_VALUE_BYTES)]);
    let json = reader.compact(MAX_DEPTH - 2).ok()?;
    let len = reader.offset();
    let has_line_end = json.len() != len && find_line_end(bytes, 0).is_some_and(|end| end < len);
    if has_line_end || reader.take_has_surrogates() {
        return None;
    }
    set_member(members, name, &json);
    Some(len)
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
        _ if prefix.len() > 16 => start == prefix,
        _ => start.iter().eq(prefix),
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

/// Where `part` lies in `whole`, if it is a slice of it.
pub(super) fn range_in(whole: &[u8], part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then_some(start..start + part.len())
}

/// In the unit of [`Layouts::forgone`].
const COST_OF_LEARNING: u8 = 40;
const COST_OF_PARSING: u8 = 10;

/// These bound what the layouts keep.
const MAX_LAYOUTS: usize = 4;
const MAX_FIXED_BYTES: usize = 1024;
const MAX_HOLES: usize = 20;
const MAX_VALUE_BYTES: usize = 16 << 10;
