//! A tool's result, from MCP's form to the model's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flashwire::{Attachment, Block, ToolOutput};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

pub(crate) fn convert(result: CallToolResult) -> ToolOutput {
    let mut blocks: Vec<Block> = result.content.into_iter().map(block).collect();
    if let Some(structured) =
        result.structured_content.filter(|it| !it.is_null() && !is_repeated(it, &blocks))
    {
        blocks.push(Block::text(structured.to_string()));
    }
    match result.is_error {
        Some(true) => ToolOutput::error(blocks),
        _ if blocks.is_empty() => ().into(),
        _ => ToolOutput::new(blocks),
    }
}

fn block(content: ContentBlock) -> Block {
    match content {
        ContentBlock::Text(text) => Block::text(text.text),
        ContentBlock::Image(image) => binary(&image.data, &image.mime_type),
        ContentBlock::Audio(audio) => left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => Block::text(format!("{}: {}", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Block::text(format!("{uri}:\n{text}"))
            }
            ResourceContents::BlobResourceContents { uri, blob, .. } => binary(&blob, &uri),
            _ => left_out("a resource"),
        },
        _ => left_out("an unknown kind"),
    }
}

/// Goes by the bytes, since one mislabelled image would have every later request refused.
fn binary(base64: &str, what: &str) -> Block {
    let media = STANDARD.decode(base64).ok().and_then(|bytes| Attachment::from_bytes(bytes).ok());
    media.filter(|media| !media.is_video()).map_or_else(|| left_out(what), Block::from)
}

fn left_out(what: &str) -> Block {
    Block::text(format!("[The tool gave content that cannot be shown: {what}]"))
}

/// Most servers send their structured content as text too. The Python SDK does so without the
/// member `result`, in which it wraps whatever is no object.
fn is_repeated(structured: &Value, blocks: &[Block]) -> bool {
    let is = |text: &str, value: &Value| {
        value.as_str() == Some(text) || text.parse::<Value>().is_ok_and(|parsed| parsed == *value)
    };
    let texts: Vec<&str> = blocks.iter().filter_map(Block::as_text).collect();
    let wrapped = structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result"));
    let is_item_by_item = wrapped.and_then(Value::as_array).is_some_and(|items| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| is(text, item))
    });
    is_item_by_item
        || texts.iter().any(|text| [structured].into_iter().chain(wrapped).any(|it| is(text, it)))
}
