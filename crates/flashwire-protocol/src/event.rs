//! The events of a streamed reply.

use std::sync::{Arc, OnceLock};

use serde::Deserializer;

use crate::wire::{
    Context, Members, Object, Sink, Tagged, Write, Writer, object, parse, read_tagged, record,
    to_json,
};
use crate::{
    ApiError, Block, BlockDelta, Delta, Extra, Message, ParseError, StopReason, Unknown, Usage,
};

/// One event of a streamed reply.
///
/// A delta's text borrows from the input. The other events are rare, and their clones share them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The reply begins.
    MessageStart(Arc<MessageStart>),
    /// A block begins.
    BlockStart(Arc<BlockStart>),
    /// A block grows.
    BlockDelta(BlockDelta<'a>),
    /// A block ends.
    BlockStop(BlockStop),
    /// The stop reason and the final usage.
    MessageDelta(Arc<MessageDelta>),
    /// The reply is complete.
    MessageStop(Extra),
    /// The server is alive.
    Ping(Extra),
    /// The reply failed.
    Error(ApiError),
    /// An event of another type. Its `kind` is empty if it had no type at all.
    Unknown(Arc<Unknown>),
}

impl<'a> Event<'a> {
    /// Reads an event's JSON.
    ///
    /// Data that has a non-zero `base_resp`, or an `error` member that says anything, is an
    /// [`Event::Error`], whatever its `type`.
    ///
    /// # Errors
    ///
    /// Fails on invalid JSON, and names a field that is missing or of the wrong type.
    pub fn from_json(data: &'a str) -> Result<Self, ParseError> {
        Self::parse(None, data, Context::default())
    }

    /// Reads an SSE frame, for a decoder that does its own unescaping.
    ///
    /// As [`from_json`](Self::from_json), but the frame's `name` stands in for a missing `type`,
    /// and a [`Piece`](crate::Piece)'s text is the slice of `data` between its quotes, escapes and
    /// all. A piece that was `null` or absent is empty, and does not point into `data`.
    ///
    /// # Errors
    ///
    /// As `from_json`, except that a piece may hold half of a surrogate pair. It also fails as
    /// soon as it has met more than `most_items` blocks and citations.
    pub fn from_frame_escaped(
        name: Option<&str>,
        data: &'a str,
        most_items: usize,
    ) -> Result<Self, ParseError> {
        let mut cx = Context::within(most_items);
        cx.keep_escapes = true;
        Self::parse(name, data, cx)
    }

    fn parse(name: Option<&str>, data: &'a str, mut cx: Context) -> Result<Self, ParseError> {
        cx.in_event = true;
        match parse(data, cx, |de, cx| read_tagged(de, cx, name.or(Some("")))) {
            Ok(Self::Unknown(_)) if name == Some("error") => {
                Ok(Self::Error(ApiError::new(None, data)))
            }
            Ok(event) if event.reports_failure() => Ok(Self::Error(ApiError::new(None, data))),
            Ok(event) => Ok(event),
            Err(error) => ApiError::in_body(data).map(Self::Error).ok_or(error),
        }
    }

    fn reports_failure(&self) -> bool {
        let suspect = ApiError::is_reported_by;
        match self {
            Self::BlockDelta(event) => suspect(&event.extra),
            Self::BlockStart(event) => suspect(&event.extra),
            Self::BlockStop(event) => suspect(&event.extra),
            Self::MessageStop(extra) | Self::Ping(extra) => suspect(extra),
            Self::MessageDelta(event) => suspect(&event.extra) || suspect(&event.delta.extra),
            Self::MessageStart(event) => {
                let status = event.message.base_resp.as_ref().map_or(0, |base| base.status_code);
                status != 0 || suspect(&event.extra) || suspect(&event.message.extra)
            }
            Self::Unknown(event) => event.kind == "error" || suspect(&event.extra),
            Self::Error(_) => true,
        }
    }

