//! One step of a script.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use flashwire_protocol::{Block, Event, Json, Message, StopReason};

use crate::Failure;
use crate::playback::Interruption;

/// What the server does with one request: what it says, and what goes wrong on the way.
///
/// A message is streamed or sent whole as the request asks. [`Reply::default`] is the answer that
/// the mock makes up by itself, and takes faults like any other.
///
/// ```
/// use flashwire_mock::Reply;
///
/// let broken = Reply::text("You will not see all of this.").delta_len(4).cut_after(500);
/// let refused = Reply::error(429, "Slow down").header("retry-after", 1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) content: Content,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) delta_len: Option<usize>,
    pub(crate) stream: Option<bool>,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) drip: Duration,
    pub(crate) hang_up: bool,
    pub(crate) interruption: Option<(usize, Interruption)>,
    pub(crate) late_failure: Option<(usize, Failure)>,
}

impl Reply {
    /// A message of one text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::blocks([Block::text(text)])
    }

    /// A message that calls the tool `name`.
    pub fn tool_call(name: impl Into<String>, input: impl Into<Json>) -> Self {
        Self::blocks([Block::tool_use("", name, input)])
    }

    /// A message of these blocks.
    ///
    /// The mock adds an id, the request's model, the usage and the stop reason, and gives an id to
    /// each call whose own is empty.
    pub fn blocks(blocks: impl IntoIterator<Item = Block>) -> Self {
        Self::of(Content::Blocks(blocks.into_iter().collect()))
    }

    /// Exactly this message.
    pub fn message(message: Message) -> Self {
        Self::of(Content::Message(Arc::new(message)))
    }

    /// A stream of exactly these events, whether or not the request asks for one.
    pub fn events<'a>(events: impl IntoIterator<Item = Event<'a>>) -> Self {
        Self::of(Content::Frames(events.into_iter().map(|event| event.to_frame().into()).collect()))
    }

    /// Exactly this body: JSON if it opens with `{`, and otherwise an event stream.
    ///
    /// A [`header`](Self::header) can name another `content-type`.
    pub fn raw(body: impl Into<Bytes>) -> Self {
        let body = body.into();
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        Self::of(match text.trim_ascii_start().first() {
            Some(b'{') => Content::Json(body),
            _ => Content::Frames(split_frames(body).into()),
        })
    }

    /// The body that a file holds, as by [`raw`](Self::raw).
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        fs::read(path).map(Self::raw).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
        })
    }

    /// An error in MiniMax's envelope. [`Failure`] has the other forms.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Failure::new(status, message).into()
    }

    /// No response at all: the server reads the request and closes the connection.
    ///
    /// On HTTP/2 it resets the stream.
    pub fn hang_up() -> Self {
        Self { hang_up: true, ..Self::default() }
    }

    /// Sets a message's stop reason.
    pub fn stop_reason(self, reason: StopReason) -> Self {
        Self { stop_reason: Some(reason), ..self }
    }

    /// Streams a message in deltas of this many bytes, rounded up to a character. The default is 16.
    pub fn delta_len(self, bytes: usize) -> Self {
        Self { delta_len: Some(bytes), ..self }
    }

    /// Streams a message, or sends it whole, whatever the request asks for.
    pub fn stream(self, stream: bool) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Sets the HTTP status.
    pub fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Adds a header, in place of the mock's own of that name.
    ///
    /// A header or a status that HTTP does not allow turns the reply into a 500 that says so.
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Waits before sending anything.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Pauses between events.
    pub fn drip(self, pause: Duration) -> Self {
        Self { drip: pause, ..self }
    }

    /// Delivers this many bytes of the body, then closes the connection without ending the body.
    ///
    /// On HTTP/2 it resets the stream.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { interruption: Some((bytes, Interruption::Cut)), ..self }
    }

    /// Delivers this many bytes of the body, then stays silent until the client leaves.
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { interruption: Some((bytes, Interruption::Silence)), ..self }
    }

    /// Delivers this many bytes of the body, rounded up to a whole event, then only pings.
    pub fn ping_after(self, bytes: usize, interval: Duration) -> Self {
        Self { interruption: Some((bytes, Interruption::Pings(interval))), ..self }
    }

    /// Ends a stream with an `error` event after this many events, of which a ping is one.
    ///
    /// A reply that is not streamed is replaced by the failure.
    pub fn fail_after(self, events: usize, failure: Failure) -> Self {
        Self { late_failure: Some((events, failure)), ..self }
    }

    fn of(content: Content) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        Self::of(Content::Failure(failure))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Content {
    #[default]
    MadeUp,
    Blocks(Vec<Block>),
    Message(Arc<Message>),
    Frames(Arc<[Bytes]>),
    Json(Bytes),
    Failure(Failure),
}

/// Cuts an event stream after each blank line, whatever its line endings.
fn split_frames(mut body: Bytes) -> Vec<Bytes> {
    let mut frames = Vec::new();
    let (mut at, mut line_start) = (0, 0);
    while at < body.len() {
        let ending = match body[at..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => {
                at += 1;
                continue;
            }
        };
        if at == line_start {
            frames.push(body.split_to(at + ending));
            at = 0;
        } else {
            at += ending;
        }
        line_start = at;
    }
    frames.extend((!body.is_empty()).then_some(body));
    frames
}
