//! Conversations, the tool loop and typed answers.

mod answers;
mod compaction;
mod control;
mod conversation;
#[cfg(feature = "schemars")]
mod extract;
mod failover;
mod random_runs;
mod results;
mod run;
mod saved;
#[cfg(feature = "schemars")]
mod typed_tools;

use flashwire::protocol::{Json, Role, Tool, Turn, Usage};
use flashwire::{
    Block, Client, Conversation, MINIMAX_M3_1_FLASH, Message, Provider, Request, ToolOutput, Tools,
};
use flashwire_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{self, KEY, NOBODY, hello};

fn serve(script: impl IntoIterator<Item = Reply>) -> (Mock, Client) {
    let mock = support::mock(script);
    let client = client_of(Provider::evolink().base_url(mock.url()));
    (mock, client)
}

fn client_of(provider: Provider) -> Client {
    let client = Client::builder().provider(provider).key(KEY).build().unwrap();
    client.with(|options| options.retries(0))
}

/// A provider for tests that send nothing.
fn provider() -> Provider {
    Provider::custom(NOBODY)
}

fn started() -> Conversation {
    Conversation::new(hello()).unwrap()
}

fn message(stop_reason: &str, blocks: impl IntoIterator<Item = Block>) -> Message {
    let mut message = Message::new("msg", MINIMAX_M3_1_FLASH);
    message.content.extend(blocks);
    message.stop_reason = Some(stop_reason.into());
    message.usage = Usage::new(10, 5);
    message
}

fn call(id: &str, name: &str) -> Block {
    Block::tool_use(id, name, Json::default())
}

fn incomplete(id: &str, name: &str) -> Block {
    Block::incomplete_tool_use(id.to_owned(), name.to_owned(), r#"{"path":"a"#.to_owned())
}

/// A reply that calls the tool `t` once for each id.
fn calls_to_t(ids: &[&str]) -> Reply {
    Reply::message(message("tool_use", ids.iter().map(|id| call(id, "t"))))
}

/// The one tool `t`, which always gives this output.
fn giving(output: impl Into<ToolOutput>) -> Tools {
    let output = output.into();
    Tools::new().add_raw(definition("t"), move |_| std::future::ready(output.clone()))
}

fn definition(name: &str) -> Tool {
    Tool::new(name, "A tool.", json!({"type": "object"}))
}

fn sent(mock: &Mock) -> Vec<Request> {
    mock.requests().into_iter().map(|received| received.request.unwrap()).collect()
}

fn pending(conversation: &Conversation) -> Vec<&str> {
    conversation.pending_calls().map(|call| call.id.as_str()).collect()
}

/// The turns in short: `?id` is a call, `=id` its result and `!id` its failure.
fn outline(turns: &[Turn]) -> String {
    let turn = |turn: &Turn| {
        let blocks = turn.content.clone().into_blocks().into_iter().map(|block| match block {
            Block::Text(text) => text.text,
            Block::ToolUse(call) => format!("?{}", call.id),
            Block::ToolResult(it) if it.is_error == Some(true) => format!("!{}", it.tool_use_id),
            Block::ToolResult(it) => format!("={}", it.tool_use_id),
            other => other.kind().to_owned(),
        });
        let speaker = if turn.role == Role::User { "U" } else { "A" };
        format!("{speaker}[{}]", blocks.collect::<Vec<_>>().join(" "))
    };
    turns.iter().map(turn).collect::<Vec<_>>().join(" ")
}

/// The text of the last result of the call `id`.
#[track_caller]
fn result_of(turns: &[Turn], id: &str) -> String {
    let mut blocks = turns.iter().rev().flat_map(|turn| turn.content.blocks());
    let result = blocks.find_map(|block| match block {
        Block::ToolResult(result) if result.tool_use_id == id => result.content.as_ref(),
        _ => None,
    });
    result.expect("the call has a result").text()
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}
