//! The rules of order and ending, which the decoder, the accumulator and the meter share.

use flashwire_protocol::internal::{for_each_usage, opening_event, says_nothing, shows_work};
use flashwire_protocol::{
    Block, BlockDelta, Delta, Event, Extra, Message, MessageStart, StopReason,
};

use super::anomaly::{Anomalies, Anomaly};
use super::error::Error;

/// How far a reply has come.
#[derive(Debug, Default)]
pub(super) struct ReplyState {
    /// The message's id, once it has begun.
    id: Option<String>,
    pub(super) has_content: bool,
    /// Content has come, or output tokens were counted after `message_start`.
    pub(super) shows_work: bool,
    /// `message_stop` has come.
    pub(super) stopped: bool,
    reason: ReasonSeen,
    /// A reason that cut the reply short. It stands until content shows that the model went on.
    cut_by: Option<StopReason>,
    /// The stop of a text block said that it broke off.
    has_broken_text: bool,
    open: OpenBlocks,
    output_tokens: Option<u64>,
}

impl ReplyState {
    /// Whether the server left out something that [`fill_gaps`](Self::fill_gaps) can supply.
    #[inline]
    pub(super) fn has_gaps(&self, event: &Event<'_>) -> bool {
        match event {
            _ if self.stopped => false,
            Event::BlockStart(_) => event.index().is_none() || !self.has_begun(),
            Event::BlockDelta(_) | Event::BlockStop(_) => event.index().is_none(),
            _ => false,
        }
    }

