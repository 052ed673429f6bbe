//! A reply without most of its words: enough to meter it, and to judge it as the client would.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use flashwire_decode::{Accumulator, Decoder, Error, Limits};
use flashwire_protocol::{Block, Event, Message, Place, StopReason};

use super::hold::Hold;
use crate::error::Secrets;

/// It keeps the calls whole, and of each text only as much as shows that there is one.
pub(super) struct Outline {
    pub(super) decoder: Decoder,
    accumulator: Accumulator,
    /// The blocks whose words need not be kept, since they have some.
    worded: Vec<u64>,
    pub(super) content_bytes: u64,
    /// How many events have brought the reply nearer to its end.
    pub(super) progress: u64,
    /// The length of the frames that were read without fault.
    pub(super) read: u64,
    hold: Hold,
    started_at: Option<u64>,
    /// The message came in one piece, and not as events.
    came_whole: bool,
    /// The last stop reason on the wire, which is the one that an SDK takes.
    last_reason: Option<StopReason>,
}

/// Frames in which the server echoed a credential, each with its place and what is to stand there.
#[derive(Default)]
pub(super) struct Redactions(VecDeque<(Range<u64>, String)>);

impl Redactions {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Cleans whole frames that begin `at` this place in the body.
    pub(super) fn apply(&mut self, mut at: u64, mut frames: &[u8]) -> Bytes {
        let (end, mut clean) = (at + frames.len() as u64, Vec::new());
        while self.0.front().is_some_and(|(place, _)| place.end <= end)
            && let Some((place, text)) = self.0.pop_front()
        {
            clean.extend(&frames[..(place.start - at) as usize]);
            clean.extend(text.as_bytes());
            (frames, at) = (&frames[(place.end - at) as usize..], place.end);
        }
        [&clean, frames].concat().into()
    }
}

/// Where the frames' redactions are noted, and what finds them.
pub(super) type Censor<'a> = (&'a mut Redactions, &'a Secrets);

/// How a reply ended, with its message as far as it came. The message has no content.
pub(super) struct Verdict {
    pub(super) header: Option<Message>,
    pub(super) flaw: Option<Flaw>,
    pub(super) came_whole: bool,
    pub(super) content_bytes: u64,
}

pub(super) enum Flaw {
    Broken(crate::Error),
    Undecodable(Error),
    /// Whoever got these bytes would take a cut reply for a whole one.
    Misleading(&'static str),
}

impl Outline {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            decoder: Decoder::with_limits(limits),
            accumulator: Accumulator::with_limits(limits),
            worded: Vec::new(),
            content_bytes: 0,
            progress: 0,
            read: 0,
            hold: Hold::default(),
            started_at: None,
            came_whole: false,
            last_reason: None,
        }
    }

    pub(super) fn push(&mut self, chunk: Bytes, censor: Censor<'_>) -> Result<(), Error> {
        self.decoder.push(chunk);
        self.read_frames(censor)
    }

    /// How many of the bytes so far can be passed on.
    pub(super) fn sound_len(&self) -> u64 {
        self.hold.start().unwrap_or(self.read)
    }

    /// Whether content has come, and the end has not.
    pub(super) fn is_under_way(&self) -> bool {
        self.accumulator.has_content() && !self.decoder.is_stopped()
    }

    /// Judges a body that has ended.
    pub(super) fn finish(mut self, censor: Censor<'_>) -> Verdict {
        self.decoder.end();
        let read =
            self.read_frames(censor).and_then(|()| std::mem::take(&mut self.decoder).finish());
        let (content_bytes, came_whole) = (self.content_bytes, self.came_whole);
        let (header, flaw) = match read {
            Err(error) => (self.accumulator.into_partial(), Some(Flaw::Undecodable(error))),
            Ok(()) => match self.accumulator.finish() {
                Err(mut error) => (error.take_partial(), Some(Flaw::Undecodable(error))),
                Ok(decoded) => {
                    let flaw = misleads(&decoded.message, self.last_reason.as_ref());
                    (Some(decoded.message), flaw.map(Flaw::Misleading))
                }
            },
        };
        Verdict { header: header.map(without_content), flaw, came_whole, content_bytes }
    }

    /// What is known of a body that broke or was dropped.
    pub(super) fn give_up(self, error: crate::Error) -> Verdict {
        let header = self.accumulator.into_partial().map(without_content);
        let flaw = Some(Flaw::Broken(error));
        Verdict { header, flaw, came_whole: false, content_bytes: self.content_bytes }
    }

    #[inline]
    fn read_frames(&mut self, (redactions, secrets): Censor<'_>) -> Result<(), Error> {
        while self.decoder.advance_frame()? {
            self.content_bytes += self.decoder.content_len() as u64;
            self.progress += u64::from(self.decoder.is_progress());
            let (is_delta, is_more_words) = match self.decoder.event() {
                ref event @ Event::BlockDelta(ref delta) => {
                    (true, self.worded.contains(&delta.index) && words(event).is_some())
                }
                _ => (false, false),
            };
            if !is_more_words {
                self.keep_event()?;
            }
            let (raw, start) = (self.decoder.raw(), self.read);
            self.read += raw.len() as u64;
            // A delta is the model's own, and the model never saw the key.
            if !is_delta
                && let Some(clean) =
                    secrets.remove_from_reply(&String::from_utf8_lossy(raw), Place::Field)
            {
                redactions.0.push_back((start..self.read, clean));
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn keep_event(&mut self) -> Result<(), Error> {
        const MOST_INTERLEAVED: usize = 16;

        let event = self.decoder.event();
        match &event {
            Event::Ping(_) => return Ok(()),
            Event::MessageStart(_) => self.started_at = Some(self.read),
            Event::MessageDelta(delta) => {
                self.last_reason = delta.stop_reason().or(self.last_reason.take());
            }
            Event::MessageStop(_) => {
                self.came_whole = self.started_at == Some(self.read);
            }
            _ => {}
        }
        let is_delta = matches!(event, Event::BlockDelta(_));
        self.hold.observe(&event, self.read);
        match words(&event).zip(event.index()) {
            Some((words, _)) if words.trim_start().is_empty() && is_delta => {}
            Some((_, index)) if is_delta && self.worded.len() < MOST_INTERLEAVED => {
                self.worded.push(index)
            }
            _ => self.worded.clear(),
        }
        self.accumulator.push(&event)
    }
}

#[inline(always)]
fn words<'a>(event: &'a Event<'_>) -> Option<&'a str> {
    event.text().or_else(|| event.thinking())
}

/// A gateway whose upstream dies closes the reply politely, and SDKs believe it.
fn misleads(message: &Message, last_reason: Option<&StopReason>) -> Option<&'static str> {
    let is_cut = |block: &Block| matches!(block, Block::IncompleteToolUse(_));
    match &message.stop_reason {
        None => Some("the reply may be cut short: the server gave no stop reason"),
        Some(reason) if last_reason.is_some_and(|last| last != reason) => {
            Some("the reply was cut short, and then called finished")
        }
        Some(reason) if !reason.cuts_short() && message.content.iter().any(is_cut) => {
            Some("a tool call did not come whole, though the reply was called finished")
        }
        Some(_) => None,
    }
}

fn without_content(mut message: Message) -> Message {
    message.content = Vec::new();
    message
}
