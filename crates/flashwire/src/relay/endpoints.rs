//! The other endpoints that SDKs call, in Anthropic's shapes whatever the upstream's are.

use serde_json::json;

use super::body::json;
use super::{Forwarded, Response};
use crate::Client;

impl Client {
    /// Forwards a request to `/v1/messages/count_tokens`, as [`relay`](Self::relay) does.
    pub async fn relay_count_tokens(&self, request: impl Into<Forwarded>) -> Response {
        let request = request.into();
        let client = self.with(|options| request.apply(options));
        match client.count_tokens_raw(&request.body, request.query()).await {
            Ok(tokens) => json(json!({ "input_tokens": tokens }).to_string()),
            Err(error) => self.relay_failure(&error),
        }
    }

    /// Answers `/v1/models` with all of the upstream's models on one page.
    pub async fn relay_models(&self) -> Response {
        let mut models = match self.models().await {
            Ok(models) => models,
            Err(error) => return self.relay_failure(&error),
        };
        for model in &mut models {
            model.display_name.get_or_insert_with(|| model.id.clone());
            // Anthropic gives the epoch too, for a date that it does not know.
            for (name, value) in [("type", "model"), ("created_at", "1970-01-01T00:00:00Z")] {
                if model.extra.get(name).is_none() {
                    model.extra.insert(name, json!(value));
                }
            }
        }
        let [first, last] = [models.first(), models.last()].map(|it| it.map(|model| &model.id));
        json(
            json!({"data": models, "has_more": false, "first_id": first, "last_id": last})
                .to_string(),
        )
    }
}
