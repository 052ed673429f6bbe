use std::any::Any;
use std::fmt::Display;

use flashwire_protocol::{Block, Content, Json, ModelLimits, Request};
use serde::Serialize;

use crate::agent::conversation::{admit, is_blank};
use crate::{Attachment, Error};

/// What a tool gives back to the model: text, JSON or images, or a failure.
///
/// A tool can return anything that converts into it: a string, a `serde_json::Value`, blocks,
/// an [`Attachment`] or `()`. It can also return a `Result` of one of those or of anything that is
/// `Serialize`, which goes as JSON. The error is shown to the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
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

    /// The output with the middle of its text left out, if that has more than `most` bytes.
    pub(crate) fn capped(self, most: usize) -> Self {
        let length = match &self.content {
            Content::Text(text) => text.len(),
            Content::Blocks(blocks) => blocks.iter().filter_map(Block::as_text).map(str::len).sum(),
        };
        if length <= most {
            return self;
        }
        let (texts, others): (Vec<_>, Vec<_>) =
            self.content.into_blocks().into_iter().partition(|block| block.as_text().is_some());
        let text = texts.iter().filter_map(Block::as_text).collect::<Vec<_>>().join("\n");
        let head = (0..=most / 2).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
        let tail = (text.len() - most / 2..).find(|at| text.is_char_boundary(*at)).unwrap_or(head);
        let capped = format!(
            "{}\n[Bytes {head} to {tail} of {} are left out here, since the result is too long. Ask \
             for less at once.]\n{}",
            &text[..head],
            text.len(),
            &text[tail..]
        );
        let blocks: Vec<_> = [Block::text(capped)].into_iter().chain(others).collect();
        Self { content: blocks.into(), ..self }
    }

    /// Any value, as JSON unless it has a plainer form.
    fn of_value(value: impl Serialize + 'static) -> Self {
        fn convert<T: Into<ToolOutput> + 'static>(value: &mut dyn Any) -> Option<ToolOutput> {
            Some(value.downcast_mut::<Option<T>>()?.take()?.into())
        }

        // These types are `Serialize` too, so the compiler cannot tell them from the rest.
        let plain = [
            convert::<Self>,
            convert::<String>,
            convert::<&str>,
            convert::<()>,
            convert::<Json>,
            convert::<Attachment>,
            convert::<Block>,
            convert::<Vec<Block>>,
        ];
        let mut value = Some(value);
        plain.iter().find_map(|convert| convert(&mut value)).unwrap_or_else(|| Self::json(&value))
    }

    /// The output, or a failure in its place if it would have every later request refused.
    pub(crate) fn sendable(self, limits: &ModelLimits) -> Self {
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

    pub(crate) fn into_result(self, id: &str) -> Result<Block, Error> {
        Ok(match (admit(self.content)?, self.is_error) {
            // Servers refuse a failure that says nothing.
            (content, true) if is_blank(&content) => Block::tool_error(id, "The call failed."),
            (content, true) => Block::tool_error(id, content),
            (content, false) => Block::tool_result(id, content),
        })
    }
}

impl<T: Serialize + 'static, E: Display> From<Result<T, E>> for ToolOutput {
    fn from(result: Result<T, E>) -> Self {
        // The alternate form is the one in which error reports list their causes.
        result.map_or_else(|error| Self::error(format!("{error:#}")), Self::of_value)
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
