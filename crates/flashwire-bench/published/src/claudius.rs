use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use claudius::{
    Anthropic, ContentBlockDelta, MessageCreateParams, MessageParam, MessageStreamEvent, Model,
};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;

use crate::{Client, KEY, MAX_TOKENS, MODEL, OnText, QUESTION};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    Ok(Arc::new(Anthropic::new(Some(KEY.into()))?.with_base_url(url.into())))
}

impl Client for Anthropic {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let request = MessageCreateParams { stream: true, ..request(QUESTION.into()) };
            let mut events = pin!(self.stream(&request).await?);
            while let Some(event) = events.next().await {
                if let MessageStreamEvent::ContentBlockDelta(event) = event?
                    && let ContentBlockDelta::TextDelta(delta) = event.delta
                {
                    on_text(delta.text.as_bytes());
                }
            }
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async {
            let blocks = self.send(request(prompt)).await?.content;
            Ok(blocks.iter().filter_map(|block| block.as_text()).map(|it| &*it.text).collect())
        })
    }
}

fn request(text: String) -> MessageCreateParams {
    MessageCreateParams::new(
        MAX_TOKENS,
        vec![MessageParam::user(text)],
        Model::Custom(MODEL.into()),
    )
}
