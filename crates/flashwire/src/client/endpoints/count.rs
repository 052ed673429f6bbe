use flashwire_protocol::{Extra, RawRequest, Request, Usage};
use serde::Deserialize;

use crate::call::Payload;
use crate::client::Client;
use crate::client::stream::with_query;
use crate::error::Error;

impl Client {
    /// Counts the tokens of a request's prompt, without running the model.
    ///
    /// Fields that only steer generation are left out, since Anthropic refuses them here. EvoLink
    /// does not document this endpoint.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does, and with `not_found` on a server that cannot count.
    pub async fn count_tokens(&self, request: &Request) -> Result<u64, Error> {
        let mut prompt = Request::new(&request.model);
        prompt.messages.clone_from(&request.messages);
        prompt.system.clone_from(&request.system);
        prompt.tools.clone_from(&request.tools);
        prompt.tool_choice.clone_from(&request.tool_choice);
        prompt.thinking.clone_from(&request.thinking);
        prompt.output_config.clone_from(&request.output_config);
        prompt.cache_control.clone_from(&request.cache_control);
        prompt.extra.clone_from(&request.extra);

        let mut options = self.options().clone();
        options.body_fields = Extra::new();
        let body = Payload::Json(self.provider().encode(&prompt, &options)?);
        let Count(tokens) = self.call(PATH, body).json().await?;
        Ok(tokens)
    }

    /// As [`count_tokens`](Self::count_tokens), for a request's bytes as they are.
    ///
    /// # Errors
    ///
    /// As there.
    pub async fn count_tokens_raw(
        &self,
        request: &RawRequest,
        query: Option<&str>,
    ) -> Result<u64, Error> {
        let path = with_query(PATH, query);
        let Count(tokens) = self.call(&path, self.raw_payload(request)?).json().await?;
        Ok(tokens)
    }
}

const PATH: &str = "/v1/messages/count_tokens";

#[derive(Deserialize)]
#[serde(try_from = "EitherShape")]
struct Count(u64);

/// Anthropic gives the count at the top; MiniMax nests it.
#[derive(Deserialize)]
struct EitherShape {
    input_tokens: Option<u64>,
    usage: Option<Usage>,
}

impl TryFrom<EitherShape> for Count {
    type Error = &'static str;

    fn try_from(answer: EitherShape) -> Result<Self, Self::Error> {
        let nested = answer.usage.filter(|usage| usage.input_tokens.is_some());
        let count = answer.input_tokens.or(nested.map(|usage| usage.prompt_tokens()));
        count.map(Self).ok_or("missing field `input_tokens`")
    }
}
