use std::sync::Arc;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatRequest, ChatStreamEvent};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ModelSpec, ServiceTarget};

use crate::{Client, KEY, MODEL, OnText, QUESTION};

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    let target = ModelSpec::Target(ServiceTarget {
        model: ModelIden::from_static(AdapterKind::Anthropic, MODEL),
        endpoint: Endpoint::from_owned(format!("{url}/v1/")),
        auth: AuthData::Key(KEY.into()),
    });
    Ok(Arc::new(Genai { client: genai::Client::new()?, target }))
}

struct Genai {
    client: genai::Client,
    target: ModelSpec,
}

impl Client for Genai {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let response =
                self.client.exec_chat_stream(self.target.clone(), request(QUESTION.into()), None);
            let mut events = response.await?.stream;
            while let Some(event) = events.next().await {
                if let ChatStreamEvent::Chunk(chunk) = event? {
                    on_text(chunk.content.as_bytes());
                }
            }
            Ok(())
        })
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async {
            let reply = self.client.exec_chat(self.target.clone(), request(prompt), None).await?;
            Ok(reply.into_first_text().unwrap_or_default())
        })
    }
}

fn request(text: String) -> ChatRequest {
    ChatRequest::new(vec![ChatMessage::user(text)])
}
