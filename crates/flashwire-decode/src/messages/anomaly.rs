use std::fmt;

/// An oddity that was tolerated.
///
/// A reply lists each distinct one once, and no more than [`Anomaly::MAX_PER_REPLY`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Anomaly {
    /// The request asked for a stream, and the answer was one JSON message.
    JsonInsteadOfStream,
    /// The request asked for one JSON message, and the answer was a stream.
    StreamInsteadOfJson,
    /// Half of a surrogate pair stood alone, and became U+FFFD.
    LoneSurrogate,
    /// A delta of an unknown type changed no block.
    UnknownDelta {
        /// Its `type`, cut to 64 characters.
        kind: String,
    },
    /// A block began at an index that was in use, and became a new block.
    IndexReused {
        /// The index on the wire.
        index: u64,
    },
    /// A delta found no block of its kind at its index, and opened one.
    DeltaWithoutStart {
        /// The index on the wire.
        index: u64,
    },
    /// A delta was not of the kind of the block at its index, and went to an earlier one.
    DeltaForEarlierBlock {
        /// The index on the wire.
        index: u64,
    },
    /// Strings in a tool's input held raw line breaks or tabs.
    RawWhitespaceInToolInput {
        /// The call's position in the message's content.
        block: usize,
    },
}

impl Anomaly {
    /// How many a reply lists at most.
    pub const MAX_PER_REPLY: usize = 32;
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::JsonInsteadOfStream => f.write_str("the server sent JSON instead of a stream"),
            Self::StreamInsteadOfJson => f.write_str("the server sent a stream instead of JSON"),
            Self::LoneSurrogate => f.write_str("half of a surrogate pair became U+FFFD"),
            Self::UnknownDelta { kind } => write!(f, "a delta of type {kind:?} changed no block"),
            Self::IndexReused { index } => write!(f, "a second block began at index {index}"),
            Self::DeltaWithoutStart { index } => {
                write!(f, "a delta at index {index} had no block of its kind, and opened one")
            }
            Self::DeltaForEarlierBlock { index } => {
                write!(f, "a delta at index {index} went to an earlier block of its kind")
            }
            Self::RawWhitespaceInToolInput { block } => {
                write!(f, "the tool input in block {block} had raw line breaks or tabs in a string")
            }
        }
    }
}

/// A bounded list without repeats.
#[derive(Debug, Default)]
pub(super) struct Anomalies(pub(super) Vec<Anomaly>);

impl Anomalies {
    #[cold]
    pub(super) fn note(&mut self, anomaly: Anomaly) {
        if self.0.len() < Anomaly::MAX_PER_REPLY && !self.0.contains(&anomaly) {
            self.0.push(anomaly);
        }
    }
}
