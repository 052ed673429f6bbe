//! Anthropic's Python SDK against the mock: it must build the messages that Flashwire builds.

use anyhow::{Result, ensure};
use flashwire::protocol::Tool;
use flashwire::{Client, Message};
use flashwire_mock::Mock;
use serde_json::json;

use super::languages::python;
use super::{KEY, request};
use crate::shell::Run;

pub(super) async fn check(mock: &Mock) -> Result<()> {
    const SCRIPT: &str = "xtask/interop/official_sdk.py";

    let client = Client::builder().base_url(mock.url()).key(KEY).build()?;
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let requests = [
        request("Hello!"),
        request("Hello!").max_tokens(3),
        request("call"),
        request("wide"),
        request("Is it cold?").tool(Tool::new("weather", "The weather", schema)),
    ];
    let requests: Vec<_> =
        requests.iter().flat_map(|it| [true, false].map(|on| it.clone().stream(on))).collect();
    let arguments = requests.iter().map(flashwire::Request::to_json);
    let printed = python(SCRIPT).args([mock.url(), KEY]).args(arguments).read()?;
    ensure!(printed.lines().count() == requests.len(), "the SDK printed {printed}");
    for (request, theirs) in requests.iter().zip(printed.lines()) {
        let ours = without_ids(client.send(request).await?.into_message());
        let theirs = without_ids(Message::from_json(theirs)?);
        ensure!(ours == theirs, "Flashwire built {ours:#?}\nand the SDK {theirs:#?}");
    }
    println!("ok: the official SDK builds the same {} messages", requests.len());
    Ok(())
}

/// The mock numbers each message and call that it makes up.
fn without_ids(mut message: Message) -> Message {
    message.id.clear();
    for block in &mut message.content {
        if let flashwire::Block::ToolUse(call) = block {
            call.id.clear();
        }
    }
    message
}
