use std::{error, fmt};

use flashwire_protocol::{ApiError, ErrorKind, ErrorReply, Event, Message, ParseError};

use super::excerpt::excerpt;
use crate::sse::FrameTooLarge;

/// A reply that failed, was cut short, or broke the protocol or a limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Inner>);

impl Error {
    /// `Truncated`, `Malformed`, `Limit`, or the kind of failure that the server reported.
    /// `Misuse` means that [`Decoder::finish`](crate::Decoder::finish) was called too soon.
    pub fn kind(&self) -> ErrorKind {
        match &self.0.cause {
            Cause::Reported(error) => error.kind(),
            Cause::Found(kind, _) => *kind,
        }
    }

    /// The server's report, if the failure was an error event or an error body.
    pub fn api(&self) -> Option<&ApiError> {
        match &self.0.cause {
            Cause::Reported(error) => Some(error),
            Cause::Found(..) => None,
        }
    }

    /// Whether the model is known to have worked, so that the request is billed: content had come,
    /// or output tokens were counted anywhere but in `message_start`. The event or body at fault
    /// counts too.
    pub fn shows_work(&self) -> bool {
        self.0.shows_work
    }

    /// The message as far as it came, with its usage so far.
    ///
    /// Errors from the `finish` of a [`MessageDecoder`](crate::MessageDecoder), an
    /// [`Accumulator`](crate::Accumulator) or a [`Meter`](crate::Meter) have one if the message had
    /// begun. The meter's has no content.
    ///
    /// It has no stop reason, even if one had come, so it never gives an
    /// [`answer`](Message::answer). Its usage is not [final](flashwire_protocol::Usage::is_final).
    pub fn partial(&self) -> Option<&Message> {
        self.0.partial.as_ref()
    }

    /// Takes the [`partial`](Self::partial) message out.
    pub fn take_partial(&mut self) -> Option<Message> {
        self.0.partial.take()
    }

    #[cold]
    pub(super) fn new(kind: ErrorKind, what: impl fmt::Display) -> Self {
        Self(Box::new(Inner {
            cause: Cause::Found(kind, what.to_string()),
            partial: None,
            shows_work: false,
        }))
    }

    pub(super) fn malformed(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, what)
    }

    pub(super) fn truncated(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Truncated, what)
    }

    pub(super) fn too_late(event: &Event<'_>) -> Self {
        Self::malformed(format_args!("a {} came after message_stop", event.kind()))
    }

    pub(super) fn openai() -> Self {
        Self::malformed(
            "the server speaks OpenAI's chat protocol at this address; \
             use the address of its Anthropic Messages API",
        )
    }

    pub(super) fn message_too_large(limit: usize) -> Self {
        let what = format!("the message is larger than the limit of {limit} bytes");
        Self::new(ErrorKind::Limit, what)
    }

    pub(super) fn too_many_blocks(limit: usize) -> Self {
        let what = format!("the message has more blocks than the limit of {limit}");
        Self::new(ErrorKind::Limit, what)
    }

    pub(super) fn event_too_large(error: FrameTooLarge) -> Self {
        Self::new(ErrorKind::Limit, error)
    }

    /// `what` names the JSON that could not be read.
    pub(super) fn unreadable(what: &str, error: &ParseError) -> Self {
        let kind = if error.is_past_limit() { ErrorKind::Limit } else { ErrorKind::Malformed };
        Self::new(kind, format_args!("{what} cannot be read: {error}"))
    }

    pub(super) fn reported(error: ApiError) -> Self {
        Self(Box::new(Inner { cause: Cause::Reported(error), partial: None, shows_work: false }))
    }

    /// Adds the start of the input at fault, with its control characters escaped.
    pub(super) fn quoting(mut self, input: &[u8]) -> Self {
        if let Cause::Found(_, what) = &mut self.0.cause {
            let excerpt = excerpt(input, EXCERPT_BYTES);
            let words: Vec<_> = excerpt.split_whitespace().collect();
            what.push_str(", in: ");
            for char in words.join(" ").chars() {
                if char.is_control() { what.extend(char.escape_debug()) } else { what.push(char) }
            }
        }
        self
    }

    pub(super) fn with_work(mut self, shows_work: bool) -> Self {
        self.0.shows_work |= shows_work;
        self
    }

    pub(super) fn with_partial(mut self, partial: Option<Message>) -> Self {
        self.0.partial = partial;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.cause {
            Cause::Reported(error) => error.fmt(f),
            Cause::Found(_, what) => f.write_str(what),
        }
    }
}

impl error::Error for Error {}

/// For a gateway to tell its own caller.
impl From<&Error> for ErrorReply {
    fn from(error: &Error) -> Self {
        error.api().map_or_else(|| Self::new(error.kind(), error.to_string()), Self::from)
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Inner {
    cause: Cause,
    partial: Option<Message>,
    shows_work: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Cause {
    Reported(ApiError),
    Found(ErrorKind, String),
}

pub(super) const EXCERPT_BYTES: usize = 200;
