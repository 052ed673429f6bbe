mod body;
mod json_reply;
mod layout;
mod parser;
mod surrogates;

use std::{borrow::Cow, mem, sync::Arc};

use bytes::Bytes;
use flashwire_protocol::{ApiError, ErrorKind, Event, Extra, MessageStart, Piece};
use memchr::memmem;

use self::{
    body::{Format, NonSseText, find_bare_json, unread_shows_work},
    json_reply::JsonReply,
    layout::Match,
    parser::EventParser,
};
use super::{
    anomaly::Anomaly,
    error::Error,
    limits::Limits,
    state::{ReplyState, says_something},
    target::{DeltaTarget, piece_of},
};
use crate::sse;

/// Turns a response body, SSE or JSON, into typed events whose text borrows.
///
/// [`push`](Self::push) a chunk, then call [`advance`](Self::advance) until it returns `false`,
/// reading [`event`](Self::event) after each `true`. When the body has ended, call
/// [`end`](Self::end), take the remaining events the same way, and call [`finish`](Self::finish).
///
/// A JSON body gives the events that would have streamed it. Pings are events; comments, empty data
/// and `[DONE]` are not. A `message_start` or an index that the server left out is supplied. After
/// `message_stop`, an error or more content fails the reply, and other data is ignored. Half of a
/// surrogate pair at the end of a delta moves to the block's next delta, or becomes a delta of its
/// own with U+FFFD if none comes.
#[derive(Debug)]
pub struct Decoder {
    frames: sse::Parser,
    parser: EventParser,
    current: Current,
    /// Whether the next frame may be matched against the latest layout with no further checks.
    fast: bool,
    format: Format,
    /// Bytes that are not read as frames: a JSON body, or an oversized frame after the message.
    unframed: Vec<u8>,
    non_sse: NonSseText,
    json_reply: Option<JsonReply>,
    is_ended: bool,
    failure: Option<Error>,
}

impl Decoder {
    /// A decoder with the default [`Limits`].
    pub fn new() -> Self {
        Self::with_limits(Limits::default())
    }

    /// A decoder with other limits.
    pub fn with_limits(limits: Limits) -> Self {
        Self {
            frames: sse::Parser::with_limit(limits.event_bytes),
            parser: EventParser { limits, ..EventParser::default() },
            current: Current::None,
            fast: false,
            format: Format::Undecided(0),
            unframed: Vec::new(),
            non_sse: NonSseText::default(),
            json_reply: None,
            is_ended: false,
            failure: None,
        }
    }

    /// Queues a chunk, which may end anywhere.
    #[inline]
    pub fn push(&mut self, chunk: Bytes) {
        self.format.sniff(&chunk);
        self.frames.push(chunk);
    }

    /// Queues a copy of `chunk`.
    #[inline]
    pub fn push_slice(&mut self, chunk: &[u8]) {
        self.format.sniff(chunk);
        self.frames.push_slice(chunk);
    }

    /// Says that the body ended cleanly. [`advance`](Self::advance) then yields what that releases:
    /// a last event without its blank line, or the events of a JSON body.
    ///
    /// Do not call it when the connection broke, since a clean end can complete a reply.
    pub fn end(&mut self) {
        (self.is_ended, self.fast) = (true, false);
    }

