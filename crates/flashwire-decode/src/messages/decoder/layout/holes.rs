//! The places in a delta's frame that may differ from one delta to the next.

use std::ops::Range;

use flashwire_json::{Error, Reader};
use flashwire_protocol::Extra;

use super::range_in;
use crate::sse::Frame;

#[derive(Debug)]
pub(super) struct Hole {
    pub(super) place: Range<usize>,
    pub(super) kind: HoleKind,
}

#[derive(Debug, PartialEq)]
pub(super) enum HoleKind {
    /// The inside of the delta's string.
    String,
    /// The digits of the index.
    Index,
    /// The value of an unknown member, such as a running count.
    Member { name: String, is_in_delta: bool },
    /// The spaces before the last brace.
    Spaces,
    /// The value of an `id` line or of a comment.
    RestOfLine,
}

/// The unknown members of a delta.
#[derive(Debug, Default)]
pub(in crate::messages::decoder) struct Members {
    pub(in crate::messages::decoder) of_event: Extra,
    pub(in crate::messages::decoder) of_delta: Extra,
}

impl Members {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.of_event.is_empty() && self.of_delta.is_empty()
    }
}

/// The holes in the lines of `frame`, in order. Its delta has `members`, and its string at `string`.
pub(super) fn find_holes(
    frame: &Frame<'_>,
    string: Range<usize>,
    members: &Members,
) -> Option<Vec<Hole>> {
    let (lines, data) = (frame.lines(), frame.data_bytes()?);
    let data_at = range_in(lines, data)?.start;
    let last_brace = data.iter().rposition(|&byte| byte == b'}')?;
    let spaces = data[..last_brace].iter().rev().take_while(|&&byte| byte == b' ').count();

    let mut holes = Vec::with_capacity(4);
    let mut add = |place: Range<usize>, kind| {
        holes.push(Hole { place: data_at + place.start..data_at + place.end, kind });
    };
    add(string, HoleKind::String);
    add(last_brace - spaces..last_brace, HoleKind::Spaces);
    // Of a repeated member only the last counts, which matching hole by hole would get wrong.
    if find_values(data, members, add) != Ok([1, 1]) {
        return None;
    }
    for (_, value) in frame.fields().filter(|(name, _)| matches!(*name, b"" | b"id")) {
        holes.push(Hole { place: range_in(lines, value)?, kind: HoleKind::RestOfLine });
    }
    holes.sort_unstable_by_key(|hole| hole.place.start);
    Some(holes)
}

/// Finds the index and the values of `members`, and returns how often `index` and `delta` came.
fn find_values(
    data: &[u8],
    members: &Members,
    mut add: impl FnMut(Range<usize>, HoleKind),
) -> Result<[usize; 2], Error> {
    let (mut indexes, mut deltas) = (0, 0);
    let mut visit = |reader: &mut Reader<'_>, name: &str, is_in_delta: bool| {
        let len = reader.skip()?.len();
        let place = reader.offset() - len..reader.offset();
        let unknown = if is_in_delta { &members.of_delta } else { &members.of_event };
        match name {
            "index" if !is_in_delta => {
                indexes += 1;
                add(place, HoleKind::Index);
            }
            // With another value, these two could report a failure.
            "error" | "base_resp" => {}
            _ if unknown.get(name).is_some() => {
                add(place, HoleKind::Member { name: name.to_owned(), is_in_delta });
            }
            _ => {}
        }
        Ok::<_, Error>(())
    };
    Reader::new(data).object(|reader, name| {
        if name != "delta" {
            return visit(reader, &name, false);
        }
        deltas += 1;
        reader.object(|reader, name| visit(reader, &name, true))
    })?;
    Ok([indexes, deltas])
}
