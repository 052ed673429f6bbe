//! The events of a streamed reply.

use std::sync::{Arc, OnceLock};

use flashwire_json::to_str;

use crate::wire::lenient::counters;
use crate::wire::{
    JsonWriter, MemberSink, Members, Object, OpenObject, Parser, Write, lenient, object,
    read_tagged, record, to_json,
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
        let mut parser = Parser::new(data.as_bytes());
        let event = Self::parse(b"", &mut parser)?;
        if parser.met_lone_surrogate() && !matches!(event, Self::Error(_)) {
            return Err(parser.invalid("half of a surrogate pair in a string"));
        }
        Ok(event)
    }

    /// Reads the data of an SSE frame, whose `name` stands in for a missing `type`.
    #[inline]
    pub(crate) fn parse(name: &'a [u8], parser: &mut Parser<'a>) -> Result<Self, ParseError> {
        parser.in_event = true;
        let fallback = || Some(String::from_utf8_lossy(name));
        let event = parser.document(|parser| read_tagged(parser, fallback, Self::read_as));
        let data = || to_str(parser.source()).unwrap_or_default();
        match &event {
            Ok(Self::Unknown(_)) if name == b"error" => {}
            Ok(read) if read.reports_failure() => {}
            Ok(_) => return event,
            Err(_) => return ApiError::in_body(data()).map(Self::Error).map_or(event, Ok),
        }
        // The error keeps a copy of every member, so this one goes first.
        drop(event);
        Ok(Self::Error(ApiError::new(None, data())))
    }

    #[inline(always)]
    fn read_as(
        tag: &str,
        object: OpenObject<'_>,
        parser: &mut Parser<'a>,
    ) -> Result<Self, ParseError> {
        Ok(match tag {
            "content_block_delta" => Self::BlockDelta(Object::from_members(object, parser)?),
            "message_start" => Self::MessageStart(Object::from_members(object, parser)?),
            "content_block_start" => Self::BlockStart(Object::from_members(object, parser)?),
            "content_block_stop" => Self::BlockStop(Object::from_members(object, parser)?),
            "message_delta" => Self::MessageDelta(Object::from_members(object, parser)?),
            "message_stop" => Self::MessageStop(Object::from_members(object, parser)?),
            "ping" => Self::Ping(Object::from_members(object, parser)?),
            // An error is classified once all of its members are known.
            _ => Self::Unknown(Arc::new(Unknown::read(tag, object, parser)?)),
        })
    }

    #[inline]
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
                !matches!(status, 0 | 200) || suspect(&event.extra) || suspect(&event.message.extra)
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

    /// The index of the block that this event is about.
    ///
    /// It is `None` for other events, and if the server left it out: the `index` field is then 0.
    /// `flashwire-decode` works out a missing index before it hands out the event.
    #[inline]
    pub fn index(&self) -> Option<u64> {
        let (index, was_left_out) = match self {
            Self::BlockStart(event) => (event.index, event.was_left_out("index")),
            Self::BlockDelta(event) => (event.index, event.was_left_out("index")),
            Self::BlockStop(event) => (event.index, event.was_left_out("index")),
            _ => return None,
        };
        (index != 0 || !was_left_out).then_some(index)
    }

    /// Sets the index of an event that is about a block. Other events stay as they are.
    pub fn set_index(&mut self, index: u64) {
        match self {
            Self::BlockStart(event) => {
                let event = Arc::make_mut(event);
                event.index = index;
                event.mark_present("index");
            }
            Self::BlockDelta(event) => {
                event.index = index;
                event.mark_present("index");
            }
            Self::BlockStop(event) => {
                event.index = index;
                event.mark_present("index");
            }
            _ => {}
        }
    }

    /// The text that this event adds to the answer.
    ///
    /// That is a text delta's, or the text that a block or the message already has at its start.
    #[inline]
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::BlockDelta(BlockDelta { delta: Delta::Text(piece), .. }) => Some(&piece.text),
            Self::BlockDelta(_) => None,
            _ => self.text_at_start(Block::as_text),
        }
    }

    /// The text that this event adds to the reasoning.
    #[inline]
    pub fn thinking(&self) -> Option<&str> {
        match self {
            Self::BlockDelta(BlockDelta { delta: Delta::Thinking(piece), .. }) => Some(&piece.text),
            Self::BlockDelta(_) => None,
            _ => self.text_at_start(Block::as_thinking),
        }
    }

    #[cold]
    fn text_at_start(&self, part: fn(&Block) -> Option<&str>) -> Option<&str> {
        match self {
            Self::MessageStart(start) => start.joined(part),
            Self::BlockStart(start) => part(&start.content_block).filter(|text| !text.is_empty()),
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
        let mut out = JsonWriter::default();
        self.write_frame(&mut out);
        out.text
    }

    pub(crate) fn write_frame(&self, out: &mut JsonWriter) {
        let name = self.kind();
        // A line break in an unknown type's name must not begin a field of its own.
        if !name.is_empty() && !name.contains(['\r', '\n']) {
            out.text.extend(["event: ", name, "\n"]);
        }
        out.text.push_str("data: ");
        self.write(out);
        out.text.push_str("\n\n");
    }
}

