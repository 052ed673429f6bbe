//! Frames to events, by the general parser, which alone defines the result.

use std::{collections::VecDeque, sync::Arc};

use flashwire_json::is_cut_short;
use flashwire_protocol::internal::{Findings, read_event, read_message};
use flashwire_protocol::{ApiError, Event, Extra, MessageStart};
use memchr::memmem;

use super::{Current, body::is_keep_alive, layout::Layouts, surrogates::PendingSurrogates};
use crate::{
    messages::{
        anomaly::{Anomalies, Anomaly},
        error::Error,
        limits::Limits,
        state::{Effect, ReplyState},
        target::DeltaTarget,
    },
    sse::Frame,
};

/// What has been learned from the frames so far, and the events of the latest.
#[derive(Debug, Default)]
pub(super) struct EventParser {
    /// The string of the latest delta.
    pub(super) text: String,
    /// The latest event that is not such a delta.
    pub(super) event: Option<Event<'static>>,
    /// Where a frame or a body gives several events, those that are yet to be handed out.
    pub(super) ready: VecDeque<Event<'static>>,
    /// Whether the frame that gave those events was idle: see [`Effect::Idle`].
    pub(super) was_idle: bool,
    /// The message came in one frame, whose data is therefore not that of any event.
    pub(super) came_whole: bool,
    pub(super) layouts: Layouts,
    pub(super) surrogates: PendingSurrogates,
    pub(super) state: ReplyState,
    pub(super) anomalies: Anomalies,
    pub(super) limits: Limits,
    /// See [`Findings::credit_used`].
    pub(super) credit_used: usize,
}

impl EventParser {
    /// Whether the next frame can be read by a layout, if one matches it.
    #[inline]
    pub(super) fn may_match(&self) -> bool {
        self.state.has_content && !self.state.stopped && self.surrogates.len() == 0
    }

    /// Reads a frame. One that is `cut` lacks its blank line, and one that `was_at_hand` had come
    /// whole when the layouts were tried on it.
    #[inline]
    pub(super) fn read(
        &mut self,
        frame: &Frame<'_>,
        cut: bool,
        was_at_hand: bool,
    ) -> Result<Current, Error> {
        let data = frame.data_bytes().unwrap_or_default();
        if !data.starts_with(b"{")
            && matches!(data.trim_ascii(), b"" | b"[DONE]" | b"null" | b"ping")
        {
            return self.read_empty(frame, data, cut).map(|()| Current::Filler);
        }
        let name = frame.name_bytes().unwrap_or_default();
        match read_event(name, data, self.limits.blocks, self.credit_used, &mut self.event) {
            Ok(_) if self.may_be_message() && self.read_whole_message(data)? => Ok(Current::Filler),
            Ok(findings) => self.accept(&findings, frame, was_at_hand && !cut),
            Err(error) => {
                let error = Error::unreadable("an event", &error).quoting(data);
                self.read_unreadable(frame, data, cut, error).map(|()| Current::Filler)
            }
        }
    }

    /// Whether the latest event has the type of a whole message, or none.
    #[inline]
    fn may_be_message(&self) -> bool {
        matches!(&self.event, Some(Event::Unknown(event)) if matches!(&*event.kind, "message" | ""))
    }

    /// Takes `json` as the whole reply, if it is a message and none has begun. With no stop reason
    /// it is only the start of one.
    #[cold]
    pub(super) fn read_whole_message(&mut self, json: &[u8]) -> Result<bool, Error> {
        if self.state.has_begun() {
            return Ok(false);
        }
        let Ok((message, findings)) = read_message(json, self.limits.blocks) else {
            return Ok(false);
        };
        let has_reason = message.stop_reason.is_some();
        if !matches!(&*message.kind, "message" | "") || (message.content.is_empty() && !has_reason)
        {
            return Ok(false);
        }
        self.anomalies.note_findings(&findings);
        (self.came_whole, self.was_idle) = (has_reason, false);
        self.credit_used = findings.credit_used;
        let mut start = MessageStart::default();
        start.message = message;
        let stop = has_reason.then(|| Event::MessageStop(Extra::new()));
        for event in [Event::MessageStart(Arc::new(start))].into_iter().chain(stop) {
            self.state.observe(&event)?;
            self.ready.push_back(event);
        }
        Ok(true)
    }

