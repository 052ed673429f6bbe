use std::sync::Arc;

use flashwire_protocol::internal::{BlockKind, may_end_midway, write_empty_fields};
use flashwire_protocol::{Block, BlockDelta, BlockStart, BlockStop, Delta, Event, Message, Usage};

use super::{
    Decoded,
    calls::{InputEvidence, remove_repeats, settle_call, shows_moving_on},
    draft::{BlockEnding, Draft, begins_with_markup},
    indexes::Indexes,
};
use crate::messages::{
    anomaly::{Anomalies, Anomaly},
    error::Error,
    excerpt::excerpt,
    header::{MessageHeader, mark_partial},
    limits::Limits,
    state::{ReplyState, says_something},
    target::{DeltaTarget, Field},
};

/// A message in the making, from events that a [`ReplyState`] has found to be in order.
#[derive(Debug, Default)]
pub(in crate::messages) struct MessageBuilder {
    header: Option<MessageHeader>,
    /// The blocks that came in `message_start` stay in the header, and the drafts follow them.
    blocks_in_start: usize,
    drafts: Vec<Draft>,
    indexes: Indexes,
    /// Where the last string was appended, until an event of another kind comes.
    hot: Option<(DeltaTarget, usize)>,
    size: usize,
    limits: Limits,
    pub(in crate::messages) anomalies: Anomalies,
}

impl MessageBuilder {
    pub(in crate::messages) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    #[inline]
    pub(in crate::messages) fn has_content(&self) -> bool {
        self.blocks_in_start != 0 || !self.drafts.is_empty()
    }

    pub(in crate::messages) fn usage(&self) -> Option<&Usage> {
        self.header.as_ref().map(MessageHeader::usage)
    }

    /// Takes the message of a reply that `state` has found complete.
    pub(in crate::messages) fn finish(&mut self, state: &ReplyState) -> Result<Decoded, Error> {
        let mut header = self.header.take().expect("a complete reply has begun");
        header.complete(state);
        let mut message = header.into_message();
        match self.settle(&mut message, state, false) {
            Ok(()) => Ok(Decoded { message, anomalies: std::mem::take(&mut self.anomalies.0) }),
            Err(error) => Err(error.with_work(true).with_partial(Some(mark_partial(message)))),
        }
    }

    /// Takes the message of a reply that failed, if it had begun.
    pub(in crate::messages) fn take_partial(&mut self, state: &ReplyState) -> Option<Message> {
        let mut message = self.header.take()?.into_message();
        // Input that nests too deep has made its call incomplete, and the reply has failed already.
        let _ = self.settle(&mut message, state, true);
        Some(mark_partial(message))
    }

