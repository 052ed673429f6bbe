use std::sync::Arc;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use rig_core::Model;
use rig_core::completion::CompletionRequest;
use rig_core::providers::anthropic::{AnthropicConfig, Messages};
use rig_core::streaming::{Item, StreamEvent};

use crate::{Client, KEY, MAX_TOKENS, MODEL, OnText, QUESTION};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    Ok(Arc::new(AnthropicConfig::new(KEY).with_base_url(url).client().completion(MODEL)))
}

impl Client for Model<Messages> {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let mut events = self.stream(request(QUESTION.into()))?;
            while let Some(item) = events.next().await {
                if let Item::Event(StreamEvent::Text { text, .. }) = item? {
                    on_text(text.as_bytes());
                }
            }
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async { Ok(self.call(request(prompt)).await?.text()) })
    }
}

fn request(text: String) -> CompletionRequest {
    CompletionRequest::new(text).max_tokens(u64::from(MAX_TOKENS))
}
