//! Flashwire against programs that others wrote.

mod delivery;
mod languages;
mod mcp;
mod proxies;
mod relay;
mod sdk;
mod servers;

use anyhow::Result;
use flashwire::protocol::{StopReason, Usage};
use flashwire::{Block, MINIMAX_M3_1_FLASH, Message, Request};
use flashwire_mock::{Mock, Reply};
use serde_json::json;

use self::sdk::Sdk;

pub(crate) async fn run() -> Result<()> {
    let mock = Mock::builder().key(KEY).respond(|received| match &*received.prompt() {
        "call" => Reply::message(message_with_call()).delta_len(5),
        "cut" => Reply::message(message_with_call()).cut_after(900),
        "die" => Reply::hang_up(),
        "slow" => Reply::default().delay(std::time::Duration::from_secs(5)),
        "wide" => Reply::text("雪 🦀 \"quoted\"\n\\ \u{0} end").delta_len(1),
        _ => Reply::default(),
    });
    let mock = mock.start()?;
    let closing = delivery::start_closing_server()?;
    let servers = servers::Servers::start(mock.address(), closing)?;
    proxies::check(&servers).await?;
    delivery::a_backend_that_dies_is_asked_once(&servers, &mock).await?;
    delivery::a_crowd_has_no_stream_refused(&servers).await?;
    delivery::a_server_that_closes_fails_no_request(&servers, closing).await?;
    languages::set_up()?;
    for sdk in [Sdk::Python, Sdk::TypeScript] {
        sdk.builds_our_messages(mock.url(), KEY, &mock).await?;
        sdk.reads_what_the_writer_wrote().await?;
        relay::check(sdk, &mock).await?;
    }
    mcp::check().await
}

fn request(prompt: &str) -> Request {
    Request::new(MINIMAX_M3_1_FLASH).max_tokens(1000).user(prompt)
}

fn message_with_call() -> Message {
    let mut message = Message::new("m1", MINIMAX_M3_1_FLASH);
    message.content = vec![
        Block::thinking("The tool knows.", Some("seal".to_owned())),
        Block::text("Let me look."),
        Block::tool_use("call_1", "weather", json!({"city": "Tromsø", "days": [1, 2]})),
    ];
    (message.stop_reason, message.usage) = (Some(StopReason::ToolUse), Usage::new(20, 30));
    message
}

const KEY: &str = "sk-interop";
