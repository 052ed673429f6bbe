use std::fmt::Display;

use flashwire_protocol::{Block, Content, Json, ModelLimits, Request};
use serde::Serialize;

use super::history::{admit, is_blank};
use crate::{Attachment, Error};

/// What a tool gives back to the model: text, JSON or images, or a failure.
///
/// A tool can return anything that converts into it: a string, a `serde_json::Value`, blocks,
/// an [`Attachment`], `()`, or a `Result` of one of those, whose error is shown to the model.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    content: Content,
    is_error: bool,
}

impl ToolOutput {
    /// A success: text, or blocks of text and images.
    pub fn new(content: impl Into<Content>) -> Self {
        Self { content: content.into(), is_error: false }
    }

    /// A failure, with what the model should know of it.
    pub fn error(content: impl Into<Content>) -> Self {
        Self { content: content.into(), is_error: true }
    }

    /// A value as JSON text, or a failure if it has no JSON form.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_string(value).into()
    }

    /// What the model is shown.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The output, or a failure in its place if it would have every later request refused.
    pub(super) fn sendable(self, limits: &ModelLimits) -> Self {
        let checked = admit(self.content).and_then(|content| {
            let mut probe = Request::default().user(content);
            probe.check(limits)?;
            limits.check_body(probe.encode(&probe.extra).length())?;
            Ok(probe.messages.remove(0).content)
        });
        match checked {
            Ok(content) => Self { content, ..self },
            Err(error) => {
                Self::error(format!("The tool ran, but its result cannot be sent: {error}"))
            }
        }
    }

    pub(super) fn into_result(self, id: &str) -> Result<Block, Error> {
        Ok(match (admit(self.content)?, self.is_error) {
            // Servers refuse a failure that says nothing.
            (content, true) if is_blank(&content) => Block::tool_error(id, "The call failed."),
            (content, true) => Block::tool_error(id, content),
            (content, false) => Block::tool_result(id, content),
        })
    }
}

impl<T: Into<Self>, E: Display> From<Result<T, E>> for ToolOutput {
    fn from(result: Result<T, E>) -> Self {
        // The alternate form is the one in which error reports list their causes.
        result.map_or_else(|error| Self::error(format!("{error:#}")), Into::into)
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::new("Done.")
    }
}

impl From<serde_json::Value> for ToolOutput {
    fn from(value: serde_json::Value) -> Self {
        Self::json(&value)
    }
}

impl From<Json> for ToolOutput {
    fn from(value: Json) -> Self {
        Self::new(value.as_str())
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Attachment> for ToolOutput {
    fn from(attachment: Attachment) -> Self {
        Self::new(attachment)
    }
}

impl From<Block> for ToolOutput {
    fn from(block: Block) -> Self {
        Self::new(block)
    }
}

impl From<Vec<Block>> for ToolOutput {
    fn from(blocks: Vec<Block>) -> Self {
        Self::new(blocks)
    }
}