impl Members for Event<'_> {
    fn members<S: MemberSink>(&self, _: bool, sink: &mut S) -> Result<(), S::Error> {
        if !matches!(self, Self::Error(_)) && !self.kind().is_empty() {
            sink.field("type", self.kind())?;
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

object!(Event<'a>, |parser| {
    let event = read_tagged(parser, || Some("".into()), Event::read_as)?;
    if event.reports_failure() {
        return Ok(Event::Error(ApiError::new(None, &event.to_json())));
    }
    Ok(event)
});

record! {
    /// The fields of a `message_start` event.
    pub struct MessageStart {
        /// The reply so far, usually with no content and placeholders for its usage.
        pub message: Message = Required("message"),
    }
    private joined: JoinedText;
}

impl MessageStart {
    /// The text that `part` finds in the blocks that the message begins with.
    fn joined(&self, part: fn(&Block) -> Option<&str>) -> Option<&str> {
        let mut parts = self.message.content.iter().filter_map(part).filter(|it| !it.is_empty());
        if parts.clone().nth(1).is_none() {
            return parts.next();
        }
        Some(self.joined.keep(parts.collect()))
    }
}

/// Keeps several blocks' text in one piece, for an event to lend out. It is no part of the value.
///
/// It is a list, because the message may be edited between two loans and an entry cannot be replaced.
#[derive(Default)]
pub(crate) struct JoinedText(OnceLock<Box<(String, Self)>>);

impl JoinedText {
    fn keep(&self, text: String) -> &str {
        let mut list = self;
        loop {
            let (kept, rest) = &**list.0.get_or_init(|| Box::new((text.clone(), Self::default())));
            if *kept == text {
                return kept;
            }
            list = rest;
        }
    }
}

impl Clone for JoinedText {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for JoinedText {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

record! {
    /// The fields of a `content_block_start` event.
    pub struct BlockStart {
        /// The block's key in this stream. It need not be its position.
        pub index: u64 = Lenient("index") by lenient::index,
        /// The block so far.
        pub content_block: Block = Required("content_block"),
    }
}

record! {
    /// The fields of a `content_block_stop` event.
    pub struct BlockStop {
        /// The block's key in this stream.
        pub index: u64 = Lenient("index") by lenient::index,
    }
}

impl BlockStop {
    /// Whether the server says that the block broke off, with `"incomplete":true`.
    #[inline]
    pub fn is_incomplete(&self) -> bool {
        self.extra.peek("incomplete").as_str() == "true"
    }
}

record! {
    /// The fields of a `message_delta` event.
    pub struct MessageDelta {
        /// The fields of the message that changed.
        pub delta: MessageChanges = Lenient("delta"),
        /// The usage so far.
        pub usage: Option<Usage> = Optional("usage") by counters,
    }
}

impl MessageDelta {
    /// The stop reason, from inside the `delta` or from beside it. A blank name is no reason.
    #[inline]
    pub fn stop_reason(&self) -> Option<StopReason> {
        let beside = || self.extra.peek("stop_reason").text().map(|name| (*name).into());
        self.delta.stop_reason.clone().or_else(beside).filter(|reason| !reason.is_blank())
    }
}

record! {
    /// The fields of a message that a `message_delta` changes.
    pub struct MessageChanges {
        /// Why the model stopped.
        pub stop_reason: Option<StopReason> = Optional("stop_reason"),
        /// The stop sequence that it met.
        pub stop_sequence: Option<String> = Optional("stop_sequence") by lenient::optional_label,
        /// The usage so far, from a server that puts it here and not beside the `delta`.
        pub usage: Option<Usage> = Optional("usage") by counters,
    }
}
