//! A reply that came as one JSON message, handed out as the events that would have streamed it.

use std::{collections::VecDeque, sync::Arc};

use flashwire_json::{is_cut_short, to_str};
use flashwire_protocol::internal::{
    BlockKind, block_events, closing_event, may_end_midway, opening_event, read_message,
    set_member, shows_work,
};
use flashwire_protocol::{ApiError, Event, Extra, Message, MessageStart};

use super::body::without_done;
use crate::{
    BOM,
    messages::{
        accumulator::calls::shows_moving_on, anomaly::Anomalies, error::Error, limits::Limits,
        state::is_openai,
    },
};

#[derive(Debug)]
pub(super) struct JsonReply {
    /// The message, in the form in which an accumulator takes it over without a copy.
    pub(super) whole: Arc<MessageStart>,
    /// The failure that the body reports beside its content or its usage.
    failure: Option<ApiError>,
    /// The position from which a call may have been cut.
    unsure_from: usize,
    /// The next part to hand out: 0 for the start, then the blocks, then the ending.
    part: usize,
}

impl JsonReply {
    /// Reads a whole body.
    pub(super) fn read(body: &[u8], limits: Limits, notes: &mut Anomalies) -> Result<Self, Error> {
        let body = body.strip_prefix(BOM).unwrap_or(body).trim_ascii();
        let body = without_done(body);
        let read = read_message(body, limits.blocks);
        let mut failure = None;
        if !read.as_ref().is_ok_and(|(message, _)| is_plainly_good(message)) {
            let text = to_str(body).unwrap_or_default();
            failure = ApiError::in_body(text);
            match (&read, &failure) {
                (Ok(_), Some(_)) if shows_work(text) => {}
                (_, Some(failure)) => return Err(Error::reported(failure.clone())),
                (Ok((message, _)), None) => check_is_message(message, body)?,
                (Err(_), None) => {}
            }
        }
        let (message, findings) = read.map_err(|error| {
            if is_cut_short(body) {
                return Error::truncated("the reply ended in the middle of its JSON");
            }
            Error::unreadable("the reply", &error).quoting(body)
        })?;
        notes.note_findings(&findings);
        let unsure_from = unsure_from(&message);
        let mut whole = MessageStart::default();
        whole.message = message;
        Ok(Self { whole: Arc::new(whole), failure, unsure_from, part: 0 })
    }

    /// Adds the events of the next part, if one is left. A failure stands in for `message_stop`.
    ///
    /// Going block by block keeps the events of a long message from being in memory all at once.
    pub(super) fn queue_next_part(&mut self, events: &mut VecDeque<Event<'static>>) {
        let message = &self.whole.message;
        let count = message.content.len();
        if self.part == 0 {
            events.push_back(opening_event(message));
        } else if let Some(block) = message.content.get(self.part - 1) {
            let index = self.part as u64 - 1;
            events.extend(block_events(index, block, usize::MAX).map(Event::into_owned));
            // The server may have closed the braces of a call that it cut, which deltas would hide.
            if self.part > self.unsure_from
                && BlockKind::of(block) == Some(BlockKind::Call)
                && let Some(Event::BlockStop(stop)) = events.back_mut()
            {
                set_member(&mut stop.extra, "incomplete", "true");
            }
        } else if self.part == count + 1 {
            let last = self.failure.take().map_or(Event::MessageStop(Extra::new()), Event::Error);
            events.extend([closing_event(message), last]);
        }
        self.part += 1;
    }
}

fn unsure_from(message: &Message) -> usize {
    if !may_end_midway(message) {
        return usize::MAX;
    }
    let has_reason = message.stop_reason.as_ref().is_some_and(|reason| !reason.is_blank());
    message.content.iter().rposition(|block| shows_moving_on(block, "", has_reason)).unwrap_or(0)
}

/// Whether a message has none of the members that can report a failure.
fn is_plainly_good(message: &Message) -> bool {
    message.kind == "message"
        && ["error", "success"].iter().all(|name| message.extra.get(name).is_none())
        && message.base_resp.as_ref().is_none_or(|base| base.status_code == 0)
}

/// Every field of a message may be absent, so any object at all reads as an empty one.
fn check_is_message(message: &Message, body: &[u8]) -> Result<(), Error> {
    if message.content.is_empty() && is_openai(&message.extra) {
        return Err(Error::openai());
    }
    let looks_like_one = !message.content.is_empty() || message.stop_reason.is_some();
    if message.kind == "message" || (message.kind.is_empty() && looks_like_one) {
        return Ok(());
    }
    Err(Error::malformed("the reply is JSON, but not a message").quoting(body))
}
