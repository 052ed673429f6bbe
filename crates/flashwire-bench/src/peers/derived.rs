//! Requests and replies in derived structs at their fastest: flat, and dropping what they do not know.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiter::Jiter;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use sonic_rs::JsonValueTrait;

/// `Raw` holds free-form JSON.
#[derive(Deserialize, Serialize)]
pub struct Request<Raw> {
    model: String,
    max_tokens: u64,
    system: Vec<Block<Raw>>,
    tools: Vec<Tool<Raw>>,
    messages: Vec<Turn<Raw>>,
}

#[derive(Deserialize, Serialize)]
struct Tool<Raw> {
    name: String,
    description: String,
    input_schema: Raw,
}

#[derive(Deserialize, Serialize)]
struct Turn<Raw> {
    role: Role,
    content: Content<Raw>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<Raw> {
    Text(String),
    Blocks(Vec<Block<Raw>>),
}

/// A derived `untagged` would buffer the whole value first.
impl<'de, Raw: Deserialize<'de>> Deserialize<'de> for Content<Raw> {
    fn deserialize<D: Deserializer<'de>>(de: D) -> Result<Self, D::Error> {
        struct Either<Raw>(PhantomData<Raw>);

        impl<'de, Raw: Deserialize<'de>> Visitor<'de> for Either<Raw> {
            type Value = Content<Raw>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or blocks")
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Content::Text(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(seq)).map(Content::Blocks)
            }
        }

        de.deserialize_any(Either(PhantomData))
    }
}

/// Every kind of block in one struct, since a tagged enum would buffer too.
#[derive(Deserialize, Serialize)]
struct Block<Raw> {
    #[serde(rename = "type")]
    kind: BlockKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_use_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Raw>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum BlockKind {
    Text,
    Thinking,
    ToolUse,
    ToolResult,
}

/// The members of the reply on EvoLink's page.
#[derive(Deserialize, Serialize)]
pub struct Reply<Raw> {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    role: Role,
    model: String,
    content: Vec<Block<Raw>>,
    usage: Usage,
    stop_reason: String,
    base_resp: BaseResp,
}

#[derive(Deserialize, Serialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens_details: OutputTokensDetails,
}

#[derive(Deserialize, Serialize)]
struct OutputTokensDetails {
    thinking_tokens: u64,
}

#[derive(Deserialize, Serialize)]
struct BaseResp {
    status_code: i64,
    status_msg: String,
}

/// Ways to check a request's body, and to read its model.
pub const MODEL_READERS: [(&str, ReadModel); 4] = [
    ("jiter's skip", model_by_skipping),
    ("sonic-rs's get", |body| {
        Ok(sonic_rs::get(body, ["model"])?.as_str().context("no model")?.into())
    }),
    ("sonic-rs, borrowed", |body| Ok(sonic_rs::from_slice::<OnlyModel>(body)?.model.into())),
    ("serde_json, borrowed", |body| Ok(serde_json::from_slice::<OnlyModel>(body)?.model.into())),
];

type ReadModel = fn(&Bytes) -> Result<String>;

#[derive(Deserialize)]
struct OnlyModel<'a> {
    #[serde(borrow)]
    model: Cow<'a, str>,
}

fn model_by_skipping(body: &Bytes) -> Result<String> {
    let (mut json, mut model) = (Jiter::new(body), String::new());
    let mut is_model = json.next_object()?.map(|name| name == "model");
    while let Some(wanted) = is_model {
        if wanted {
            model = json.next_str()?.to_owned();
        } else {
            json.next_skip()?;
        }
        is_model = json.next_key()?.map(|name| name == "model");
    }
    json.finish()?;
    Ok(model)
}
