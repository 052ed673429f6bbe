//! The MCP bridge against a server that is written with the official Python SDK.

use anyhow::{Result, ensure};
use flashwire::{Block, Client, Conversation, Provider, RunEvent};
use flashwire_mock::{Mock, Reply};
use rmcp::ServiceExt;
use rmcp::transport::TokioChildProcess;
use serde_json::json;

use super::languages::python;
use super::{KEY, request};

pub(super) async fn check() -> Result<()> {
    let process = tokio::process::Command::from(python("xtask/interop/mcp_server.py"));
    let server = ().serve(TokioChildProcess::new(process)?).await?;
    let tools = flashwire_mcp::tools(&server).await?;
    let schemas = tools.definitions().filter_map(|tool| tool.input_schema.as_ref());
    ensure!(!schemas.into_iter().any(|it| it.as_str().contains("$ref")), "a $ref is left");

    let cases = [
        ("geo_shift", json!({"point": {"x": 1, "y": 2}}), false, r#""y":3"#),
        ("geo_shift", json!({"point": "here"}), true, "point"),
        ("picture", json!({}), false, "image"),
        ("refuse", json!({}), true, "Not today"),
    ];
    let calls = cases.iter().map(|(name, input, ..)| Block::tool_use("", *name, input.clone()));
    let mock = Mock::builder().reply(Reply::blocks(calls)).start()?;
    let client = Client::builder().provider(Provider::evolink().base_url(mock.url())).key(KEY);
    let (client, mut conversation) = (client.build()?, Conversation::new(request("Go"))?);
    let mut outputs = Vec::new();
    let run = client.run(&mut conversation, &tools).concurrency(1).on_event(|event| {
        if let RunEvent::CallFinished(_, output) = event {
            outputs.push(output.clone());
        }
    });
    run.await?.answer()?;

    ensure!(outputs.len() == cases.len(), "the calls gave {outputs:?}");
    for (output, (name, _, is_error, words)) in outputs.iter().zip(cases) {
        let [block] = output.content().blocks() else { anyhow::bail!("{name} gave {output:?}") };
        let shown = block.as_text().unwrap_or(block.kind());
        ensure!(output.is_error() == is_error && shown.contains(words), "{name} gave {output:?}");
    }
    server.cancel().await?;
    println!("ok: the bridge calls the tools of a server on the official Python MCP SDK");
    Ok(())
}
