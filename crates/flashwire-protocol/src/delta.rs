//! The deltas that make up nearly all of a stream.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

use crate::wire::{
    Context, FieldPresence, MemberSink, Members, Object, Tagged, object, read_nullable,
    read_tagged, record,
};
use crate::{Citation, Extra, Unknown};

record! {
    /// The fields of a `content_block_delta` event.
    pub struct BlockDelta<'a> {
        /// The block's key in this stream. It need not be its position.
        pub index: u64 = Lenient("index"),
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
}

impl Default for Delta<'_> {
    fn default() -> Self {
        Self::Text(Piece::default())
    }
}

impl<'a> Tagged<'a> for Delta<'a> {
    fn of_type(tag: &str) -> Self {
        match tag {
            "text_delta" => Self::Text(Piece::default()),
            "thinking_delta" => Self::Thinking(Piece::default()),
            "input_json_delta" => Self::InputJson(Piece::default()),
            "signature_delta" => Self::Signature(Piece::default()),
            "citations_delta" => Self::Citations(Object::blank()),
            "compaction_delta" => Self::Compaction(Extra::new()),
            _ => Self::Unknown(Arc::new(Unknown::new(tag))),
        }
    }
}

impl<'a> Object<'a> for Delta<'a> {
    fn blank() -> Self {
        Self::default()
    }

    fn set<D: Deserializer<'a>>(
        &mut self,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error> {
        match self {
            Self::Text(piece) => piece.set("text", name, value, cx),
            Self::Thinking(piece) => piece.set("thinking", name, value, cx),
            Self::InputJson(piece) => piece.set("partial_json", name, value, cx),
            Self::Signature(piece) => piece.set("signature", name, value, cx),
            Self::Citations(citations) => citations.set(name, value, cx),
            Self::Compaction(members) => members.set(name, value, cx),
            Self::Unknown(unknown) => Arc::make_mut(unknown).extra.set(name, value, cx),
        }
    }

    fn missing(&self) -> Option<&'static str> {
        match self {
            Self::Citations(citations) => citations.missing(),
            _ => None,
        }
    }
}

impl Members for Delta<'_> {
    fn members<S: MemberSink>(&self, _: bool, sink: &mut S) -> Result<(), S::Error> {
        sink.member("type", self.kind())?;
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

object!(Delta<'a>, |de, cx| read_tagged(de, cx, None));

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

    fn set<D: Deserializer<'a>>(
        &mut self,
        key: &str,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error> {
        if name != key {
            return self.extra.set(name, value, cx);
        }
        self.text = if cx.keep_escapes {
            Cow::Borrowed(between_quotes(<&RawValue>::deserialize(value)?.get())?)
        } else {
            read_nullable(value, cx)?.unwrap_or_default()
        };
        Ok(())
    }

    fn members<S: MemberSink>(&self, key: &str, sink: &mut S) -> Result<(), S::Error> {
        sink.member(key, &self.text)?;
        self.extra.members_except(sink, |name| name == key || name == "type")
    }
}

fn between_quotes<E: Error>(json: &str) -> Result<&str, E> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(escaped) => Ok(escaped),
        None if json == "null" => Ok(""),
        None => Err(E::custom("invalid type, expected a string")),
    }
}

record! {
    /// The fields of a `citations_delta`.
    pub struct CitationsDelta {
        /// The citation to append.
        pub citation: Citation = Required("citation"),
    }
}
