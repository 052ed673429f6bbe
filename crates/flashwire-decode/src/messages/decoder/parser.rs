//! Frames to events, by the general parser, which alone defines the result.

use std::collections::VecDeque;

use flashwire_protocol::internal::{Parsed, read_escaped_event, replace_lone_surrogates};
use flashwire_protocol::{ApiError, Event};
use memchr::memmem;

use super::{
    body::is_cut_short,
    layout::{Layouts, range_in},
    surrogates::PendingSurrogates,
};
use crate::{
    messages::{
        anomaly::{Anomalies, Anomaly},
        error::Error,
        limits::Limits,
        state::{Effect, ReplyState},
        target::{DeltaTarget, text_of, with_text},
    },
    sse::Frame,
    unchecked::to_str,
};

/// What has been learned from the frames so far, and the events of the latest.
#[derive(Debug, Default)]
pub(super) struct EventParser {
    /// The string of the latest plain delta.
    pub(super) text: String,
    /// Events that are yet to be handed out.
    pub(super) ready: VecDeque<Event<'static>>,
    /// Whether the frame that gave those events was idle: see [`Effect::Idle`].
    pub(super) was_idle: bool,
    pub(super) layouts: Layouts,
    pub(super) surrogates: PendingSurrogates,
    pub(super) state: ReplyState,
    pub(super) anomalies: Anomalies,
    pub(super) limits: Limits,
    /// See [`Parsed::credit_used`].
    pub(super) credit_used: usize,
}

impl EventParser {
    /// Reads a frame. A plain delta's target is returned, with its string in `text`; other events
    /// go to `ready`. A frame that is `cut` lacks its blank line.
    pub(super) fn read(
        &mut self,
        frame: &Frame<'_>,
        cut: bool,
    ) -> Result<Option<DeltaTarget>, Error> {
        let data = frame.data_bytes().unwrap_or_default();
        if matches!(data.trim_ascii(), b"" | b"[DONE]" | b"null" | b"ping") {
            return self.read_empty(frame, data, cut).map(|()| None);
        }
        if !self.state.stopped
            && self.surrogates.len() == 0
            && let Some(target) = self.layouts.match_fields(frame, &mut self.text)
        {
            if !self.text.is_empty() {
                self.state.observe_growth(target.index);
            }
            return Ok(Some(target));
        }
        let Some(json) = to_str(data) else {
            let error = Error::malformed("an event is not UTF-8").quoting(data);
            return self.read_unreadable(frame, data, cut, error).map(|()| None);
        };
        let mended;
        let mut parsed = self.parse(frame, json);
        let mut model = (!cut).then_some(frame);
        if !parsed.as_ref().is_ok_and(|parsed| is_plain_delta(&parsed.value))
            && let Some(text) = replace_lone_surrogates(json)
        {
            mended = text;
            (parsed, model) = (self.parse_mended(frame, json, parsed.ok(), &mended), None);
        }
        match parsed {
            Ok(parsed) => self.accept(parsed, model),
            Err(error) => self.read_unreadable(frame, data, cut, error).map(|()| None),
        }
    }

    #[inline(always)]
    fn parse<'a>(&self, frame: &Frame<'_>, json: &'a str) -> Result<Parsed<Event<'a>>, Error> {
        read_escaped_event(frame.name().as_deref(), json, self.limits.blocks, self.credit_used)
            .map_err(|error| Error::unreadable("an event", &error).quoting(json.as_bytes()))
    }

    /// Parses the `mended` copy of `json`, but keeps a delta's own string as the `first` parse found
    /// it: a lone half there may yet find its partner in the next delta.
    #[cold]
    fn parse_mended<'a>(
        &mut self,
        frame: &Frame<'_>,
        json: &'a str,
        first: Option<Parsed<Event<'a>>>,
        mended: &'a str,
    ) -> Result<Parsed<Event<'a>>, Error> {
        let string =
            first.and_then(|first| range_in(json.as_bytes(), text_of(&first.value)?.as_bytes()));
        let mut parsed = self.parse(frame, mended)?;
        if let Some(string) = &string {
            parsed.value = with_text(&parsed.value, &json[string.clone()]);
        }
        let (start, end) = string.map_or((0, 0), |string| (string.start, string.end));
        if (json[..start] != mended[..start] || json[end..] != mended[end..]) && !self.state.stopped
        {
            self.anomalies.note(Anomaly::LoneSurrogate);
        }
        Ok(parsed)
    }

    /// A frame whose data holds nothing.
    fn read_empty(&self, frame: &Frame<'_>, data: &[u8], cut: bool) -> Result<(), Error> {
        match frame.name_bytes() {
            Some(b"error") => Err(Error::reported(ApiError::new(None, ""))),
            Some(name) if cut && data.is_empty() && name != b"ping" && !self.state.stopped => {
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
            Some(b"ping") if !holds_event() => Ok(()),
            _ if self.state.stopped => Ok(()),
            _ if is_torn => Err(ended_inside_event()),
            _ => Err(error),
        }
    }

    /// Takes in an event whose string is still escaped, learning its layout from `model`.
    fn accept(
        &mut self,
        parsed: Parsed<Event<'_>>,
        mut model: Option<&Frame<'_>>,
    ) -> Result<Option<DeltaTarget>, Error> {
        let mut event = parsed.value;
        if self.state.has_gaps(&event) {
            // The layout of a delta with no index would not say which block it is for.
            model = None;
            if let Some(start) = self.state.fill_gaps(&mut event, &mut self.anomalies)? {
                self.state.observe(&start)?;
                self.ready.push_back(start);
            }
        }
        match self.state.observe(&event)? {
            Effect::Ignored => return Ok(None),
            effect => self.was_idle = effect == Effect::Idle,
        }
        if parsed.has_odd_counter {
            self.anomalies.note(Anomaly::OddCounter);
        }
        if let Event::BlockDelta(delta) = &event
            && let Some((target, piece)) = DeltaTarget::of(delta)
        {
            if self.surrogates.unescape(target, &piece.text, &mut self.text)? {
                self.anomalies.note(Anomaly::LoneSurrogate);
            }
            if is_plain_delta(&event) {
                model.and_then(|frame| self.layouts.learn(frame, piece.text.as_bytes(), target));
                return Ok(Some(target));
            }
            self.ready.push_back(with_text(&event, &self.text).into_owned());
            return Ok(None);
        }
        if let Event::BlockStart(start) = &event {
            self.layouts.expect(start.index);
            self.credit_used = parsed.credit_used;
        }
        for target in self.surrogates.abandon_before(&event) {
            self.anomalies.note(Anomaly::LoneSurrogate);
            self.ready.push_back(target.event("\u{fffd}"));
        }
        self.ready.push_back(event.into_owned());
        Ok(None)
    }
}

/// Whether an event is an index and a string, and nothing more.
fn is_plain_delta(event: &Event<'_>) -> bool {
    let Event::BlockDelta(event) = event else { return false };
    event.extra.is_empty() && event.delta.piece().is_some_and(|piece| piece.extra.is_empty())
}

fn ended_inside_event() -> Error {
    Error::truncated("the reply ended in the middle of an event")
}