    /// Takes in an event that `state` has taken in. `len` gives the length of its JSON.
    #[inline]
    pub(in crate::messages) fn push(
        &mut self,
        event: &Event<'_>,
        state: &ReplyState,
        len: impl Fn() -> usize,
    ) -> Result<(), Error> {
        if matches!(event, Event::Ping(_)) {
            return Ok(());
        }
        self.hot = None;
        match event {
            Event::MessageStart(start) if self.header.is_none() => {
                self.charge(len())?;
                self.blocks_in_start = start.message.content.len();
                if self.blocks_in_start > self.limits.blocks {
                    return Err(Error::too_many_blocks(self.limits.blocks));
                }
                self.header = Some(MessageHeader::new(Arc::clone(start)));
            }
            Event::BlockStart(start) => {
                self.charge(len())?;
                self.begin(start)?;
            }
            Event::BlockDelta(delta) => self.grow(delta, len)?,
            Event::BlockStop(stop) => self.stop(stop),
            Event::MessageDelta(_) | Event::MessageStop(_) => {
                if !matches!(event, Event::MessageStop(members) if members.is_empty()) {
                    self.charge(len())?;
                }
                if let Some(header) = &mut self.header {
                    header.overlay(event, state)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// [`push`](Self::push), for a delta whose `event` is made only if it does more than add `text`.
    #[inline(always)]
    pub(in crate::messages) fn push_piece<'a>(
        &mut self,
        target: DeltaTarget,
        text: &str,
        event: impl FnOnce() -> Event<'a>,
    ) -> Result<(), Error> {
        match self.hot {
            Some((hot, position)) if hot == target => {
                self.charge(text.len())?;
                self.drafts[position].grown.push_str(text);
                Ok(())
            }
            _ if text.is_empty() => match event() {
                Event::BlockDelta(delta) => self.grow(&delta, || 0),
                _ => Ok(()),
            },
            _ => self.grow_string(target, text),
        }
    }

    fn begin(&mut self, start: &Arc<BlockStart>) -> Result<(), Error> {
        let position = self.add(Draft::new(Arc::clone(start)))?;
        let at = self.indexes.get_or_insert(start.index);
        if at.started.replace(position).is_some() {
            self.anomalies.note(Anomaly::IndexReused { index: start.index });
        }
        if let Some(kind) = BlockKind::of(&start.content_block) {
            at.latest[kind as usize] = Some(position);
        }
        Ok(())
    }

    fn grow(&mut self, event: &BlockDelta<'_>, len: impl Fn() -> usize) -> Result<(), Error> {
        if let Some((target, piece)) = DeltaTarget::of(event) {
            // Input under another name than `partial_json`. Counters and padding have no brace.
            if piece.text.is_empty() && piece.extra.iter().any(|it| it.1.as_str().contains('{')) {
                self.miss_delta(event.index);
            }
            return self.grow_string(target, &piece.text);
        }
        match &event.delta {
            Delta::Citations(delta) => {
                self.charge(len())?;
                let position = self.find(event.index, BlockKind::Text)?;
                if let Block::Text(text) = self.drafts[position].block_mut() {
                    let citations = text.citations.get_or_insert_with(|| Vec::with_capacity(1));
                    citations.push(delta.citation.clone());
                }
            }
            Delta::Compaction(members) => {
                self.charge(len())?;
                let position = self.find(event.index, BlockKind::Compaction)?;
                let block = self.drafts[position].block_mut().extra_mut();
                for (name, value) in members.iter() {
                    block.insert(name, value);
                }
            }
            unknown => {
                if matches!(unknown, Delta::Unknown(delta) if says_something(&delta.extra)) {
                    self.miss_delta(event.index);
                }
                let kind = excerpt(unknown.kind().as_bytes(), 64);
                self.anomalies.note(Anomaly::UnknownDelta { kind });
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn grow_string(&mut self, target: DeltaTarget, text: &str) -> Result<(), Error> {
        self.charge(text.len())?;
        let kind = match target.field {
            Field::Text => BlockKind::Text,
            Field::Thinking | Field::Signature => BlockKind::Thinking,
            Field::Input => BlockKind::Call,
        };
        let position = self.find(target.index, kind)?;
        let draft = &mut self.drafts[position];
        if target.field == Field::Signature {
            if let Block::Thinking(block) = draft.block_mut() {
                block.signature = Some(text.to_owned());
            }
        } else if !text.is_empty() {
            // This spares a short block its first few reallocations.
            draft.grown.reserve(text.len().max(128));
            draft.grown.push_str(text);
            self.hot = Some((target, position));
        }
        Ok(())
    }

    fn miss_delta(&mut self, index: u64) {
        if let Some(position) = self.indexes.get(index).and_then(|at| at.started) {
            self.drafts[position].missed_a_delta = true;
        }
    }

    fn stop(&mut self, stop: &BlockStop) {
        let Some(position) = self.indexes.get(stop.index).and_then(|at| at.started) else {
            return;
        };
        let begun = self.blocks_in_start + self.drafts.len();
        let ending = &mut self.drafts[position].ending;
        if stop.is_incomplete() {
            *ending = BlockEnding::Incomplete;
        } else if *ending == BlockEnding::Open {
            *ending = BlockEnding::Stopped(begun);
        }
    }

    /// The position of the latest block of `kind` at `index`, opening one if there is none.
    fn find(&mut self, index: u64, kind: BlockKind) -> Result<usize, Error> {
        if let Some(at) = self.indexes.get(index)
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
        let at = self.indexes.get_or_insert(index);
        at.latest[kind as usize] = Some(position);
        // A gateway that translates may send the input of an open call as text.
        if let Some(started) = at.started.map(|started| &mut self.drafts[started]) {
            started.missed_a_delta |= started.ending == BlockEnding::Open;
        }
        self.anomalies.note(Anomaly::DeltaWithoutStart { index });
        Ok(position)
    }

    fn add(&mut self, draft: Draft) -> Result<usize, Error> {
        if self.blocks_in_start + self.drafts.len() >= self.limits.blocks {
            return Err(Error::too_many_blocks(self.limits.blocks));
        }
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

    /// Adds the drafts to the content that `message` began with, and decides on its calls.
    fn settle(
        &mut self,
        message: &mut Message,
        state: &ReplyState,
        is_partial: bool,
    ) -> Result<(), Error> {
        self.indexes = Indexes::default();
        let sure_until = self.sure_until(message, state);
        let evidence = |ending, missed_a_delta| match ending {
            BlockEnding::Incomplete => InputEvidence::Broken,
            BlockEnding::Open if is_partial => InputEvidence::Broken,
            _ if missed_a_delta => InputEvidence::NeedsDeltas,
            BlockEnding::Open if state.stopped && sure_until == usize::MAX => InputEvidence::Ended,
            BlockEnding::Stopped(begun) if begun <= sure_until => InputEvidence::Ended,
            _ => InputEvidence::NeedsDeltas,
        };
        let (notes, mut too_deep) = (&mut self.anomalies, Ok(()));
        let mut settle = |position, block: &mut Block, deltas, evidence| {
            if BlockKind::of(block) == Some(BlockKind::Call)
                && let Err(error) = settle_call(block, deltas, evidence, position, notes)
            {
                too_deep = Err(Error::unreadable("a tool's input", &error));
            }
        };

        let content = &mut message.content;
        for (position, block) in content.iter_mut().enumerate() {
            settle(
                position,
                block,
                String::new(),
                evidence(BlockEnding::Stopped(position + 1), false),
            );
        }
        content.reserve_exact(self.drafts.len());
        for draft in self.drafts.drain(..) {
            let evidence = evidence(draft.ending, draft.missed_a_delta);
            let (mut block, deltas) = draft.into_parts();
            settle(content.len(), &mut block, deltas, evidence);
            content.push(block);
        }

        remove_repeats(content, notes);
        for (block, it) in content.iter().enumerate() {
            if it.as_text().is_some_and(begins_with_markup) {
                notes.note(Anomaly::MarkupInText { block });
            } else if matches!(it, Block::IncompleteToolUse(_)) {
                notes.note(Anomaly::IncompleteCall { block });
            }
        }
        write_empty_fields(message);
        too_deep
    }

    /// The position of the last block which shows that those that had stopped before it are whole,
    /// or `usize::MAX` if the stop reason shows that of all.
    fn sure_until(&self, message: &Message, state: &ReplyState) -> usize {
        let has_reason = state.has_reason();
        if has_reason && !may_end_midway(message) {
            return usize::MAX;
        }
        let counts = |block, grown| shows_moving_on(block, grown, has_reason);
        let in_drafts = self.drafts.iter().rposition(|draft| counts(draft.block(), &draft.grown));
        let in_start = || message.content.iter().rposition(|block| counts(block, ""));
        in_drafts.map(|at| self.blocks_in_start + at).or_else(in_start).unwrap_or(0)
    }
}
