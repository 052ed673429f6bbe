use std::fmt;

use flashwire_protocol::internal::Findings;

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
        /// Its `type`, cut to 64 bytes at the end of a word.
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
    /// A tool's input was a string that held one JSON object, and became that object.
    ToolInputAsString {
        /// The call's position in the message's content.
        block: usize,
    },
    /// A call did not come whole, and cannot be run.
    IncompleteCall {
        /// The call's position in the message's content.
        block: usize,
    },
    /// A call had the id, the name and the input of an earlier one, and was dropped.
    RepeatedCall,
    /// A text begins with the model's own markup for thinking or a call, which the server should
    /// have made a block of. The text is unchanged.
    MarkupInText {
        /// The text's position in the message's content.
        block: usize,
    },
    /// The stream began with its first block, so the message has no id or model.
    MissingMessageStart,
    /// An event had no index, and went to the only block that it could mean.
    MissingIndex,
    /// A count of tokens was not a plain whole number. `5.0` and `"5"` became 5, and others unknown.
    OddCounter,
    /// After its stop reason the server sent only pings, so the client ended the stream.
    PingsAfterStopReason,
    /// The client sent the request again after an attempt that may be billed too.
    EarlierAttemptMayBeBilled,
}

impl Anomaly {
    /// How many a reply lists at most.
    pub const MAX_PER_REPLY: usize = 32;

    /// Does what [`Message::scrub`](flashwire_protocol::Message::scrub) does, to any words of the
    /// server's that this holds.
    pub fn scrub(&mut self, replace: impl Fn(&str) -> Option<String>) {
        if let Self::UnknownDelta { kind } = self
            && let Some(replaced) = replace(kind)
        {
            *kind = replaced;
        }
    }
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
            Self::ToolInputAsString { block } => {
                write!(f, "the tool input in block {block} was an object inside a string")
            }
            Self::IncompleteCall { block } => {
                write!(f, "the call in block {block} did not come whole, and cannot be run")
            }
            Self::RepeatedCall => f.write_str("a call came twice, and counts once"),
            Self::MarkupInText { block } => {
                write!(f, "the text in block {block} begins with markup for thinking or a call")
            }
            Self::MissingMessageStart => f.write_str("the stream had no message_start"),
            Self::MissingIndex => f.write_str("an event had no index"),
            Self::OddCounter => f.write_str("a count of tokens was not a plain whole number"),
            Self::PingsAfterStopReason => {
                f.write_str("the server sent only pings after its stop reason, and no message_stop")
            }
            Self::EarlierAttemptMayBeBilled => {
                f.write_str("the request was sent again after an attempt that may be billed too")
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

    #[inline]
    pub(super) fn note_findings(&mut self, findings: &Findings) {
        if findings.has_lone_surrogate {
            self.note(Anomaly::LoneSurrogate);
        }
        if findings.has_odd_counter {
            self.note(Anomaly::OddCounter);
        }
    }

    /// Keeps the notes about calls in step with a message that lost the blocks at the sorted
    /// positions `removed`.
    pub(super) fn remove_blocks(&mut self, removed: &[usize]) {
        self.0.retain_mut(|anomaly| {
            let (Anomaly::RawWhitespaceInToolInput { block }
            | Anomaly::ToolInputAsString { block }) = anomaly
            else {
                return true;
            };
            removed.binary_search(block).map_err(|before| *block -= before).is_err()
        });
    }
}
