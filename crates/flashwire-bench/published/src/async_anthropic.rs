use std::sync::Arc;

use anyhow::Result;
use async_anthropic::types::{
    ContentBlockDelta, CreateMessagesRequest, CreateMessagesRequestBuilder, Message,
    MessageContent, MessageRole, MessagesStreamEvent, Text,
};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;

use crate::{Client, KEY, MODEL, OnText, QUESTION};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    let mut builder = async_anthropic::Client::builder();
    Ok(Arc::new(builder.base_url(url).api_key(KEY).version("2023-06-01").build()?))
}

impl Client for async_anthropic::Client {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let mut events = self.messages().create_stream(request(QUESTION.into())?).await;
            while let Some(event) = events.next().await {
                if let MessagesStreamEvent::ContentBlockDelta { delta, .. } = event?
                    && let ContentBlockDelta::TextDelta { text } = delta
                {
                    on_text(text.as_bytes());
                }
            }
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async {
            let blocks =
                self.messages().create(request(prompt)?).await?.content.unwrap_or_default();
            Ok(blocks.iter().filter_map(MessageContent::as_text).map(|it| &*it.text).collect())
        })
    }
}

fn request(text: String) -> Result<CreateMessagesRequest> {
    // The turn goes in afterwards, since the builder would copy it.
    let mut request = CreateMessagesRequestBuilder::default().model(MODEL).messages([]).build()?;
    request.messages.push(Message { role: MessageRole::User, content: Text { text }.into() });
    Ok(request)
}
