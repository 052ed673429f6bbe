//! Content blocks, which requests and replies share.

use bytes::Bytes;
use serde_json::json;

use crate::wire::{self, Object, OpenObject, Parser, json_text, record, tagged};
use crate::{CacheControl, Content, Data, Extra, Json, Media, Source};

tagged! {
    /// One part of a turn or of a reply.
    pub enum Block {
        /// Text.
        Text(Text) = "text",
        /// A picture.
        Image(Box<Media>) = "image",
        /// A video.
        Video(Box<Media>) = "video",
        /// A PDF or text document.
        Document(Box<Document>) = "document",
        /// The model's reasoning.
        Thinking(Thinking) = "thinking",
        /// Reasoning that the server encrypted.
        RedactedThinking(RedactedThinking) = "redacted_thinking",
        /// A call that the client is to run.
        ToolUse(ToolUse) = "tool_use",
        /// A call that the server runs itself.
        ServerToolUse(ToolUse) = "server_tool_use",
        /// The answer to a call.
        ToolResult(ToolResult) = "tool_result",
        /// A call whose input is not known to have come whole, so that it cannot be run.
        IncompleteToolUse(IncompleteToolUse) = "incomplete_tool_use",
    }
}

impl Block {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text { text: text.into(), ..Text::default() })
    }

    /// An image block.
    pub fn image(source: Source) -> Self {
        Self::Image(Box::new(Media { source, ..Media::default() }))
    }

    /// A video block.
    pub fn video(source: Source) -> Self {
        Self::Video(Box::new(Media { source, ..Media::default() }))
    }

    /// A document block.
    pub fn document(source: Source) -> Self {
        Self::Document(Box::new(Document { source, ..Document::default() }))
    }

    /// A document block of a PDF file's bytes.
    pub fn pdf(bytes: impl Into<Bytes>) -> Self {
        Self::document(Source::base64("application/pdf", Data::from_bytes(bytes)))
    }

    /// A document block of plain text.
    pub fn text_document(title: impl Into<String>, text: impl Into<String>) -> Self {
        let (title, source) = (Some(title.into()), Source::text(text));
        Self::Document(Box::new(Document { source, title, ..Document::default() }))
    }

    /// A thinking block.
    pub fn thinking(thinking: impl Into<String>, signature: Option<String>) -> Self {
        Self::Thinking(Thinking { thinking: thinking.into(), signature, ..Thinking::default() })
    }

    /// A call of the tool `name`.
    pub fn tool_use(
        id: impl Into<String>,
        name: impl Into<String>,
        input: impl Into<Json>,
    ) -> Self {
        let (id, name, input) = (id.into(), name.into(), input.into());
        Self::ToolUse(ToolUse { id, name, input, ..ToolUse::default() })
    }

    /// The result of the call with this id.
    pub fn tool_result(id: impl Into<String>, content: impl Into<Content>) -> Self {
        Self::ToolResult(ToolResult::new(id, content))
    }

    /// The failure of the call with this id.
    pub fn tool_error(id: impl Into<String>, content: impl Into<Content>) -> Self {
        Self::ToolResult(ToolResult { is_error: Some(true), ..ToolResult::new(id, content) })
    }

    /// A call whose input, `partial_json`, is not one whole JSON object.
    pub fn incomplete_tool_use(id: String, name: String, partial_json: String) -> Self {
        let call = IncompleteToolUse { tool_use_id: id, name, partial_json, ..Default::default() };
        Self::IncompleteToolUse(call)
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    pub(crate) fn as_thinking(&self) -> Option<&str> {
        match self {
            Self::Thinking(block) => Some(&block.thinking),
            _ => None,
        }
    }

    pub(crate) fn is_blank_text(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim_start().is_empty())
    }

    pub(crate) fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking(_) | Self::RedactedThinking(_))
    }

    /// Has `text`, `thinking` and `input` written as empty values where they were `null` or absent.
    pub(crate) fn write_empty_fields(&mut self) {
        match self {
            Self::Text(block) => block.mark_present("text"),
            Self::Thinking(block) => block.mark_present("thinking"),
            Self::ToolUse(call) | Self::ServerToolUse(call) => call.mark_present("input"),
            _ => {}
        }
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::text("")
    }
}