    /// Moves to the next event, or returns `false` until more is pushed.
    ///
    /// # Errors
    ///
    /// Fails on an error event or body, on data that breaks the protocol, and past a limit. Every
    /// later call gives the same error.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Error> {
        match self.advance_fast() {
            Some(advanced) => Ok(advanced),
            None => self.advance_slowly(false),
        }
    }

    /// Like [`advance`](Self::advance), but also stops at frames that hold no event, which read as
    /// a ping. This is for relays: each step's [`raw`](Self::raw) bytes, followed by
    /// [`take_unread`](Self::take_unread), are the body unchanged.
    ///
    /// # Errors
    ///
    /// As for `advance`. The frame at fault is left to `take_unread`.
    #[inline]
    pub fn advance_frame(&mut self) -> Result<bool, Error> {
        match self.advance_fast() {
            Some(advanced) => Ok(advanced),
            None => self.advance_slowly(true),
        }
    }

    /// The current event. It is a ping unless the last `advance` returned `true`.
    #[inline(always)]
    pub fn event(&self) -> Event<'_> {
        match &self.current {
            Current::Delta { target, has_members: false, .. } => target.event(&self.parser.text),
            _ => self.rare_event(),
        }
    }

    /// The current event's JSON, on one line: the server's text if it was that, and otherwise the
    /// event written anew.
    pub fn json(&self) -> Cow<'_, str> {
        match self.data().filter(|data| !data.contains(&b'\n')).map(str::from_utf8) {
            Some(Ok(text)) => text.into(),
            _ => self.event().to_json().into(),
        }
    }

    /// The bytes of the current frame, or of a JSON body. Where these give several events, the
    /// last has the bytes and the others have none.
    pub fn raw(&self) -> &[u8] {
        match self.current {
            Current::None => &[],
            _ if !self.parser.ready.is_empty() => &[],
            _ if !self.unframed.is_empty() => &self.unframed,
            _ => self.frames.frame().raw(),
        }
    }

    /// Removes and returns the bytes that no step has covered, for a relay to pass on after an
    /// error or when the connection broke. After an error, that includes whatever is pushed later.
    pub fn take_unread(&mut self) -> Bytes {
        if !self.parser.ready.is_empty() {
            self.parser.ready.clear();
            self.frames.put_back();
        } else if !matches!(self.current, Current::None) {
            self.unframed.clear();
        }
        (self.current, self.fast) = (Current::None, false);
        let unread = match (mem::take(&mut self.unframed), self.frames.take_unread()) {
            (unframed, rest) if unframed.is_empty() => rest,
            (unframed, rest) => [&unframed[..], &rest].concat().into(),
        };
        if !unread.is_empty() && !self.is_stopped() {
            self.failure.get_or_insert_with(|| {
                let shows_work = self.parser.state.shows_work || unread_shows_work(&unread);
                Error::truncated("part of the reply was not read").with_work(shows_work)
            });
        }
        unread
    }

    /// Whether `message_stop` has been read, so that only an error can follow. `finish` says whether
    /// the reply was complete.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.parser.state.stopped && self.parser.ready.is_empty()
    }

    /// Whether the current event brings the reply nearer to its end. For a stall clock.
    ///
    /// These do not: pings, unknown events, deltas that hold nothing, stray stops, and a
    /// `message_start` or `message_delta` that only repeats itself.
    #[inline]
    pub fn is_progress(&self) -> bool {
        match self.current {
            Current::Delta { has_members, .. } => {
                !self.parser.text.is_empty()
                    || has_members && self.members().is_some_and(|it| says_something(it.1))
            }
            Current::Event => !self.parser.was_idle,
            Current::None | Current::Filler => false,
        }
    }

    /// Whether the events so far would make a complete reply if the body ended cleanly here:
    /// a stop reason has come with no content after it, or a `message_stop` that cuts no block.
    #[inline]
    pub fn has_stop_reason(&self) -> bool {
        self.parser.state.is_complete() && self.failure.is_none()
    }

    /// Whether the body is JSON, and not an event stream.
    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// After `advance` has returned `false`: whether part of a JSON body has come, or of an event
    /// that is plainly more than a ping or a comment. A slow reply is then not a stalled one.
    pub fn is_inside_event(&self) -> bool {
        // Long enough to hold the word, in either line of a ping.
        let unfinished = self.frames.unfinished();
        let start = unfinished.first_chunk::<32>().map(|start| start.trim_ascii());
        let is_news =
            |start: &[u8]| !start.starts_with(b":") && memmem::find(start, b"ping").is_none();
        let has_object = || unfinished.iter().take(256).any(|byte| *byte == b'{');
        self.is_json() || (start.is_some_and(is_news) && has_object())
    }

    /// Whether the model is known to have worked: see [`Error::shows_work`]. The start of an event
    /// or of a JSON body counts, so this can be asked after a connection broke.
    pub fn shows_work(&self) -> bool {
        if let Some(error) = &self.failure {
            return error.shows_work();
        }
        self.parser.state.shows_work || unread_shows_work(self.unread())
    }

    /// The oddities that were tolerated in reading the events.
    pub fn anomalies(&self) -> &[Anomaly] {
        &self.parser.anomalies.0
    }

    /// Calls [`end`](Self::end), and says whether the reply was complete.
    ///
    /// # Errors
    ///
    /// Fails if the reply was cut short, or as [`advance`](Self::advance) does. It also fails, with
    /// `ErrorKind::Misuse`, if events that add to the message were never taken.
    pub fn finish(mut self) -> Result<(), Error> {
        self.end();
        let mut missed = 0_u64;
        while self.advance()? {
            let is_empty = matches!(
                self.event(),
                Event::Ping(_) | Event::BlockStop(_) | Event::MessageStop(_)
            );
            missed += u64::from(!is_empty);
        }
        self.verdict()?;
        if missed != 0 {
            let advice = "call `end`, and `advance` until it returns false, before `finish`";
            let what = format!("{missed} events of a complete reply were not taken: {advice}");
            return Err(Error::new(ErrorKind::Misuse, what).with_work(self.shows_work()));
        }
        Ok(())
    }

    /// Judges a body that has ended, and whose events were all taken.
    pub(super) fn verdict(&self) -> Result<(), Error> {
        let verdict = match self.non_sse.error() {
            Some(error) if !self.parser.state.has_begun() => Err(error),
            _ => self.parser.state.verdict(),
        };
        verdict.map_err(|error| error.with_work(self.shows_work()))
    }

    /// After `advance` has returned `false`: the frame or the JSON body that has yet to end.
    pub(super) fn unread(&self) -> &[u8] {
        if self.is_json() { &self.unframed } else { self.frames.unfinished() }
    }

    pub(super) fn state(&self) -> &ReplyState {
        &self.parser.state
    }

    /// Lets go of the events, whose contents a message can then take over without a copy.
    pub(super) fn release_events(&mut self) {
        (self.parser.event, self.json_reply) = (None, None);
    }

    /// The message of a JSON body, once its events have begun.
    pub(super) fn whole_message(&self) -> Option<&Arc<MessageStart>> {
        self.json_reply.as_ref().map(|reply| &reply.whole)
    }

    /// The current event, if it is a delta whose string is at hand.
    #[inline(always)]
    pub(super) fn piece(&self) -> Option<(DeltaTarget, &str)> {
        match self.current {
            Current::Delta { target, .. } => Some((target, &self.parser.text)),
            _ => None,
        }
    }

    /// The current event, if it is anything but such a [`piece`](Self::piece).
    #[inline]
    pub(super) fn stored_event(&self) -> Option<&Event<'static>> {
        self.parser.event.as_ref().filter(|_| matches!(self.current, Current::Event))
    }

    /// The current event's data, if it came in a frame of its own.
    pub(super) fn data(&self) -> Option<&[u8]> {
        match self.current {
            // A layout has its data on one line.
            Current::Delta { is_matched: true, .. } => {
                self.frames.frame().fields().find(|(name, _)| *name == b"data").map(|it| it.1)
            }
            Current::None | Current::Filler => None,
            _ if self.parser.ready.is_empty() && !self.parser.came_whole => {
                self.frames.frame().data_bytes()
            }
            _ => None,
        }
    }

    /// Makes `error` the result of every later call.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) -> Error {
        let error = error.with_work(self.shows_work());
        self.frames.put_back();
        self.parser.ready.clear();
        (self.current, self.fast) = (Current::None, false);
        self.failure.insert(error).clone()
    }

    #[inline(always)]
    fn advance_fast(&mut self) -> Option<bool> {
        if !self.fast {
            return None;
        }
        let Some(bytes) = self.frames.peek() else {
            self.current = Current::None;
            return Some(false);
        };
        let layout = self.parser.layouts.latest()?;
        let len = layout.match_plain(bytes, &mut self.parser.text)?;
        let ends_in_cr = bytes[len - 1] == b'\r';
        self.frames.accept(len, ends_in_cr);
        self.current =
            Current::Delta { target: layout.target, is_matched: true, has_members: false };
        Some(true)
    }

    #[inline(never)]
    fn advance_slowly(&mut self, stop_at_fillers: bool) -> Result<bool, Error> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        loop {
            if self.parser.ready.is_empty() && !matches!(self.current, Current::None) {
                self.unframed.clear();
            }
            if let Err(error) = self.step() {
                return Err(self.fail(error));
            }
            if stop_at_fillers || !matches!(self.current, Current::Filler) {
                break;
            }
        }
        let EventParser { layouts, state, ready, .. } = &self.parser;
        self.fast = layouts
            .latest()
            .is_some_and(|it| it.is_plain() && state.expects_deltas(it.target.index))
            && self.parser.may_match()
            && ready.is_empty()
            && !self.is_ended;
        Ok(!matches!(self.current, Current::None))
    }

    /// Sets `current`.
    #[inline(always)]
    fn step(&mut self) -> Result<(), Error> {
        if self.parser.ready.is_empty() {
            self.current = if self.is_json() { self.read_json()? } else { self.read_frame()? };
            if self.parser.surrogates.len() > self.parser.limits.blocks {
                return Err(Error::too_many_blocks(self.parser.limits.blocks));
            }
        }
        if self.parser.ready.is_empty() { Ok(()) } else { self.take_ready() }
    }

    #[inline(never)]
    fn take_ready(&mut self) -> Result<(), Error> {
        (self.current, self.parser.event) = (Current::Event, self.parser.ready.pop_front());
        if let (Some(reply), Some(event)) = (&mut self.json_reply, &self.parser.event) {
            self.parser.state.observe(event)?;
            // `ready` is empty only after the last event, which is how `raw` knows that one.
            if self.parser.ready.is_empty() {
                reply.queue_next_part(&mut self.parser.ready);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_frame(&mut self) -> Result<Current, Error> {
        let at_hand = self.frames.peek().unwrap_or_default();
        if self.parser.may_match()
            && let Some(Match { len, target, has_members }) =
                self.parser.layouts.match_any(at_hand, &mut self.parser.text)
        {
            let ends_in_cr = at_hand[len - 1] == b'\r';
            self.frames.accept(len, ends_in_cr);
            if !self.parser.text.is_empty() {
                self.parser.state.observe_growth(target.index);
            }
            return Ok(Current::Delta { target, is_matched: true, has_members });
        }
        let len_at_hand = at_hand.len();

        let cut = match self.frames.advance() {
            Ok(true) => false,
            Ok(false) if self.is_ended && self.frames.advance_to_end() == Ok(true) => true,
            Ok(false) => return Ok(Current::None),
            Err(_) if self.parser.state.stopped => return Ok(self.skip_unread()),
            Err(error) => return Err(Error::event_too_large(error)),
        };
        let frame = self.frames.frame();
        if self.frames.has_unknown_fields()
            && let Some(json) = find_bare_json(&frame)
        {
            if let Some(error) = ApiError::in_body(json) {
                return Err(Error::reported(error));
            }
            if self.parser.read_whole_message(json.as_bytes())? {
                return Ok(Current::Filler);
            }
        }
        if frame.data_bytes().is_none() && !self.parser.state.has_begun() {
            self.non_sse.observe(&frame, cut);
        }
        self.parser.read(&frame, cut, frame.raw().len() <= len_at_hand)
    }

    #[inline(never)]
    fn read_json(&mut self) -> Result<Current, Error> {
        if self.json_reply.is_some() {
            return Ok(self.skip_unread());
        }
        self.unframed.extend_from_slice(&self.frames.take_unread());
        let EventParser { limits, anomalies, ready, .. } = &mut self.parser;
        if self.unframed.len() > limits.message_bytes {
            return Err(Error::message_too_large(limits.message_bytes));
        }
        if self.is_ended {
            self.unframed.shrink_to_fit();
            let reply = JsonReply::read(&self.unframed, *limits, anomalies)?;
            self.json_reply.insert(reply).queue_next_part(ready);
        }
        Ok(Current::None)
    }

    fn skip_unread(&mut self) -> Current {
        self.unframed = self.frames.take_unread().into();
        if self.unframed.is_empty() { Current::None } else { Current::Filler }
    }

    /// The unknown members of the current delta's event, and its own.
    fn members(&self) -> Option<(&Extra, &Extra)> {
        if let Current::Delta { is_matched: true, has_members, .. } = self.current {
            let members = &self.parser.layouts.latest().filter(|_| has_members)?.members;
            return Some((&members.of_event, &members.of_delta));
        }
        let Some(Event::BlockDelta(event)) = &self.parser.event else { return None };
        Some((&event.extra, &event.delta.piece()?.extra))
    }

    #[inline(never)]
    fn rare_event(&self) -> Event<'_> {
        let stored = self.stored_event();
        // The deltas of a JSON body own their text, which a clone would copy.
        let Some((target, text)) = self.piece().or_else(|| piece_of(stored?)) else {
            return stored.cloned().unwrap_or(Event::Ping(Extra::new()));
        };
        let (mut piece, mut extra) = (Piece::new(text), Extra::new());
        if let Some((of_event, of_delta)) = self.members() {
            (extra, piece.extra) = (of_event.clone(), of_delta.clone());
        }
        let mut event = target.delta(piece);
        event.extra = extra;
        Event::BlockDelta(event)
    }
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

/// What the last step arrived at.
#[derive(Clone, Copy, Debug)]
enum Current {
    None,
    /// A frame that holds no event.
    Filler,
    /// A delta whose string is the parser's `text`. Any unknown members are in the latest layout if
    /// that matched it, and otherwise in the parser's `event`.
    Delta {
        target: DeltaTarget,
        is_matched: bool,
        has_members: bool,
    },
    /// The parser's `event`.
    Event,
}
