//! A typed answer. The mock's first one is wrong, so the client asks again.
//!
//! `cargo run --example extract -- [--live] [TEXT]`

mod common;

use std::error::Error;

use flashwire::{Effort, MINIMAX_M3_1_FLASH};
use flashwire_mock::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Invoice {
    vendor: String,
    /// The total, in cents.
    cents: u64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (client, _mock) = common::connect([
        Reply::tool_call("give_answer", json!({"vendor": "Acme", "cents": "$12.50"})),
        Reply::tool_call("give_answer", json!({"vendor": "Acme", "cents": 1250})),
    ])?;
    let text = common::argument().unwrap_or_else(|| "Acme bills you $12.50 for one anvil.".into());
    let request = client.provider().request(MINIMAX_M3_1_FLASH).effort(Effort::Low).user(text);

    let invoice: Invoice = client.extract(&request).await?;
    println!("{} cents to {}", invoice.cents, common::printable(&invoice.vendor));
    Ok(())
}