    /// A frame whose data holds nothing.
    fn read_empty(&self, frame: &Frame<'_>, data: &[u8], cut: bool) -> Result<(), Error> {
        match frame.name_bytes() {
            Some(b"error") => Err(Error::reported(ApiError::new(None, ""))),
            Some(name) if cut && data.is_empty() && !is_keep_alive(name) && !self.state.stopped => {
                Err(ended_inside_event())
            }
            _ => Ok(()),
        }
    }

    /// A frame whose data is no event, for the reason in `error`.
    #[cold]
    fn read_unreadable(
        &self,
        frame: &Frame<'_>,
        data: &[u8],
        cut: bool,
        error: Error,
    ) -> Result<(), Error> {
        let is_torn = cut && (is_cut_short(data) || b"[DONE]".starts_with(data));
        // When a blank line is lost, an event runs into the next frame and takes its name.
        let holds_event = || {
            ["content_block", "message_", "error"]
                .iter()
                .any(|it| memmem::find(data, it.as_bytes()).is_some())
        };
        match frame.name_bytes() {
            Some(b"error") if !is_torn || self.state.stopped => {
                let words = data.utf8_chunks().map(|chunk| chunk.valid()).collect::<String>();
                Err(Error::reported(ApiError::new(None, &words)))
            }
            Some(name) if is_keep_alive(name) && !holds_event() => Ok(()),
            None | Some(b"message") if is_keep_alive(data) || matches!(data, b"[]" | b"\"\"") => {
                Ok(())
            }
            _ if self.state.stopped => Ok(()),
            _ if is_torn => Err(ended_inside_event()),
            _ => Err(error),
        }
    }

    /// Takes in the event of `frame`, whose string, if it is a delta, has yet to be read.
    #[inline(always)]
    fn accept(
        &mut self,
        findings: &Findings,
        frame: &Frame<'_>,
        mut may_learn: bool,
    ) -> Result<Current, Error> {
        let Some(event) = &mut self.event else { return Ok(Current::Filler) };
        if self.state.has_gaps(event) {
            // The layout of a delta with no index would not say which block it is for.
            may_learn = false;
            if let Some(start) = self.state.fill_gaps(event, &mut self.anomalies)? {
                self.state.observe(&start)?;
                self.ready.push_back(start);
            }
        }
        match self.state.observe(event)? {
            Effect::Ignored if !findings.delta_string.is_empty() => {
                return Err(Error::too_late(event));
            }
            Effect::Ignored => return Ok(Current::Filler),
            effect => self.was_idle = effect == Effect::Idle,
        }
        self.anomalies.note_findings(findings);

        if let Event::BlockDelta(delta) = event
            && let Some((target, piece)) = DeltaTarget::of(delta)
        {
            let place = findings.delta_string.clone();
            let string = &frame.data_bytes().unwrap_or_default()[place.clone()];
            if self.surrogates.unescape(target, string, &mut self.text) {
                self.anomalies.note(Anomaly::LoneSurrogate);
            }
            if !string.is_empty() {
                self.state.observe_growth(target.index);
            }
            if may_learn {
                self.layouts.learn(frame, place, delta);
            }
            let has_members = !delta.extra.is_empty() || !piece.extra.is_empty();
            return Ok(Current::Delta { target, is_matched: false, has_members });
        }

        if matches!(event, Event::BlockStart(_)) {
            self.credit_used = findings.credit_used;
        }
        if self.surrogates.len() != 0 {
            for target in self.surrogates.abandon_before(event) {
                self.anomalies.note(Anomaly::LoneSurrogate);
                self.ready.push_back(target.event("\u{fffd}"));
            }
        }
        if !self.ready.is_empty() {
            self.ready.extend(self.event.take());
        }
        Ok(Current::Event)
    }
}

fn ended_inside_event() -> Error {
    Error::truncated("the reply ended in the middle of an event")
}
