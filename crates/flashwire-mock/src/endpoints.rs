//! Token counts, models and credits.

use flashwire_protocol::{MINIMAX_M3_1_FLASH, Request};
use serde_json::{Value, json};

use crate::answer::input_tokens;
use crate::{Failure, Received};

pub(crate) fn count(request: &Request) -> Value {
    json!({"input_tokens": input_tokens(request)})
}

pub(crate) fn nested_count(request: &Request) -> Value {
    json!({"usage": {
        "input_tokens": input_tokens(request),
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }})
}

pub(crate) fn models() -> Value {
    let models = MODELS.map(|id| {
        json!({
            "id": id,
            "object": "model",
            "created": 1_767_225_600,
            "owned_by": "flashwire-mock",
            "supported_endpoint_types": ["anthropic", "openai"],
        })
    });
    json!({"success": true, "data": models})
}

pub(crate) fn page_of_models(received: &Received) -> Result<Value, Failure> {
    let position = |cursor| {
        let unknown = || Failure::invalid_params(format!("`{cursor}` names no model"));
        let find = |id| MODELS.iter().position(|&model| model == id).ok_or_else(unknown);
        received.query(cursor).map(find).transpose()
    };
    let limit = match received.query("limit").map(str::parse::<usize>) {
        None => PAGE,
        Some(Ok(limit @ 1..)) => limit.min(PAGE),
        Some(_) => return Err(Failure::invalid_params("`limit` must be a positive integer")),
    };
    let (page, has_more) = match position("before_id")? {
        Some(end) => (&MODELS[end.saturating_sub(limit)..end], end > limit),
        None => {
            let rest = &MODELS[position("after_id")?.map_or(0, |last| last + 1)..];
            (&rest[..limit.min(rest.len())], rest.len() > limit)
        }
    };
    let describe = |id| json!({"id": id, "type": "model", "display_name": id, "created_at": "2026-01-01T00:00:00Z"});
    Ok(json!({
        "data": page.iter().map(describe).collect::<Value>(),
        "first_id": page.first(),
        "last_id": page.last(),
        "has_more": has_more,
    }))
}

pub(crate) fn credits() -> Value {
    json!({"success": true, "message": "", "data": {
        "user": {"remaining_credits": 987.5, "used_credits": 12.5},
        "token": {"remaining_credits": 97.5, "used_credits": 2.5, "unlimited_credits": false},
    }})
}

const MODELS: [&str; 4] = [MINIMAX_M3_1_FLASH, "MiniMax-M3", "MiniMax-M2.7", "MiniMax-M2.5"];

/// Short whatever the `limit`, so that a client which does not turn pages is found out.
const PAGE: usize = 2;
