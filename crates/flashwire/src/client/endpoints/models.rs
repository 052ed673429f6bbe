use std::collections::HashSet;

use flashwire_protocol::{ErrorKind, Extra};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::call::Payload;
use crate::client::Client;
use crate::error::Error;

/// A model that a provider lists.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Model {
    /// The name to put in a request.
    pub id: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// Whatever else the provider says of it.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Client {
    /// Lists the models that the key may use, from all pages.
    ///
    /// MiniMax has been seen to leave out a model that can be called.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does, and with `limit` if the pages have no end.
    pub async fn models(&self) -> Result<Vec<Model>, Error> {
        const MOST_PAGES: usize = 1000;
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

        let mut models = Vec::new();
        let mut visited = HashSet::new();
        let mut path = "/v1/models".to_owned();
        while visited.len() < MOST_PAGES && visited.insert(path.clone()) {
            let page: Page = self.call(&path, Payload::None).json().await?;
            let last_id = page.last_id.or_else(|| Some(page.data.last()?.id.clone()));
            models.extend(page.data);
            if page.has_more != Some(true) {
                return Ok(models);
            }
            let Some(last_id) = last_id else { break };
            path = format!("/v1/models?after_id={}", utf8_percent_encode(&last_id, RESERVED));
        }
        let problem =
            format!("the list of models goes round in a circle, or has over {MOST_PAGES} pages");
        Err(Error::new(ErrorKind::Limit, problem))
    }
}

/// Anthropic's shape. The OpenAI style, which EvoLink uses, is the same without the paging.
#[derive(Deserialize)]
struct Page {
    data: Vec<Model>,
    has_more: Option<bool>,
    last_id: Option<String>,
}
