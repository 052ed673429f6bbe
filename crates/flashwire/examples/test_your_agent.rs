//! Testing an agent with the mock: script the model's side, then look at what the agent sent.
//!
//! `cargo run --example test_your_agent`. In your project, `main` would be a `#[tokio::test]`.

use std::error::Error;

use flashwire::{Block, Client, Conversation, ErrorKind, MINIMAX_M3_1_FLASH, Provider, Tools};
use flashwire_mock::{Mock, Reply};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Order {
    number: u32,
}

/// The agent under test. It takes its client, so that a test can give it another.
async fn support(client: &Client, question: &str) -> Result<String, flashwire::Error> {
    let tools = Tools::new().add("track", "Where an order is", |order: Order| async move {
        if order.number == 7 { Ok("In Oslo") } else { Err("no such order") }
    });
    let request = client.provider().request(MINIMAX_M3_1_FLASH).user(question);
    client.run(&mut Conversation::new(request)?, &tools).await?.answer()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mock = Mock::start()?;
    let provider = Provider::custom(mock.url()).scripted();
    let client = Client::builder().provider(provider).key("test").build()?;

    // The tool's results and its failures both reach the model.
    mock.push(Reply::blocks([
        Block::tool_use("known", "track", json!({"number": 7})),
        Block::tool_use("unknown", "track", json!({"number": 8})),
    ]));
    mock.push(Reply::text("Order 7 is in Oslo."));
    assert_eq!(support(&client, "Where are orders 7 and 8?").await?, "Order 7 is in Oslo.");
    let second = mock.requests().remove(1).request.ok_or("not a Messages request")?;
    assert_eq!(
        second.messages[2].content.blocks(),
        [Block::tool_result("known", "In Oslo"), Block::tool_error("unknown", "no such order")]
    );

    // A reply that breaks off is an error, not a short answer.
    mock.push(Reply::text("Your refund is on its way.").cut_after(500));
    let outcome = support(&client, "And my refund?").await;
    assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Truncated));

    println!("The agent passed.");
    Ok(())
}
