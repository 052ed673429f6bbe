//! The unknown members of a delta, such as a running count, whose values may differ in each match.

use std::ops::Range;

use flashwire_json::{MAX_DEPTH, Reader, find_line_end};
use flashwire_protocol::internal::set_member;
use flashwire_protocol::{BlockDelta, Event, Extra, Piece};

use crate::messages::target::DeltaTarget;

/// The members of the latest match, which are updated in place.
#[derive(Debug, Default)]
pub(in crate::messages::decoder) struct Members {
    of_event: Extra,
    pub(in crate::messages::decoder) of_delta: Extra,
}

impl Members {
    /// The members of a delta, and the places of their values in its `data`, in order.
    pub(super) fn find(event: &BlockDelta<'_>, data: &[u8]) -> Option<(Self, Vec<Hole>)> {
        let of_delta = event.delta.piece()?.extra.clone();
        let members = Self { of_event: event.extra.clone(), of_delta };
        let (mut holes, mut deltas) = (Vec::new(), 0);
        let mut visit = |reader: &mut Reader<'_>, name: &str, is_in_delta| {
            let len = reader.skip()?.len();
            let extra = if is_in_delta { &members.of_delta } else { &members.of_event };
            // With another value, these two could report a failure.
            if extra.get(name).is_some() && !matches!(name, "error" | "base_resp") {
                let place = reader.offset() - len..reader.offset();
                holes.push(Hole { place, name: name.to_owned(), is_in_delta });
            }
            Ok::<_, flashwire_json::Error>(())
        };
        let walked = Reader::new(data).object(|reader, name| {
            if name != "delta" {
                return visit(reader, &name, false);
            }
            deltas += 1;
            reader.object(|reader, name| visit(reader, &name, true))
        });
        (walked.is_ok() && deltas == 1 && holes.len() <= MAX_HOLES).then_some((members, holes))
    }

    pub(in crate::messages::decoder) fn event<'a>(
        &self,
        target: DeltaTarget,
        text: &'a str,
    ) -> Event<'a> {
        let mut piece = Piece::new(text);
        piece.extra = self.of_delta.clone();
        let mut event = target.delta(piece);
        event.extra = self.of_event.clone();
        Event::BlockDelta(event)
    }

    /// Reads the value for `hole` at `at`, and returns where it ends.
    #[inline]
    pub(super) fn read(&mut self, hole: &Hole, bytes: &[u8], at: usize) -> Option<usize> {
        let mut reader = Reader::new(bytes);
        reader.seek(at);
        let json = reader.compact(MAX_DEPTH - 2).ok()?;
        let end = reader.offset();
        let has_line_end = json.len() != end - at && find_line_end(&bytes[..end], at).is_some();
        if has_line_end || reader.take_has_surrogates() || json.len() > MAX_VALUE_BYTES {
            return None;
        }
        let extra = if hole.is_in_delta { &mut self.of_delta } else { &mut self.of_event };
        set_member(extra, &hole.name, &json);
        Some(end)
    }
}

/// Where the value of one member goes.
#[derive(Debug)]
pub(super) struct Hole {
    /// In the data at first. In a layout it is empty, and counts the fixed bytes of data before it.
    pub(super) place: Range<usize>,
    name: String,
    is_in_delta: bool,
}

/// These bound what a layout keeps.
const MAX_HOLES: usize = 16;
pub(super) const MAX_VALUE_BYTES: usize = 16 << 10;
