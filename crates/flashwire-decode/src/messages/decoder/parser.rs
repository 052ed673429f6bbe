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
        target::{DeltaTarget, with_text},
    },
    sse::Frame,
};

/// What has been learned from the frames so far, and the events of the latest.
#[derive(Debug, Default)]
pub(super) struct EventParser {
    /// The string of the latest delta.
    pub(super) text: String,
    /// Events that are yet to be handed out.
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
    /// Reads a frame. Most deltas are returned, with their string in `text`; other events go to
    /// `ready`. A frame that is `cut` lacks its blank line.
    pub(super) fn read(&mut self, frame: &Frame<'_>, cut: bool) -> Result<Current, Error> {
        let data = frame.data_bytes().unwrap_or_default();
        if matches!(data.trim_ascii(), b"" | b"[DONE]" | b"null" | b"ping") {
            return self.read_empty(frame, data, cut).map(|()| Current::Filler);
        }
        if !self.state.stopped
            && self.surrogates.len() == 0
            && let Some(layout) = self.layouts.match_fields(frame, &mut self.text)
        {
            if !self.text.is_empty() {
                self.state.observe_growth(layout.target.index);
            }
            return Ok(Current::of_layout(layout, false));
        }
        let name = frame.name_bytes().unwrap_or_default();
        match read_event(name, data, self.limits.blocks, self.credit_used) {
            Ok((Event::Unknown(event), _))
                if matches!(&*event.kind, "message" | "") && self.read_whole_message(data)? =>
            {
                Ok(Current::Filler)
            }
            Ok((event, findings)) => self.accept(event, &findings, frame, !cut),
            Err(error) => {
                let error = Error::unreadable("an event", &error).quoting(data);
                self.read_unreadable(frame, data, cut, error).map(|()| Current::Filler)
            }
        }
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
    fn accept(
        &mut self,
        mut event: Event<'static>,
        findings: &Findings,
        frame: &Frame<'_>,
        mut may_learn: bool,
    ) -> Result<Current, Error> {
        if self.state.has_gaps(&event) {
            // The layout of a delta with no index would not say which block it is for.
            may_learn = false;
            if let Some(start) = self.state.fill_gaps(&mut event, &mut self.anomalies)? {
                self.state.observe(&start)?;
                self.ready.push_back(start);
            }
        }
        match self.state.observe(&event)? {
            Effect::Ignored if !findings.delta_string.is_empty() => {
                return Err(Error::too_late(&event));
            }
            Effect::Ignored => return Ok(Current::Filler),
            effect => self.was_idle = effect == Effect::Idle,
        }
        self.anomalies.note_findings(findings);

        if let Event::BlockDelta(delta) = &event
            && let Some((target, piece)) = DeltaTarget::of(delta)
        {
            let place = findings.delta_string.clone();
            let string = &frame.data_bytes().unwrap_or_default()[place.clone()];
            if self.surrogates.unescape(target, string, &mut self.text) {
                self.anomalies.note(Anomaly::LoneSurrogate);
            }
            if !string.is_empty() {
                self.state.observe_growth(target.index);
                self.was_idle = false;
            }
            if may_learn && let Some(layout) = self.layouts.learn(frame, place, delta) {
                return Ok(Current::of_layout(layout, false));
            }
            if delta.extra.is_empty() && piece.extra.is_empty() {
                return Ok(Current::Piece(target));
            }
            self.ready.push_back(with_text(&event, &self.text).into_owned());
            return Ok(Current::Filler);
        }

        if let Event::BlockStart(start) = &event {
            self.layouts.expect(start.index);
            self.credit_used = findings.credit_used;
        }
        for target in self.surrogates.abandon_before(&event) {
            self.anomalies.note(Anomaly::LoneSurrogate);
            self.ready.push_back(target.event("\u{fffd}"));
        }
        self.ready.push_back(event);
        Ok(Current::Filler)
    }
}

fn ended_inside_event() -> Error {
    Error::truncated("the reply ended in the middle of an event")
}
