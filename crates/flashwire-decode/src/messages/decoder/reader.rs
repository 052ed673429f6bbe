//! Frames to events, by the general parser, which alone defines the result.

use std::collections::VecDeque;

use flashwire_protocol::{Event, internal::replace_lone_surrogates};

use super::{
    body::{is_cut_short, unread_shows_work},
    halves::Halves,
    layout::Layouts,
};
use crate::{
    messages::{
        anomaly::{Anomalies, Anomaly},
        error::Error,
        limits::Limits,
        piece::{Target, text_of, with_text},
        progress::Progress,
    },
    sse::Frame,
    unchecked::to_str,
};

/// What has been learned from the frames so far, and the events of the latest.
#[derive(Debug, Default)]
pub(super) struct Reader {
    /// The string of the latest plain delta.
    pub(super) text: String,
    /// Events that are yet to be handed out.
    pub(super) ready: VecDeque<Event<'static>>,
    pub(super) layouts: Layouts,
    pub(super) halves: Halves,
    pub(super) progress: Progress,
    pub(super) anomalies: Anomalies,
    pub(super) limits: Limits,
}

impl Reader {
    /// Reads a frame. A plain delta's target is returned, with its string in `text`; other events
    /// go to `ready`. A frame that is `cut` lacks its blank line.
    pub(super) fn read(&mut self, frame: &Frame<'_>, cut: bool) -> Result<Option<Target>, Error> {
        let data = frame.data_bytes().unwrap_or_default();
        if matches!(data.trim_ascii(), b"" | b"[DONE]") {
            let event_began = frame.name_bytes().is_some() && data.is_empty();
            return match cut && event_began && !self.progress.stopped {
                true => Err(cut_short()),
                false => Ok(None),
            };
        }
        if self.progress.stopped {
            if let Some(Ok(event)) = to_str(data).map(|json| parse(frame, json, self.limits)) {
                self.progress.observe(&event)?;
            }
            return Ok(None);
        }
        if self.halves.len() == 0
            && let Some(target) = self.layouts.match_fields(frame, &mut self.text)
        {
            return Ok(Some(target));
        }
        self.read_data(frame, data, cut).map_err(|error| {
            self.progress.shows_work |= unread_shows_work(frame.lines());
            let torn = cut && (is_cut_short(data) || b"[DONE]".starts_with(data));
            if torn { cut_short() } else { error }
        })
    }

    /// Ends the strings that still wait for the other half of a surrogate pair.
    pub(super) fn abandon(&mut self, targets: Vec<Target>) {
        for target in targets {
            self.anomalies.note(Anomaly::LoneSurrogate);
            self.ready.push_back(target.event("\u{fffd}"));
        }
    }

    fn read_data(
        &mut self,
        frame: &Frame<'_>,
        data: &[u8],
        cut: bool,
    ) -> Result<Option<Target>, Error> {
        let json =
            to_str(data).ok_or_else(|| Error::malformed("an event is not UTF-8").quoting(data))?;
        let event = parse(frame, json, self.limits);
        // A delta's own string is not mended here: its lone half may yet find its partner.
        if !event.as_ref().is_ok_and(is_plain_delta)
            && let Some(mended) = replace_lone_surrogates(json)
        {
            let mut mended = parse(frame, &mended, self.limits)?;
            if let Some(original) = event.as_ref().ok().and_then(text_of) {
                mended = with_text(&mended, original);
            }
            if event.as_ref().ok() != Some(&mended) {
                self.anomalies.note(Anomaly::LoneSurrogate);
            }
            return self.accept(mended, None);
        }
        self.accept(event?, (!cut).then_some(frame))
    }

    /// Takes in an event whose string is still escaped, learning its layout from `model`.
    fn accept(
        &mut self,
        event: Event<'_>,
        model: Option<&Frame<'_>>,
    ) -> Result<Option<Target>, Error> {
        self.progress.observe(&event)?;
        if let Event::BlockDelta(delta) = &event
            && let Some((target, piece)) = Target::of(delta)
        {
            if self.halves.unescape(target, &piece.text, &mut self.text)? {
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
        }
        let abandoned = self.halves.abandon_before(&event);
        self.abandon(abandoned);
        self.ready.push_back(event.into_owned());
        Ok(None)
    }
}

fn parse<'a>(frame: &Frame<'_>, json: &'a str, limits: Limits) -> Result<Event<'a>, Error> {
    Event::from_frame_escaped(frame.name().as_deref(), json, limits.items())
        .map_err(|error| Error::unreadable("an event", &error).quoting(json.as_bytes()))
}

/// Whether an event is an index and a string, and nothing more.
fn is_plain_delta(event: &Event<'_>) -> bool {
    let Event::BlockDelta(event) = event else { return false };
    event.extra.is_empty() && event.delta.piece().is_some_and(|piece| piece.extra.is_empty())
}

fn cut_short() -> Error {
    Error::truncated("the reply ended in the middle of an event")
}