    /// Gives an event its missing index, and returns the missing `message_start` to put before it.
    #[cold]
    pub(super) fn fill_gaps(
        &self,
        event: &mut Event<'_>,
        notes: &mut Anomalies,
    ) -> Result<Option<Event<'static>>, Error> {
        let is_start = matches!(event, Event::BlockStart(_));
        if event.index().is_none() {
            let index = if is_start { Some(self.open.next_index()) } else { self.open.only() };
            let Some(index) = index else {
                let what = format!("a {} has no index, and several blocks are open", event.kind());
                return Err(Error::malformed(what));
            };
            event.set_index(index);
            notes.note(Anomaly::MissingIndex);
        }
        // With any other first event, the start of the content was lost too.
        if self.has_begun() || !is_start || event.index() != Some(0) {
            return Ok(None);
        }
        notes.note(Anomaly::MissingMessageStart);
        Ok(Some(opening_event(&Message::new("", ""))))
    }

    /// Takes in the next event, which may be out of order or report a failure.
    pub(super) fn observe(&mut self, event: &Event<'_>) -> Result<Effect, Error> {
        self.shows_work = self.shows_work || is_work(event);
        let is_progress = match event {
            Event::Error(error) => return Err(Error::reported(error.clone())),
            _ if self.stopped && brings_content(event) => return Err(Error::too_late(event)),
            // A gateway may put the last two events in the wrong order.
            Event::MessageDelta(delta)
                if self.stopped
                    && (self.reason == ReasonSeen::No
                        || delta.stop_reason().is_some_and(|reason| reason.cuts_short())) =>
            {
                self.observe_changes(event)
            }
            _ if self.stopped => return Ok(Effect::Ignored),
            Event::Unknown(event) if self.is_openai_stream(&event.extra) => {
                return Err(Error::openai());
            }
            // To skip it would leave a hole in a text or a call.
            Event::Unknown(event)
                if matches!(&*event.kind, "" | "message") && event.extra.get("delta").is_some() =>
            {
                return Err(Error::malformed("an event has a delta, but no type"));
            }
            Event::Ping(_) | Event::Unknown(_) => false,
            Event::MessageStart(start) => self.observe_start(start)?,
            _ if !self.has_begun() => {
                let kind = event.kind();
                return Err(Error::malformed(format_args!("{kind} came before message_start")));
            }
            Event::BlockStart(start) => {
                // Whatever reason came before, this block has yet to end.
                (self.has_content, self.reason) = (true, ReasonSeen::No);
                self.open.insert(start.index, matches!(start.content_block, Block::Text(_)));
                true
            }
            Event::BlockDelta(delta) => self.observe_delta(delta),
            Event::BlockStop(stop) => {
                let was_text = self.open.remove(stop.index);
                self.has_broken_text |= was_text == Some(true) && stop.is_incomplete();
                was_text.is_some()
            }
            Event::MessageDelta(_) => self.observe_changes(event),
            Event::MessageStop(_) => {
                self.stopped = true;
                // The verdict waits for the end, since an error that follows would say more.
                if !self.is_complete() {
                    return Ok(Effect::Ignored);
                }
                true
            }
            _ => false,
        };
        Ok(if is_progress { Effect::Progress } else { Effect::Idle })
    }

    /// Takes in a delta that adds to the block at `index`.
    #[inline]
    pub(super) fn observe_growth(&mut self, index: u64) {
        self.has_content = true;
        self.open.insert(index, true);
        // The message went on, so a reason that came before does not show where it ends.
        match self.reason {
            ReasonSeen::No => self.cut_by = None,
            ReasonSeen::Early | ReasonSeen::InStart => self.reason = ReasonSeen::No,
            ReasonSeen::AfterContent | ReasonSeen::BeforeDeltas => {
                self.reason = ReasonSeen::BeforeDeltas;
            }
        }
    }

    /// Whether more deltas for `index` would change nothing here, and so need not be observed.
    #[inline]
    pub(super) fn expects_deltas(&self, index: u64) -> bool {
        let is_settled = match self.reason {
            ReasonSeen::No => self.cut_by.is_none(),
            reason => reason == ReasonSeen::BeforeDeltas,
        };
        !self.stopped && is_settled && self.open.contains(index)
    }

    pub(super) fn has_begun(&self) -> bool {
        self.id.is_some()
    }

    /// Whether a stop reason came, and no block began after it.
    pub(super) fn has_reason(&self) -> bool {
        self.reason != ReasonSeen::No
    }

    /// The stop reason of a complete reply whose `latest` was this. One that says that the model
    /// finished counts only if nothing else in the reply speaks against it.
    pub(super) fn stop_reason<'a>(&'a self, latest: &'a StopReason) -> Option<&'a StopReason> {
        if latest.cuts_short() {
            return Some(latest);
        }
        self.cut_by.as_ref().or((self.has_reason() && !self.has_broken_text).then_some(latest))
    }

    /// Whether a clean end of the body here would complete the reply.
    #[inline]
    pub(super) fn is_complete(&self) -> bool {
        // A gateway whose upstream dies sends `message_stop` with a block open and no reason.
        self.ends_with_reason() || (self.stopped && (self.has_reason() || self.open.is_empty()))
    }

    /// Judges a body that ended cleanly here.
    pub(super) fn verdict(&self) -> Result<(), Error> {
        if self.is_complete() {
            Ok(())
        } else if self.stopped {
            Err(Error::truncated("the reply stopped inside a block, and gave no reason"))
        } else if self.has_begun() {
            Err(Error::truncated("the reply ended before the message was complete"))
        } else {
            Err(Error::truncated("the reply ended before a message began"))
        }
    }

    #[inline]
    fn ends_with_reason(&self) -> bool {
        matches!(self.reason, ReasonSeen::InStart | ReasonSeen::AfterContent)
    }

    fn observe_start(&mut self, start: &MessageStart) -> Result<bool, Error> {
        let message = &start.message;
        if let Some(id) = &self.id {
            // Only a repeat that brings nothing can be dropped with nothing lost.
            if *id == message.id && !self.has_content && message.content.is_empty() {
                return Ok(false);
            }
            return Err(Error::malformed("a second message began in the stream"));
        }
        self.id = Some(message.id.clone());
        self.has_content = !message.content.is_empty();
        if message.stop_reason.as_ref().is_some_and(|reason| !reason.is_blank()) {
            self.reason = if self.has_content { ReasonSeen::InStart } else { ReasonSeen::Early };
        }
        Ok(true)
    }

    fn observe_delta(&mut self, event: &BlockDelta<'_>) -> bool {
        match (&event.delta, event.delta.piece()) {
            (Delta::Unknown(delta), _) => says_something(&delta.extra),
            // Thinking that is hidden comes as empty deltas with a count beside them.
            (_, Some(piece)) if piece.text.is_empty() => {
                self.has_content = true;
                says_something(&piece.extra)
            }
            _ => {
                self.observe_growth(event.index);
                true
            }
        }
    }

    fn observe_changes(&mut self, event: &Event<'_>) -> bool {
        let before = (self.reason, self.output_tokens);
        if let Event::MessageDelta(delta) = event
            && let Some(reason) = delta.stop_reason()
        {
            self.reason = ReasonSeen::AfterContent;
            if reason.cuts_short() && !reason.is_pause() {
                self.cut_by = Some(reason);
            }
        }
        for_each_usage(event, |it| self.output_tokens = self.output_tokens.max(it.output_tokens));
        before != (self.reason, self.output_tokens)
    }

    /// A gateway that translates may let a stray chunk through. That matters only if it is all there is.
    fn is_openai_stream(&self, members: &Extra) -> bool {
        let has_choices = || members.get("choices").is_some_and(|it| !says_nothing(it.as_str()));
        is_openai(members) && !self.has_content && (!self.has_begun() || has_choices())
    }
}