    /// Its `type` on the wire.
    pub fn kind(&self) -> &str {
        match self {
            Self::MessageStart(_) => "message_start",
            Self::BlockStart(_) => "content_block_start",
            Self::BlockDelta(_) => "content_block_delta",
            Self::BlockStop(_) => "content_block_stop",
            Self::MessageDelta(_) => "message_delta",
            Self::MessageStop(_) => "message_stop",
            Self::Ping(_) => "ping",
            Self::Error(_) => "error",
            Self::Unknown(unknown) => &unknown.kind,
        }
    }

    /// The text that this event adds to the answer.
    ///
    /// That is a text delta's, or the text that a block or the message already has at its start.
    #[inline]
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::BlockDelta(BlockDelta { delta: Delta::Text(piece), .. }) => Some(&piece.text),
            Self::MessageStart(start) => start.joined()[0],
            Self::BlockStart(start) => {
                start.content_block.as_text().filter(|text| !text.is_empty())
            }
            _ => None,
        }
    }

    /// The text that this event adds to the reasoning.
    #[inline]
    pub fn thinking(&self) -> Option<&str> {
        match self {
            Self::BlockDelta(BlockDelta { delta: Delta::Thinking(piece), .. }) => Some(&piece.text),
            Self::MessageStart(start) => start.joined()[1],
            Self::BlockStart(start) => match &start.content_block {
                Block::Thinking(block) if !block.thinking.is_empty() => Some(&block.thinking),
                _ => None,
            },
            _ => None,
        }
    }

    /// The same event, borrowing nothing.
    #[inline]
    pub fn into_owned(self) -> Event<'static> {
        match self {
            Self::MessageStart(event) => Event::MessageStart(event),
            Self::BlockStart(event) => Event::BlockStart(event),
            Self::BlockDelta(event) => Event::BlockDelta(event.into_owned()),
            Self::BlockStop(event) => Event::BlockStop(event),
            Self::MessageDelta(event) => Event::MessageDelta(event),
            Self::MessageStop(extra) => Event::MessageStop(extra),
            Self::Ping(extra) => Event::Ping(extra),
            Self::Error(error) => Event::Error(error),
            Self::Unknown(event) => Event::Unknown(event),
        }
    }

    /// Writes compact JSON text, on one line.
    pub fn to_json(&self) -> String {
        to_json(self)
    }

    /// Writes the event as an SSE frame, blank line included.
    pub fn to_frame(&self) -> String {
        let mut out = Writer::default();
        let name = self.kind();
        // A line break in an unknown type's name must not begin a field of its own.
        if !name.is_empty() && !name.contains(['\r', '\n']) {
            out.text.extend(["event: ", name, "\n"]);
        }
        out.text.push_str("data: ");
        self.write(&mut out);
        out.text.push_str("\n\n");
        out.text
    }
}

impl<'a> Tagged<'a> for Event<'a> {
    fn of_type(tag: &str) -> Self {
        match tag {
            "content_block_delta" => Self::BlockDelta(Object::blank()),
            "message_start" => Self::MessageStart(Object::blank()),
            "content_block_start" => Self::BlockStart(Object::blank()),
            "content_block_stop" => Self::BlockStop(Object::blank()),
            "message_delta" => Self::MessageDelta(Object::blank()),
            "message_stop" => Self::MessageStop(Extra::new()),
            "ping" => Self::Ping(Extra::new()),
            // An error is classified once all of its members are known.
            _ => Self::Unknown(Arc::new(Unknown::new(tag))),
        }
    }
}

