//! A gateway on axum that lets its customers in, chooses their model, and bills what they use.
//!
//! It calls itself once. With `--serve` it then stays up, and with `--live` it forwards to EvoLink.

#[expect(dead_code, reason = "other examples use the rest")]
mod common;
mod serving;

use std::error::Error as StdError;

use axum::extract::{Request, State};
use axum::{Router, routing::post};
use flashwire::{Client, Error, ErrorKind, MINIMAX_M3_1_FLASH, Receipt, relay};

async fn messages(State(client): State<Client>, request: Request) -> relay::Response {
    let Some(customer) = customer_of(&request) else {
        return relay::failure(&Error::new(ErrorKind::Authentication, "unknown key"));
    };
    let mut request = match relay::receive(request, 64 << 20).await {
        Ok(request) => request,
        Err(error) => return relay::failure(&error),
    };
    if request.body().model() == "default" {
        request.body_mut().set("model", MINIMAX_M3_1_FLASH);
    }
    // Draining learns what a customer who hangs up has used.
    client.relay(request).drain(true).on_end(move |receipt| bill(customer, &receipt)).await
}

/// A real gateway would look the key's hash up in its database.
fn customer_of(request: &Request) -> Option<&'static str> {
    (request.headers().get("authorization")? == "Bearer example-key").then_some("example")
}

fn bill(customer: &str, receipt: &Receipt) {
    let certainty = if receipt.usage.is_final() { "exactly" } else { "at least" };
    let (tokens, model) = (receipt.usage.total_tokens(), &receipt.model);
    println!("{customer} used {certainty} {tokens} tokens of {model:?}");
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn StdError>> {
    let (upstream, _mock) = common::connect([])?;
    let url =
        serving::start(Router::new().route("/v1/messages", post(messages)).with_state(upstream))
            .await?;

    let caller = Client::builder().base_url(&url).key("example-key").build()?;
    let reply = caller.send(&flashwire::Request::new("default").user("Hello!")).await?;
    println!("{}", common::printable(&reply.answer()?));
    serving::stay(&url).await;
    Ok(())
}
