use flashwire_protocol::{BlockDelta, Delta, Event, Piece};

/// Where the string of a delta belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DeltaTarget {
    pub(super) index: u64,
    pub(super) field: Field,
}

impl DeltaTarget {
    /// The target and the string of a delta that has them.
    #[inline]
    pub(super) fn of<'e, 'a>(event: &'e BlockDelta<'a>) -> Option<(Self, &'e Piece<'a>)> {
        let (field, piece) = match &event.delta {
            Delta::Text(piece) => (Field::Text, piece),
            Delta::Thinking(piece) => (Field::Thinking, piece),
            Delta::InputJson(piece) => (Field::Input, piece),
            Delta::Signature(piece) => (Field::Signature, piece),
            _ => return None,
        };
        Some((Self { index: event.index, field }, piece))
    }

    #[inline(always)]
    pub(super) fn delta(self, piece: Piece<'_>) -> BlockDelta<'_> {
        let delta = match self.field {
            Field::Text => Delta::Text(piece),
            Field::Thinking => Delta::Thinking(piece),
            Field::Input => Delta::InputJson(piece),
            Field::Signature => Delta::Signature(piece),
        };
        BlockDelta::new(self.index, delta)
    }

    #[inline(always)]
    pub(super) fn event(self, text: &str) -> Event<'_> {
        Event::BlockDelta(self.delta(Piece::new(text)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Text,
    Thinking,
    Input,
    Signature,
}

/// The target and the string of an event that is a delta and has them.
pub(super) fn piece_of<'a>(event: &'a Event<'_>) -> Option<(DeltaTarget, &'a str)> {
    let Event::BlockDelta(event) = event else { return None };
    DeltaTarget::of(event).map(|(target, piece)| (target, &*piece.text))
}
