//! serde as clients use it: tagged enums that own their fields.

#![expect(dead_code, reason = "a client parses these fields, though no check reads them")]

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Framing, JsonCrate};
use crate::Sink;
use crate::inputs::ReplySummary;

/// Gives the thinking and the text to `sink`.
pub fn events(framing: Framing, chunks: Vec<Bytes>, sink: &mut Sink) -> Result<()> {
    framing.frames(chunks, |_, data| {
        if let Event::ContentBlockDelta { delta, .. } = serde_json::from_str(data)?
            && let Delta::TextDelta { text } | Delta::ThinkingDelta { thinking: text } = delta
        {
            sink.take(&text);
        }
        Ok(())
    })
}

pub fn message<J: JsonCrate>(framing: Framing, chunks: Vec<Bytes>) -> Result<Message> {
    let (mut message, mut input) = (Message::default(), String::new());
    framing.frames(chunks, |_, data| match data {
        "[DONE]" => Ok(()),
        _ => message.apply::<J>(J::read(data)?, &mut input),
    })?;
    Ok(message)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    id: String,
    role: String,
    model: String,
    content: Vec<Block>,
    stop_reason: Option<String>,
    stop_sequence: Option<String>,
    usage: Usage,
}

impl Message {
    pub fn outcome(self) -> ReplySummary {
        let output_tokens = self.usage.output_tokens.unwrap_or(0);
        let mut outcome = ReplySummary { output_tokens, ..ReplySummary::default() };
        for block in self.content {
            match block {
                Block::Text { text, .. } => outcome.text += &text,
                Block::Thinking { thinking, .. } => outcome.thinking += &thinking,
                Block::ToolUse { input, .. } => outcome.inputs.push(input),
                _ => {}
            }
        }
        outcome
    }

    fn apply<J: JsonCrate>(&mut self, event: Event, json: &mut String) -> Result<()> {
        match event {
            Event::MessageStart { message } => *self = message,
            Event::ContentBlockStart { content_block, .. } => self.content.push(content_block),
            Event::ContentBlockDelta { index, delta } => match (self.block(index)?, delta) {
                (Block::Text { text, .. }, Delta::TextDelta { text: more })
                | (
                    Block::Thinking { thinking: text, .. },
                    Delta::ThinkingDelta { thinking: more },
                ) => {
                    text.push_str(&more);
                }
                (Block::Thinking { signature, .. }, Delta::SignatureDelta { signature: new }) => {
                    *signature = Some(new);
                }
                (Block::Text { citations, .. }, Delta::CitationsDelta { citation }) => {
                    citations.get_or_insert_default().push(citation);
                }
                (_, Delta::InputJsonDelta { partial_json }) => json.push_str(&partial_json),
                _ => {}
            },
            Event::ContentBlockStop { index } if !json.is_empty() => {
                if let Block::ToolUse { input, .. } | Block::ServerToolUse { input, .. } =
                    self.block(index)?
                {
                    *input = J::read(json)?;
                }
                json.clear();
            }
            Event::MessageDelta { delta, usage } => {
                (self.stop_reason, self.stop_sequence) = (delta.stop_reason, delta.stop_sequence);
                self.usage.input_tokens = usage.input_tokens.or(self.usage.input_tokens);
                self.usage.output_tokens = usage.output_tokens.or(self.usage.output_tokens);
            }
            _ => {}
        }
        Ok(())
    }

    fn block(&mut self, index: usize) -> Result<&mut Block> {
        self.content.get_mut(index).context("no block has this index")
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Message,
    },
    ContentBlockStart {
        index: usize,
        content_block: Block,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta,
    },
    ContentBlockStop {
        index: usize,
    },
    MessageDelta {
        delta: Ending,
        #[serde(default)]
        usage: Usage,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
        citations: Option<Vec<Value>>,
    },
    Thinking {
        thinking: String,
        signature: Option<String>,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ServerToolUse {
        id: String,
        name: String,
        input: Value,
    },
    // A client has to send these back, so it cannot drop them.
    #[serde(untagged)]
    Other(Map<String, Value>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "these are their names on the wire")]
enum Delta {
    TextDelta {
        text: String,
    },
    ThinkingDelta {
        thinking: String,
    },
    SignatureDelta {
        signature: String,
    },
    InputJsonDelta {
        partial_json: String,
    },
    CitationsDelta {
        citation: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Ending {
    stop_reason: Option<String>,
    stop_sequence: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
}