impl<'a> Object<'a> for Event<'a> {
    fn blank() -> Self {
        Self::of_type("")
    }

    fn set<D: Deserializer<'a>>(
        &mut self,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error> {
        match self {
            Self::MessageStart(event) => event.set(name, value, cx),
            Self::BlockStart(event) => event.set(name, value, cx),
            Self::BlockDelta(event) => event.set(name, value, cx),
            Self::BlockStop(event) => event.set(name, value, cx),
            Self::MessageDelta(event) => event.set(name, value, cx),
            Self::MessageStop(extra) | Self::Ping(extra) => extra.set(name, value, cx),
            Self::Unknown(event) => Arc::make_mut(event).extra.set(name, value, cx),
            Self::Error(_) => unreachable!("`of_type` makes no error"),
        }
    }

    fn missing(&self) -> Option<&'static str> {
        match self {
            Self::MessageStart(event) => event.missing(),
            Self::BlockStart(event) => event.missing(),
            Self::BlockDelta(event) => event.missing(),
            Self::BlockStop(event) => event.missing(),
            _ => None,
        }
    }
}

impl Members for Event<'_> {
    fn members<S: Sink>(&self, _: bool, sink: &mut S) -> Result<(), S::Error> {
        if !matches!(self, Self::Error(_)) && !self.kind().is_empty() {
            sink.member("type", self.kind())?;
        }
        match self {
            Self::MessageStart(event) => event.members(true, sink),
            Self::BlockStart(event) => event.members(true, sink),
            Self::BlockDelta(event) => event.members(true, sink),
            Self::BlockStop(event) => event.members(true, sink),
            Self::MessageDelta(event) => event.members(true, sink),
            Self::MessageStop(extra) | Self::Ping(extra) => extra.members(true, sink),
            Self::Error(error) => error.envelope().members(false, sink),
            Self::Unknown(event) => event.extra.members(true, sink),
        }
    }
}

object!(Event<'a>, |de, cx| {
    let event: Event<'a> = read_tagged(de, cx, Some(""))?;
    Ok(match event.reports_failure() {
        true => Event::Error(ApiError::new(None, &event.to_json())),
        false => event,
    })
});

record! {
    /// The fields of a `message_start` event.
    pub struct MessageStart {
        /// The reply so far, usually with no content and placeholders for its usage.
        pub message: Message = Required("message"),
    }
    private joined: Joined;
}

impl MessageStart {
    /// The text and the thinking that the message begins with.
    #[cold]
    fn joined(&self) -> [Option<&str>; 2] {
        let parts = self.joined.0.get_or_init(|| [self.message.text(), self.message.thinking()]);
        parts.each_ref().map(|part| Some(part.as_str()).filter(|part| !part.is_empty()))
    }
}

/// Keeps several blocks' text in one piece, for an event to lend out. It is no part of the value.
#[derive(Default)]
pub(crate) struct Joined(OnceLock<[String; 2]>);

impl Clone for Joined {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Joined {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

record! {
    /// The fields of a `content_block_start` event.
    pub struct BlockStart {
        /// The block's key in this stream. It need not be its position.
        pub index: u64 = Required("index"),
        /// The block so far.
        pub content_block: Block = Required("content_block"),
    }
}

record! {
    /// The fields of a `content_block_stop` event.
    pub struct BlockStop {
        /// The block's key in this stream.
        pub index: u64 = Required("index"),
    }
}

record! {
    /// The fields of a `message_delta` event.
    pub struct MessageDelta {
        /// The fields of the message that changed.
        pub delta: MessageChanges = Lenient("delta"),
        /// The usage so far.
        pub usage: Option<Usage> = Optional("usage"),
    }
}

impl MessageDelta {
    /// The stop reason, from inside the `delta` or from beside it. An empty name is no reason.
    pub fn stop_reason(&self) -> Option<StopReason> {
        let beside = || self.extra.get("stop_reason")?.deserialize_into().ok();
        self.delta.stop_reason.clone().or_else(beside).filter(|reason| !reason.as_str().is_empty())
    }
}

record! {
    /// The fields of a message that a `message_delta` changes.
    pub struct MessageChanges {
        /// Why the model stopped.
        pub stop_reason: Option<StopReason> = Optional("stop_reason"),
        /// The stop sequence that it met.
        pub stop_sequence: Option<String> = Optional("stop_sequence"),
        /// The usage so far, from a server that puts it here and not beside the `delta`.
        pub usage: Option<Usage> = Optional("usage"),
    }
}
