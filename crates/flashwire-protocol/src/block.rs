//! Content blocks, which requests and replies share.

use serde_json::json;

use crate::wire::{json_text, record, tagged};
use crate::{CacheControl, Content, Extra, Json, Media, Source};

tagged! {
    /// One part of a turn or of a reply.
    pub enum Block {
        /// Text.
        Text(Text) = "text",
        /// A picture.
        Image(Media) = "image",
        /// A video.
        Video(Media) = "video",
        /// A PDF or text document.
        Document(Document) = "document",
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
        /// A call whose input did not arrive as one whole JSON object, so that it cannot be run.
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
        Self::Image(Media { source, ..Media::default() })
    }

    /// A video block.
    pub fn video(source: Source) -> Self {
        Self::Video(Media { source, ..Media::default() })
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

    pub(crate) fn spell_out(&mut self) {
        match self {
            Self::Text(block) => block.spell_out_member("text"),
            Self::Thinking(block) => block.spell_out_member("thinking"),
            Self::ToolUse(call) | Self::ServerToolUse(call) => call.spell_out_member("input"),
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
}

impl ToolUse {
    /// Whether it stands in a history for a call that was incomplete, and so must never be run.
    pub fn was_incomplete(&self) -> bool {
        self.input.as_str().starts_with(r#"{"incomplete_json":"#)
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
    /// The call as a server takes it back, which [`ToolUse::was_incomplete`] recognises.
    pub(crate) fn wrapped(&self) -> ToolUse {
        let input = json!({ "incomplete_json": self.partial_json }).into();
        ToolUse {
            id: self.tool_use_id.clone(),
            name: self.name.clone(),
            input,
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
}