impl From<&str> for Block {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Block {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

json_text!(Block);

record! {
    /// The fields of a text block.
    pub struct Text {
        /// The text.
        pub text: String = Lenient("text"),
        /// The sources that support it.
        pub citations: Option<Vec<Citation>> = Optional("citations"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
}

record! {
    /// A source that supports a text. Where in the source it lies depends on `kind`, and is in `extra`.
    pub struct Citation {
        /// `char_location`, `page_location`, `web_search_result_location` and so on.
        pub kind: String = Lenient("type"),
        /// The words that are cited.
        pub cited_text: Option<String> = Optional("cited_text"),
        /// Which of the request's documents is cited.
        pub document_index: Option<u64> = Optional("document_index"),
        /// That document's title.
        pub document_title: Option<String> = Optional("document_title"),
        /// The address of a cited page.
        pub url: Option<String> = Optional("url"),
        /// The title of a cited page or search result.
        pub title: Option<String> = Optional("title"),
    }
}

record! {
    /// The fields of a document block.
    pub struct Document {
        /// Where the document is.
        pub source: Source = Required("source"),
        /// Its title.
        pub title: Option<String> = Optional("title"),
        /// Background that the model reads but does not cite.
        pub context: Option<String> = Optional("context"),
        /// `{"enabled":true}` asks for citations.
        pub citations: Option<Json> = Optional("citations"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
}

record! {
    /// The fields of a thinking block, which goes back to the server unchanged.
    pub struct Thinking {
        /// The reasoning.
        pub thinking: String = Lenient("thinking"),
        /// The server's opaque seal on it.
        pub signature: Option<String> = Optional("signature"),
    }
}

record! {
    /// The fields of a redacted thinking block, which goes back to the server unchanged.
    pub struct RedactedThinking {
        /// The encrypted reasoning.
        pub data: String = Lenient("data"),
    }
}

record! {
    /// A call of a tool.
    pub struct ToolUse {
        /// What the result must name.
        pub id: String = Required("id"),
        /// The tool.
        pub name: String = Required("name"),
        /// The arguments.
        pub input: Json = Lenient("input"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
    private stand_in: StandIn;
}

impl ToolUse {
    /// Whether [`Message::to_turn`](crate::Message::to_turn) made it in place of an incomplete call,
    /// so that it must never be run. The mark is in memory only, and is not written as JSON.
    pub fn is_stand_in(&self) -> bool {
        self.stand_in.0
    }
}

/// It is no part of the value, so a history equals itself after it was saved and loaded.
#[derive(Clone, Default)]
pub(crate) struct StandIn(bool);

impl PartialEq for StandIn {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

record! {
    /// The answer to a call.
    pub struct ToolResult {
        /// The call's id.
        pub tool_use_id: String = Required("tool_use_id"),
        /// Text, or blocks of text and images.
        pub content: Option<Content> = Optional("content"),
        /// Whether the call failed.
        pub is_error: Option<bool> = Optional("is_error"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
}

impl ToolResult {
    fn new(id: impl Into<String>, content: impl Into<Content>) -> Self {
        Self { tool_use_id: id.into(), content: Some(content.into()), ..Self::default() }
    }
}

record! {
    /// A call that cannot be run. It never goes on the wire: see [`Message::to_turn`](crate::Message::to_turn).
    pub struct IncompleteToolUse {
        /// The call's id.
        pub tool_use_id: String = Required("tool_use_id"),
        /// The tool.
        pub name: String = Required("name"),
        /// The input as far as it came, unrepaired.
        pub partial_json: String = Lenient("partial_json"),
    }
}

impl IncompleteToolUse {
    /// The call as a server takes it back.
    pub(crate) fn wrapped(&self) -> ToolUse {
        let input = json!({ "incomplete_json": self.partial_json }).into();
        ToolUse {
            id: self.tool_use_id.clone(),
            name: self.name.clone(),
            input,
            stand_in: StandIn(true),
            ..ToolUse::default()
        }
    }
}

/// A block, source, delta or event of a type that has no struct of its own.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Unknown {
    /// Its `type`.
    pub kind: String,
    /// Its other members.
    pub extra: Extra,
}

impl Unknown {
    /// One of the type `kind`, with no other members yet.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), extra: Extra::new() }
    }

    pub(crate) fn read(
        kind: &str,
        object: OpenObject<'_>,
        parser: &mut Parser<'_>,
    ) -> wire::Result<Self> {
        Ok(Self { kind: kind.to_owned(), extra: Extra::from_members(object, parser)? })
    }
}
