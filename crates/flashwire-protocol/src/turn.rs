//! The turns of a conversation.

use flashwire_json::Kind;
use serde::{Serialize, Serializer};

use crate::Block;
use crate::wire::{self, JsonWriter, Parser, Read, Write, deserialize, json_text, names, record};

record! {
    /// One entry of a request's `messages`.
    pub struct Turn {
        /// Who speaks.
        pub role: Role = Required("role"),
        /// What they say.
        pub content: Content = Lenient("content"),
    }
}

impl Turn {
    /// A turn of any role.
    pub fn new(role: Role, content: impl Into<Content>) -> Self {
        Self { role, content: content.into(), ..Self::default() }
    }

    /// A turn of the user's.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// A turn of the model's.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

json_text!(Turn);

names! {
    /// Who speaks a turn.
    #[derive(Default)]
    pub enum Role {
        /// The user, or the results of tools.
        User = "user",
        /// The model.
        #[default]
        Assistant = "assistant",
        /// Instructions in mid-conversation, which only some servers take.
        System = "system",
    }
}

/// A plain string or a list of blocks. Each keeps its form on the wire.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::exhaustive_enums, reason = "the protocol has these two forms")]
pub enum Content {
    /// A plain string.
    Text(String),
    /// A list of blocks.
    Blocks(Vec<Block>),
}

impl Content {
    /// The blocks. A plain string has none.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::Text(_) => &[],
            Self::Blocks(blocks) => blocks,
        }
    }

    /// The content as blocks. A plain string becomes one text block.
    pub fn into_blocks(self) -> Vec<Block> {
        match self {
            Self::Text(text) => vec![Block::text(text)],
            Self::Blocks(blocks) => blocks,
        }
    }

    /// All of the text, joined.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Blocks(blocks) => blocks.iter().filter_map(Block::as_text).collect(),
        }
    }
}

impl Default for Content {
    fn default() -> Self {
        Self::Blocks(Vec::new())
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Block> for Content {
    fn from(block: Block) -> Self {
        Self::Blocks(vec![block])
    }
}

impl From<Vec<Block>> for Content {
    fn from(blocks: Vec<Block>) -> Self {
        Self::Blocks(blocks)
    }
}

impl<const N: usize> From<[Block; N]> for Content {
    fn from(blocks: [Block; N]) -> Self {
        Self::Blocks(blocks.into())
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.serialize(serializer),
            Self::Blocks(blocks) => blocks.serialize(serializer),
        }
    }
}

impl Write for Content {
    fn write(&self, out: &mut JsonWriter) {
        match self {
            Self::Text(text) => text.write(out),
            Self::Blocks(blocks) => blocks.write(out),
        }
    }
}

impl Read<'_> for Content {
    fn read(parser: &mut Parser<'_>) -> wire::Result<Self> {
        match parser.json.peek()? {
            Kind::String => Read::read(parser).map(Self::Text),
            Kind::Array => Read::read(parser).map(Self::Blocks),
            _ => Err(parser.wrong_type("a string or an array of blocks")),
        }
    }
}

deserialize!(Content);