/// What an event does to its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It brings the reply nearer to its end.
    Progress,
    /// It is in order, but a server could send it for ever.
    Idle,
    /// It is dropped: it comes after the end, or is a `message_stop` that cuts the reply short.
    Ignored,
}

pub(super) fn says_something(members: &Extra) -> bool {
    members.iter().any(|(_, value)| !says_nothing(value.as_str()))
}

/// Whether these are the members of OpenAI's `chat.completion`, or of one of its chunks.
pub(super) fn is_openai(members: &Extra) -> bool {
    members.get("choices").is_some()
        || members.get("object").is_some_and(|it| it.as_str().starts_with("\"chat.completion"))
}

/// Whether a message would lack something if this event were dropped.
fn brings_content(event: &Event<'_>) -> bool {
    match event {
        Event::MessageStart(_) | Event::BlockStart(_) => true,
        Event::BlockDelta(event) => event.delta.piece().is_some_and(|piece| !piece.text.is_empty()),
        _ => false,
    }
}

#[inline(never)]
fn is_work(event: &Event<'_>) -> bool {
    match event {
        Event::BlockStart(_) | Event::BlockDelta(_) => true,
        Event::MessageStart(start) => !start.message.content.is_empty(),
        Event::Error(_) | Event::Unknown(_) => shows_work(&event.to_json()),
        _ => {
            let mut counts_output = false;
            for_each_usage(event, |usage| counts_output |= usage.totals().output_tokens > Some(0));
            counts_output
        }
    }
}

/// Where the latest stop reason stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ReasonSeen {
    #[default]
    No,
    /// In a `message_start` with no content, where it is usually a template's placeholder.
    Early,
    InStart,
    AfterContent,
    /// Only `message_stop` can now show that the reply is complete.
    BeforeDeltas,
}

/// The indexes of the blocks that have begun or grown, and have not stopped since.
#[derive(Debug, Default)]
struct OpenBlocks {
    /// Each with whether it may be a text.
    indexes: Vec<(u64, bool)>,
    /// So many were open at once that the server evidently does not stop its blocks. All count as
    /// open from then on, which bounds the list.
    overflowed: bool,
    latest: Option<u64>,
}

impl OpenBlocks {
    #[inline]
    fn contains(&self, index: u64) -> bool {
        self.overflowed || self.indexes.iter().any(|(open, _)| *open == index)
    }

    fn is_empty(&self) -> bool {
        !self.overflowed && self.indexes.is_empty()
    }

    #[inline]
    fn insert(&mut self, index: u64, may_be_text: bool) {
        const MOST: usize = 256;

        if !self.contains(index) {
            self.indexes.push((index, may_be_text));
            self.overflowed = self.indexes.len() > MOST;
            self.latest = Some(index);
        }
    }

    /// If the block was open, returns whether it may be a text.
    fn remove(&mut self, index: u64) -> Option<bool> {
        let at = self.indexes.iter().position(|(open, _)| *open == index)?;
        Some(self.indexes.swap_remove(at).1)
    }

    /// The one block that an event with no index can mean: the open one, or else the latest.
    fn only(&self) -> Option<u64> {
        match self.indexes[..] {
            _ if self.overflowed => None,
            [] => Some(self.latest.unwrap_or(0)),
            [(index, _)] => Some(index),
            _ => None,
        }
    }

    fn next_index(&self) -> u64 {
        self.latest.map_or(0, |latest| latest.wrapping_add(1))
    }
}
