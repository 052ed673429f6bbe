use std::sync::Arc;

use anyhow::Result;
use flashwire::protocol::{Content, Data, Source};
use flashwire::{Block, Provider, Request};
use futures_util::future::BoxFuture;
use published_clients::{Client, KEY, MAX_TOKENS, MODEL, OnText, QUESTION};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    Ok(Arc::new(Flashwire(connect(url)?)))
}

/// EvoLink's preset, so that requests are checked against the model's limits.
pub fn connect(url: &str) -> Result<flashwire::Client> {
    Ok(flashwire::Client::builder().provider(Provider::evolink()).base_url(url).key(KEY).build()?)
}

pub fn request(content: impl Into<Content>) -> Request {
    Request::new(MODEL).max_tokens(MAX_TOKENS.into()).user(content)
}

struct Flashwire(flashwire::Client);

impl Client for Flashwire {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let mut stream = self.0.stream(&request(QUESTION)).await?;
            while let Some(event) = stream.next().await? {
                if let Some(text) = event.text() {
                    on_text(text.as_bytes());
                }
            }
            stream.finish().await?;
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async { Ok(self.0.send(&request(prompt).stream(false)).await?.answer()?) })
    }

    fn show(&self, base64: String) -> BoxFuture<'_, Result<String>> {
        let video = Block::video(Source::base64("video/mp4", Data::from_text(base64)));
        Box::pin(async { Ok(self.0.send(&request(video).stream(false)).await?.answer()?) })
    }
}
