//! What a careful programmer would write on reqwest, sse-core and serde_json, keeping only the text.

use std::sync::Arc;

use anyhow::Result;
use flashwire_bench::peers::{borrowed, json::SerdeJson};
use futures_util::future::BoxFuture;
use published_clients::{Client, KEY, MAX_TOKENS, MODEL, OnText, QUESTION};
use reqwest::{Response, Url};
use serde::{Deserialize, Serialize};
use sse_core::{SseDecoder, SseEvent};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    Ok(Arc::new(HandMade {
        http: reqwest::Client::new(),
        url: format!("{url}/v1/messages").parse()?,
    }))
}

struct HandMade {
    http: reqwest::Client,
    url: Url,
}

impl HandMade {
    async fn post(&self, content: &str, stream: bool) -> Result<Response> {
        let messages = [Turn { role: "user", content }];
        let body = Request { model: MODEL, max_tokens: MAX_TOKENS, messages, stream };
        let request = self.http.post(self.url.clone()).bearer_auth(KEY).json(&body);
        Ok(request.send().await?.error_for_status()?)
    }
}

impl Client for HandMade {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let mut response = self.post(QUESTION, true).await?;
            let mut decoder = SseDecoder::new();
            while let Some(mut chunk) = response.chunk().await? {
                while let Some(event) = decoder.next(&mut chunk) {
                    if let SseEvent::Message(frame) = event? {
                        borrowed::event::<SerdeJson>(&frame.data, |text| on_text(text.as_bytes()))?;
                    }
                }
            }
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async move {
            let reply: Reply = self.post(&prompt, false).await?.json().await?;
            Ok(reply.content.into_iter().filter_map(|block| block.text).collect())
        })
    }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    max_tokens: u32,
    messages: [Turn<'a>; 1],
    stream: bool,
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'a str,
    content: &'a str,
}

#[derive(Deserialize)]
struct Reply {
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}
