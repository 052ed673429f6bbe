pub(super) mod draft;

use std::{collections::BTreeMap, sync::Arc};

use flashwire_protocol::{BlockDelta, BlockStart, Delta, Event, Message, StopReason, Usage};

use self::draft::{Draft, Kind, Place};
use super::{
    anomaly::{Anomalies, Anomaly},
    error::Error,
    head::Head,
    limits::Limits,
    piece::{Field, Target},
    progress::Progress,
};

/// Builds a message from its events.
///
/// An index is a key, never a position: blocks stand in the order in which they began. A tool call
/// whose input is not one whole JSON object becomes `Block::IncompleteToolUse`, and is never
/// repaired. To go from bytes to a message, [`MessageDecoder`](crate::MessageDecoder) is faster.
#[derive(Debug, Default)]
pub struct Accumulator {
    progress: Progress,
    head: Option<Head>,
    drafts: Vec<Draft>,
    /// Boxed, since the map's first node has room for eleven, and most replies use one or two.
    indexes: BTreeMap<u64, Box<AtIndex>>,
    /// Where the last string was appended, until another block begins.
    hot: Option<(Target, usize)>,
    size: usize,
    limits: Limits,
    pub(super) anomalies: Anomalies,
    failure: Option<Error>,
}

impl Accumulator {
    /// An accumulator with the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    /// An accumulator with other limits.
    pub fn with_limits(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Takes in the next event.
    ///
    /// # Errors
    ///
    /// Fails on an error event, on events out of order, on tool input that has no call, and past a
    /// limit. Every later call gives the same error.
    pub fn push(&mut self, event: &Event<'_>) -> Result<(), Error> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        self.push_sized(event, None)
            .map_err(|error| self.failure.insert(error.with_work(self.progress.shows_work)).clone())
    }

    /// Whether a content block has begun, or came in `message_start`.
    #[inline]
    pub fn has_content(&self) -> bool {
        !self.drafts.is_empty()
    }

    /// The usage so far, once the message has begun.
    pub fn usage(&self) -> Option<&Usage> {
        self.head.as_ref().map(|head| &head.message().usage)
    }

    /// Gives the message, after a body that ended cleanly.
    ///
    /// # Errors
    ///
    /// Fails if the events stop short of the message's end, if [`push`](Self::push) failed, or if a
    /// tool's input nests too deep. The error has the [`partial`](Error::partial) message.
    pub fn finish(mut self) -> Result<Decoded, Error> {
        if let Some(error) = self.failure.take().or_else(|| self.progress.verdict().err()) {
            return Err(error
                .with_work(self.progress.shows_work)
                .with_partial(self.into_partial()));
        }
        match self.settle(false) {
            (Some(message), None) => Ok(Decoded { message, anomalies: self.anomalies.0 }),
            (partial, error) => {
                Err(error.unwrap_or_else(|| Error::truncated("no message")).with_partial(partial))
            }
        }
    }

    /// Gives the message as far as it came, after a failure. Calls whose block had not stopped are
    /// incomplete. `None` if the message had not begun.
    pub fn into_partial(mut self) -> Option<Message> {
        self.settle(true).0
    }

    /// [`push`](Self::push), for a caller that may know the length of the event's JSON.
    pub(super) fn push_sized(
        &mut self,
        event: &Event<'_>,
        len: Option<usize>,
    ) -> Result<(), Error> {
        let was_stopped = self.progress.stopped;
        self.progress.observe(event)?;
        let len = || len.unwrap_or_else(|| event.to_json().len());
        match event {
            _ if was_stopped => {}
            Event::MessageStart(start) if self.head.is_none() => {
                self.charge(len())?;
                self.head = Some(Head::new(Arc::clone(start)));
                for block in &start.message.content {
                    self.add(Draft::unannounced(block.clone()))?;
                }
            }
            Event::BlockStart(start) => {
                self.charge(len())?;
                self.begin(start)?;
            }
            Event::BlockDelta(delta) => self.grow(delta, len)?,
            Event::BlockStop(stop) => {
                if let Some(position) = self.indexes.get(&stop.index).and_then(|at| at.started) {
                    self.drafts[position].stopped = true;
                }
            }
            Event::MessageDelta(delta) => {
                self.charge(len())?;
                self.head.as_mut().map_or(Ok(()), |head| head.overlay(delta))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// [`push`](Self::push), for a delta that is an index and a string and nothing more.
    #[inline(always)]
    pub(super) fn push_piece(&mut self, target: Target, text: &str) -> Result<(), Error> {
        match self.hot {
            Some((hot, position)) if hot == target => {
                self.charge(text.len())?;
                self.drafts[position].grown.push_str(text);
                Ok(())
            }
            _ => self.push_sized(&target.event(text), None),
        }
    }

    fn begin(&mut self, start: &Arc<BlockStart>) -> Result<(), Error> {
        let position = self.add(Draft::new(Arc::clone(start)))?;
        let at = self.indexes.entry(start.index).or_default();
        if at.started.replace(position).is_some() {
            self.anomalies.note(Anomaly::IndexReused { index: start.index });
        }
        if let Some(kind) = Kind::of(&start.content_block) {
            at.latest[kind as usize] = Some(position);
        }
        Ok(())
    }

    fn grow(&mut self, event: &BlockDelta<'_>, len: impl Fn() -> usize) -> Result<(), Error> {
        if let Some((target, piece)) = Target::of(event) {
            self.charge(piece.text.len())?;
            let kind = match target.field {
                Field::Text => Kind::Text,
                Field::Thinking | Field::Signature => Kind::Thinking,
                Field::Input => Kind::Call,
            };
            let position = self.find(event.index, kind)?;
            if target.field == Field::Signature {
                self.drafts[position].signature = Some(piece.text.as_ref().to_owned());
            } else {
                let grown = &mut self.drafts[position].grown;
                // This spares a short block its first few reallocations.
                grown.reserve(piece.text.len().max(128));
                grown.push_str(&piece.text);
                self.hot = Some((target, position));
            }
            return Ok(());
        }
        match &event.delta {
            Delta::Citations(delta) => {
                self.charge(len())?;
                let position = self.find(event.index, Kind::Text)?;
                self.drafts[position].citations.push(delta.citation.clone());
            }
            Delta::Compaction(members) => {
                self.charge(len())?;
                let position = self.find(event.index, Kind::Compaction)?;
                for (name, value) in members.iter() {
                    self.drafts[position].members.insert(name, value.clone());
                }
            }
            unknown => {
                let kind = unknown.kind().chars().take(64).collect();
                self.anomalies.note(Anomaly::UnknownDelta { kind });
            }
        }
        Ok(())
    }

    /// The position of the latest block of `kind` at `index`, opening one if there is none.
    fn find(&mut self, index: u64, kind: Kind) -> Result<usize, Error> {
        if let Some(at) = self.indexes.get(&index)
            && let Some(position) = at.latest[kind as usize]
        {
            if at.started > Some(position) {
                self.anomalies.note(Anomaly::DeltaForEarlierBlock { index });
            }
            return Ok(position);
        }
        let block = kind.blank().ok_or_else(|| {
            Error::malformed(format_args!("tool input came for index {index}, which has no call"))
        })?;
        let position = self.add(Draft::unannounced(block))?;
        self.indexes.entry(index).or_default().latest[kind as usize] = Some(position);
        self.anomalies.note(Anomaly::DeltaWithoutStart { index });
        Ok(position)
    }

    fn add(&mut self, draft: Draft) -> Result<usize, Error> {
        if self.drafts.len() >= self.limits.blocks {
            return Err(Error::too_many_blocks(self.limits.blocks));
        }
        self.hot = None;
        self.drafts.push(draft);
        Ok(self.drafts.len() - 1)
    }

    #[inline(always)]
    fn charge(&mut self, len: usize) -> Result<(), Error> {
        self.size = self.size.saturating_add(len);
        if self.size > self.limits.message_bytes {
            return Err(Error::message_too_large(self.limits.message_bytes));
        }
        Ok(())
    }

    fn settle(&mut self, in_partial: bool) -> (Option<Message>, Option<Error>) {
        let Some(mut message) = self.head.take().map(Head::into_message) else {
            return (None, None);
        };
        let out_of_tokens = matches!(
            message.stop_reason,
            Some(StopReason::MaxTokens | StopReason::ContextWindowExceeded)
        );
        let count = self.drafts.len();
        let mut failure = None;
        message.content = Vec::with_capacity(count);
        for (position, draft) in self.drafts.drain(..).enumerate() {
            let at_cut = out_of_tokens && position + 1 == count;
            let place = Place { position, in_partial, at_cut };
            let (block, too_deep) = draft.settle(place, &mut self.anomalies);
            message.content.push(block);
            failure = failure.or(too_deep);
        }
        message.spell_out();
        (
            Some(message),
            failure.map(|error| Error::unreadable("a tool's input", &error).with_work(true)),
        )
    }
}

/// A complete reply.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::exhaustive_structs, reason = "it is made to be taken apart")]
pub struct Decoded {
    /// The message.
    pub message: Message,
    /// The oddities that were tolerated on the way.
    pub anomalies: Vec<Anomaly>,
}

/// The positions of the blocks that share one index.
#[derive(Debug, Default)]
struct AtIndex {
    /// The latest to have a start event.
    started: Option<usize>,
    latest: [Option<usize>; Kind::COUNT],
}
