//! The deltas that make up nearly all of a stream.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use flashwire_json::Kind;

use crate::wire::{
    self, FieldPresence, MemberSink, Members, Object, OpenObject, Parser, lenient, object,
    read_nullable, read_tagged, record,
};
use crate::{Citation, Extra, Unknown};

record! {
    /// The fields of a `content_block_delta` event.
    pub struct BlockDelta<'a> {
        /// The block's key in this stream. It need not be its position.
        pub index: u64 = Lenient("index") by lenient::index,
        /// What is new.
        pub delta: Delta<'a> = Required("delta"),
    }
}

impl<'a> BlockDelta<'a> {
    /// A delta for the block with this index.
    #[inline]
    pub fn new(index: u64, delta: Delta<'a>) -> Self {
        Self { index, delta, extra: Extra::new(), presence: FieldPresence::default() }
    }

    /// The same delta, borrowing nothing.
    #[inline]
    pub fn into_owned(self) -> BlockDelta<'static> {
        let Self { index, delta, extra, presence } = self;
        BlockDelta { index, delta: delta.into_owned(), extra, presence }
    }
}

/// What a `content_block_delta` adds to its block.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More text.
    Text(Piece<'a>),
    /// More reasoning.
    Thinking(Piece<'a>),
    /// More of the JSON text of a tool's input.
    InputJson(Piece<'a>),
    /// The whole signature of a thinking block.
    Signature(Piece<'a>),
    /// One more citation of a text block.
    Citations(Arc<CitationsDelta>),
    /// Members that replace those of a `compaction` block.
    Compaction(Extra),
    /// A delta of another type.
    Unknown(Arc<Unknown>),
}

impl<'a> Delta<'a> {
    /// Its `type` on the wire.
    pub fn kind(&self) -> &str {
        match self {
            Self::Text(_) => "text_delta",
            Self::Thinking(_) => "thinking_delta",
            Self::InputJson(_) => "input_json_delta",
            Self::Signature(_) => "signature_delta",
            Self::Citations(_) => "citations_delta",
            Self::Compaction(_) => "compaction_delta",
            Self::Unknown(unknown) => &unknown.kind,
        }
    }

    /// The string of a text, thinking, input or signature delta.
    #[inline]
    pub fn piece(&self) -> Option<&Piece<'a>> {
        match self {
            Self::Text(piece)
            | Self::Thinking(piece)
            | Self::InputJson(piece)
            | Self::Signature(piece) => Some(piece),
            _ => None,
        }
    }

    /// The same delta, borrowing nothing.
    #[inline]
    pub fn into_owned(self) -> Delta<'static> {
        match self {
            Self::Text(piece) => Delta::Text(piece.into_owned()),
            Self::Thinking(piece) => Delta::Thinking(piece.into_owned()),
            Self::InputJson(piece) => Delta::InputJson(piece.into_owned()),
            Self::Signature(piece) => Delta::Signature(piece.into_owned()),
            Self::Citations(citations) => Delta::Citations(citations),
            Self::Compaction(members) => Delta::Compaction(members),
            Self::Unknown(unknown) => Delta::Unknown(unknown),
        }
    }

    #[inline(always)]
    fn read_as(tag: &str, object: OpenObject<'_>, parser: &mut Parser<'a>) -> wire::Result<Self> {
        // An event may repeat its `delta`, and then only the last one counts.
        parser.delta_string.iter_mut().for_each(|place| *place = 0..0);
        Ok(match tag {
            "text_delta" => Self::Text(Piece::read("text", object, parser)?),
            "thinking_delta" => Self::Thinking(Piece::read("thinking", object, parser)?),
            "input_json_delta" => Self::InputJson(Piece::read("partial_json", object, parser)?),
            "signature_delta" => Self::Signature(Piece::read("signature", object, parser)?),
            "citations_delta" => Self::Citations(Object::from_members(object, parser)?),
            "compaction_delta" => Self::Compaction(Object::from_members(object, parser)?),
            _ => Self::Unknown(Arc::new(Unknown::read(tag, object, parser)?)),
        })
    }
}

impl Default for Delta<'_> {
    fn default() -> Self {
        Self::Text(Piece::default())
    }
}

impl Members for Delta<'_> {
    fn members<S: MemberSink>(&self, _: bool, sink: &mut S) -> Result<(), S::Error> {
        sink.field("type", self.kind())?;
        match self {
            Self::Text(piece) => piece.members("text", sink),
            Self::Thinking(piece) => piece.members("thinking", sink),
            Self::InputJson(piece) => piece.members("partial_json", sink),
            Self::Signature(piece) => piece.members("signature", sink),
            Self::Citations(citations) => citations.members(true, sink),
            Self::Compaction(members) => members.members(true, sink),
            Self::Unknown(unknown) => unknown.extra.members(true, sink),
        }
    }
}

object!(Delta<'a>, |parser| read_tagged(parser, || None, Delta::read_as));

/// The string that a delta carries.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// The string. It is empty if the delta gave `null` or nothing.
    pub text: Cow<'a, str>,
    /// The delta's other members.
    pub extra: Extra,
}

impl<'a> Piece<'a> {
    /// A piece with no other members.
    #[inline]
    pub fn new(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), extra: Extra::new() }
    }

    #[inline]
    fn into_owned(self) -> Piece<'static> {
        Piece { text: Cow::Owned(self.text.into_owned()), extra: self.extra }
    }

    /// Reads a delta whose string is the member `key`.
    fn read(key: &str, object: OpenObject<'_>, parser: &mut Parser<'a>) -> wire::Result<Self> {
        let mut text = Cow::Borrowed("");
        let read_text = |parser: &mut Parser<'a>| {
            if parser.delta_string.is_some() {
                parser.delta_string = Some(locate_string(parser)?);
            } else {
                text = read_nullable(parser)?.unwrap_or_default();
            }
            Ok(())
        };
        let extra = object.fill_extra(Some(key), read_text, parser)?;
        Ok(Self { text, extra })
    }

    fn members<S: MemberSink>(&self, key: &str, sink: &mut S) -> Result<(), S::Error> {
        sink.field(key, &self.text)?;
        self.extra.members_except(sink, |name| name == key || name == "type")
    }
}

/// Skips a string, and gives the place between its quotes. That of `null` is `0..0`.
fn locate_string(parser: &mut Parser<'_>) -> wire::Result<Range<usize>> {
    if parser.json.null() {
        return Ok(0..0);
    }
    parser.expect(Kind::String, "a string")?;
    let start = parser.json.offset();
    Ok(start + 1..start + parser.json.skip()?.len() - 1)
}

record! {
    /// The fields of a `citations_delta`.
    pub struct CitationsDelta {
        /// The citation to append.
        pub citation: Citation = Required("citation"),
    }
}
