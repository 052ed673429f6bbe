//! The rules of order and ending, which the decoder, the accumulator and the meter share.

use flashwire_protocol::{Event, Usage, internal::shows_work};

use super::error::Error;

/// How far a reply has come.
#[derive(Debug, Default)]
pub(super) struct Progress {
    /// The message's id, once it has begun.
    id: Option<String>,
    pub(super) has_content: bool,
    /// Content has come, or output tokens were counted after `message_start`.
    pub(super) shows_work: bool,
    reason: Reason,
    pub(super) stopped: bool,
}

impl Progress {
    /// Takes in the next event, which may be out of order or report a failure.
    pub(super) fn observe(&mut self, event: &Event<'_>) -> Result<(), Error> {
        self.shows_work = self.shows_work || is_work(event);
        match event {
            Event::Error(error) => return Err(Error::reported(error.clone())),
            _ if self.stopped => {}
            Event::Ping(_) | Event::Unknown(_) => {}
            Event::MessageStart(start) => match &self.id {
                None => {
                    self.id = Some(start.message.id.clone());
                    self.has_content = !start.message.content.is_empty();
                    if start.message.stop_reason.as_ref().is_some_and(|it| !it.as_str().is_empty())
                    {
                        self.reason = Reason::InStart;
                    }
                }
                // Only a repeat that brings nothing can be dropped with nothing lost.
                Some(id)
                    if *id == start.message.id
                        && !self.has_content
                        && start.message.content.is_empty() => {}
                Some(_) => return Err(Error::malformed("a second message began in the stream")),
            },
            _ if self.id.is_none() => {
                let kind = event.kind();
                return Err(Error::malformed(format_args!("{kind} came before message_start")));
            }
            Event::MessageDelta(event) if event.stop_reason().is_some() => {
                self.reason = Reason::InDelta;
            }
            Event::MessageStop(_) => self.stopped = true,
            Event::BlockDelta(delta) if delta.delta.piece().is_some() => self.content_came(),
            // Whatever reason came before, this block has yet to end.
            Event::BlockStart(_) => (self.has_content, self.reason) = (true, Reason::None),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn has_begun(&self) -> bool {
        self.id.is_some()
    }

    /// Judges a body that ended cleanly here.
    pub(super) fn verdict(&self) -> Result<(), Error> {
        if self.stopped || self.reason != Reason::None {
            Ok(())
        } else if self.has_begun() {
            Err(Error::truncated("the reply ended before the message was complete"))
        } else {
            Err(Error::truncated("the reply ended before a message began"))
        }
    }

    fn content_came(&mut self) {
        self.has_content = true;
        // The message went on, so that reason does not show where it ends.
        if self.reason == Reason::InStart {
            self.reason = Reason::None;
        }
    }
}

fn is_work(event: &Event<'_>) -> bool {
    let counts_output = |usage: &Usage| usage.output_tokens > Some(0);
    match event {
        Event::BlockStart(_) | Event::BlockDelta(_) => true,
        Event::MessageStart(start) => !start.message.content.is_empty(),
        Event::MessageDelta(event) => {
            event.usage.iter().chain(&event.delta.usage).any(counts_output)
        }
        Event::BlockStop(_) | Event::Ping(_) => false,
        _ => shows_work(&event.to_json()),
    }
}

/// Where a stop reason was seen.
#[derive(Debug, Default, PartialEq, Eq)]
enum Reason {
    #[default]
    None,
    InStart,
    InDelta,
}
