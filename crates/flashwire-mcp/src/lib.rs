#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod names;
mod output;

use flashwire::protocol::{Json, Tool};
use flashwire::{ToolOutput, Tools};
/// The version of `rmcp` whose clients this takes.
pub use rmcp;
use rmcp::model::{self, CallToolRequestParams};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

/// All of a server's tools.
///
/// # Errors
///
/// Fails if the server does not list them.
pub async fn tools(server: &Peer<RoleClient>) -> Result<Tools, ServiceError> {
    Ok(select(server, "", server.list_all_tools().await?))
}

/// These tools of a server, with `prefix` before each name.
///
/// ```no_run
/// # async fn f(server: rmcp::Peer<rmcp::RoleClient>, own: flashwire::Tools) -> Result<(), rmcp::ServiceError> {
/// let mut listed = server.list_all_tools().await?;
/// listed.retain(|tool| tool.name.starts_with("read"));
/// let tools = own.merge(flashwire_mcp::select(&server, "files_", listed));
/// # Ok(()) }
/// ```
pub fn select(server: &Peer<RoleClient>, prefix: &str, listed: Vec<model::Tool>) -> Tools {
    let names = names::valid(listed.iter().map(|tool| format!("{prefix}{}", tool.name)).collect());
    let mut tools = Tools::new();
    for (name, tool) in names.into_iter().zip(listed) {
        let (server, own_name) = (server.clone(), tool.name.clone());
        tools = tools.add_raw(definition(name, tool), move |input| {
            call(server.clone(), CallToolRequestParams::new(own_name.clone()), input)
        });
    }
    tools
}

fn definition(name: String, tool: model::Tool) -> Tool {
    let mut schema = (*tool.input_schema).clone();
    // Servers of the Messages protocol refuse a schema that leaves these out.
    schema.entry("type").or_insert(json!("object"));
    if !schema.contains_key("$ref") {
        schema.entry("properties").or_insert(json!({}));
    }
    let description = tool.description.map(String::from).or(tool.title);
    Tool::new(name, description.unwrap_or(tool.name.into()), Value::Object(schema))
}

async fn call(server: Peer<RoleClient>, request: CallToolRequestParams, input: Json) -> ToolOutput {
    let arguments = match input.deserialize_into() {
        Ok(arguments) => arguments,
        Err(why) => return ToolOutput::error(format!("This call was not run: {why}")),
    };
    match server.call_tool(request.with_arguments(arguments)).await {
        Ok(result) => output::convert(result),
        Err(ServiceError::McpError(error)) => {
            let details = error.data.map(|data| format!(" {data}")).unwrap_or_default();
            ToolOutput::error(format!("The tool's server failed: {}{details}", error.message))
        }
        Err(why) => ToolOutput::error(format!(
            "The tool's server gave no result: {why}. The call may or may not have taken effect."
        )),
    }
}
