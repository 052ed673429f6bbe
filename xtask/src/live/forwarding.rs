//! What a gateway passes on to the model's own server, and in which shapes it answers.
//!
//! That a field is accepted proves nothing, so each probe looks for an effect of it.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use flashwire::http::Request as HttpRequest;
use flashwire::protocol::{CacheControl, Data, Detail, ModelLimits, Source, Text, Usage};
use flashwire::transport::Transport;
use flashwire::{Attachment, Block, Effort, Request};
use http_body_util::BodyExt;

use super::Server;

impl Server {
    /// The client reads both shapes, so the shape is looked at beneath it.
    pub(super) async fn count(&self) -> Result<String> {
        let prompt = Request::new(&self.blank.model).user("Hello");
        let tokens = self.client.count_tokens(&prompt).await?;
        let root = self
            .base_url
            .trim_end_matches('/')
            .trim_end_matches("/messages")
            .trim_end_matches("/v1");
        let key = std::env::var("FLASHWIRE_API_KEY").unwrap_or_default();
        let request = HttpRequest::post(format!("{root}/v1/messages/count_tokens"))
            .header("authorization", format!("Bearer {}", key.trim()))
            .header("content-type", "application/json")
            .body(Bytes::from(prompt.to_json()).into())?;
        let body = Transport::new()?.send(request).await?.collect().await?.to_bytes();
        let nested = serde_json::from_slice::<serde_json::Value>(&body)?.get("usage").is_some();
        Ok(format!(
            "{tokens} tokens, {}",
            if nested { "nested in `usage`" } else { "at the top level" }
        ))
    }

    pub(super) async fn efforts(&self) -> Result<String> {
        let mut spent = Vec::new();
        for level in ["low", "medium", "high", "xhigh", "max"] {
            let reply =
                self.client.send(&self.question().effort(level.into())).await.context(level)?;
            spent.push(format!("{level} {}", reply.usage.output_tokens.unwrap_or(0)));
        }
        let spent = format!("all five are taken (output tokens: {})", spent.join(", "));
        match self.usage(self.question().effort(Effort::from("nonsense"))).await {
            Err(refusal) => Ok(format!("{spent}; nonsense is refused: {refusal}")),
            Ok(_) => bail!("{spent}, but so is nonsense: the field may be dropped"),
        }
    }

    pub(super) async fn cache_control(&self) -> Result<String> {
        let mut rules = Text::default();
        rules.text = "Answer in one short sentence. ".repeat(200);
        rules.cache_control = Some(CacheControl::ephemeral());
        let request = self.question().system(Block::Text(rules));
        let written = self.usage(request.clone()).await?.cache_creation_input_tokens.unwrap_or(0);
        let read = self.usage(request).await?.cache_read_input_tokens.unwrap_or(0);
        // An automatic cache reports reads, but no writes.
        ensure!(
            written > 0,
            "it is taken, but no token was written; {read} were read the second time"
        );
        Ok(format!("{written} tokens written, then {read} read"))
    }

    pub(super) async fn detail(&self) -> Result<String> {
        let image = large_image()?;
        self.costs_less(image.clone().detail(Detail::Low), image.detail(Detail::High)).await
    }

    pub(super) async fn max_long_side(&self) -> Result<String> {
        let image = large_image()?;
        self.costs_less(image.clone().max_long_side_pixel(336), image).await
    }

    pub(super) async fn fps(&self, video: Option<&str>) -> Result<String> {
        let video = match video.context("not tried: it needs --video")? {
            url if url.contains("://") => Attachment::video_url(url),
            path => Attachment::from_path(path, &ModelLimits::MINIMAX_M3_1_FLASH)?,
        };
        self.costs_less(video.clone().fps(0.2), video.fps(2.0)).await
    }

    /// Broken base64 passes a gateway, and is refused by the model's own server.
    pub(super) async fn envelope(&self, streamed: bool) -> Result<String> {
        let broken = Block::image(Source::base64("image/png", Data::from_text("not base64")));
        let Err(error) =
            self.client.send(&self.blank.clone().max_tokens(1).stream(streamed).user(broken)).await
        else {
            bail!("a broken image was taken");
        };
        let place = match error.status().context(error.clone())? {
            200 => "inside a 200".to_owned(),
            status => format!("with status {status}"),
        };
        Ok(format!("{} {place}: {}", error.kind(), error.body().unwrap_or("not JSON")))
    }

    async fn costs_less(&self, cheap: Attachment, dear: Attachment) -> Result<String> {
        let about =
            |media: Attachment| self.blank.clone().user([media.into(), "What is this?".into()]);
        let cheap = self.usage(about(cheap)).await?.prompt_tokens();
        let dear = self.usage(about(dear)).await?.prompt_tokens();
        ensure!(cheap < dear, "it is taken, but has no effect: {cheap} and {dear} prompt tokens");
        Ok(format!("{cheap} prompt tokens against {dear}"))
    }

    async fn usage(&self, request: Request) -> Result<Usage> {
        Ok(self.client.send(&request.max_tokens(1)).await?.into_message().usage)
    }
}

fn large_image() -> Result<Attachment> {
    const SIDE: u32 = 1536;

    let mut file = Vec::new();
    let pixels: Vec<u8> = (0..SIDE * SIDE).map(|at| (at % SIDE / 6) as u8).collect();
    png::Encoder::new(&mut file, SIDE, SIDE).write_header()?.write_image_data(&pixels)?;
    Ok(Attachment::from_bytes(file)?)
}
