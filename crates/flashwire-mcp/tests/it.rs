//! The bridge between the tool loop and a scripted MCP server.

use flashwire::protocol::ToolResult;
use flashwire::{Block, Client, Conversation, MINIMAX_M3_1_FLASH, Provider, Request, Tools};
use flashwire_mock::{Mock, Reply};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, Tool};
use rmcp::service::{RequestContext, RunningService};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

/// Gives a call's argument `result` as its result, and otherwise fails with the tool's name.
struct Echo;

impl ServerHandler for Echo {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = request.arguments.unwrap_or_default().remove("result");
        let result = result.ok_or_else(|| ErrorData::invalid_params(request.name, None))?;
        Ok(serde_json::from_value::<CallToolResult>(result).unwrap().into())
    }
}

async fn connect() -> (RunningService<RoleClient, ()>, RunningService<RoleServer, Echo>) {
    let (ours, theirs) = tokio::io::duplex(4096);
    let (client, server) = tokio::join!(().serve(ours), Echo.serve(theirs));
    (client.unwrap(), server.unwrap())
}

fn listed(name: &str, schema: Value) -> Tool {
    Tool::new(
        name.to_owned(),
        "A tool.",
        serde_json::from_value::<rmcp::model::JsonObject>(schema).unwrap(),
    )
}

/// The result of a call, after a server that holds names to EvoLink's rules has taken it.
async fn result_of(tools: &Tools, name: &str, input: Value) -> ToolResult {
    let mock = Mock::builder().reply(Reply::tool_call(name, input)).start().unwrap();
    let provider = Provider::evolink().base_url(mock.url());
    let client = Client::builder().provider(provider).key("mock").build().unwrap();
    let mut conversation = Conversation::new(Request::new(MINIMAX_M3_1_FLASH).user("Go")).unwrap();
    client.run(&mut conversation, tools).await.unwrap().answer().unwrap();
    let [Block::ToolResult(result)] = conversation.turns()[2].content.blocks() else { panic!() };
    result.clone()
}

#[tokio::test]
async fn names_are_made_valid_and_mapped_back() {
    let (server, _running) = connect().await;
    let long = "x".repeat(70);
    let names = ["a.b", "a_b", "a b", "雪", &long, &format!("{long}y")];
    let tools = flashwire_mcp::select(&server, "s-", names.map(|it| listed(it, json!({}))).into());
    let valid: Vec<_> = tools.definitions().map(|tool| tool.name.clone()).collect();
    assert_eq!(valid[..4], ["s-a_b_2", "s-a_b", "s-a_b_3", "s-_"]);
    for (valid, own) in valid.iter().zip(names) {
        let result = result_of(&tools, valid, json!({})).await;
        assert!(result.content.unwrap().text().ends_with(&format!(": {own}")), "{own}");
        assert_eq!(result.is_error, Some(true));
    }
}

#[tokio::test]
async fn a_schema_comes_whole_and_in_one_piece() {
    let (server, _running) = connect().await;
    let object = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    for (theirs, ours) in [
        (json!({}), json!({"type": "object", "properties": {}})),
        (json!({"$ref": "#/$defs/o", "$defs": {"o": object}}), object.clone()),
        (
            json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}),
            object,
        ),
    ] {
        let tools = flashwire_mcp::select(&server, "", vec![listed("t", theirs)]);
        let schema = tools.definitions().next().unwrap().input_schema.as_ref().unwrap();
        assert_eq!(schema.deserialize_into::<Value>().unwrap(), ours);
    }
}

#[tokio::test]
async fn each_kind_of_content_is_converted() {
    let (server, _running) = connect().await;
    let tools = flashwire_mcp::select(&server, "", vec![listed("t", json!({}))]);
    let text = |text: &str| json!({"type": "text", "text": text});
    let binary = |kind: &str, data: &str| json!({"type": kind, "data": data, "mimeType": "x/y"});
    let resource = |inner: Value| json!({"type": "resource", "resource": inner});
    const PNG: &str = "iVBORw0KGgoAAAAA";
    const NOTE: &str = "[The tool gave content that cannot be shown: x/y]";
    for (content, structured, expected) in [
        (json!([]), None, "Done."),
        (json!([text("a"), text(" "), binary("image", PNG)]), None, "a|image"),
        (json!([binary("image", "bm90"), binary("audio", PNG)]), None, &format!("{NOTE}|{NOTE}")),
        (json!([resource(json!({"uri": "f:a", "text": "b"}))]), None, "f:a:\nb"),
        (json!([resource(json!({"uri": "f:a", "blob": PNG}))]), None, "image"),
        (json!([{"type": "resource_link", "name": "n", "uri": "f:a"}]), None, "n: f:a"),
        (json!([]), Some(json!({"n": 1})), r#"{"n":1}"#),
        (json!([text("Found")]), Some(json!({"n": 1})), r#"Found|{"n":1}"#),
        (json!([text("{ \"n\": 1 }")]), Some(json!({"n": 1})), "{ \"n\": 1 }"),
        (json!([text("a")]), Some(json!({"result": "a"})), "a"),
        (json!([text("1"), text("2")]), Some(json!({"result": [1, 2]})), "1|2"),
    ] {
        let mut result = json!({"content": content});
        structured.into_iter().for_each(|value| result["structuredContent"] = value);
        let result = result_of(&tools, "t", json!({ "result": result })).await;
        let blocks = result.content.unwrap().into_blocks();
        let shown: Vec<_> = blocks.iter().map(|it| it.as_text().unwrap_or(it.kind())).collect();
        assert_eq!((&*shown.join("|"), result.is_error), (expected, None));
    }
}

#[tokio::test]
async fn a_failure_and_a_lost_server_are_error_results() {
    let (server, running) = connect().await;
    let tools = flashwire_mcp::select(&server, "", vec![listed("t", json!({}))]);
    let input = json!({"result": {"content": [{"type": "text", "text": "No."}], "isError": true}});
    let failed = result_of(&tools, "t", input.clone()).await;
    assert_eq!((&*failed.content.unwrap().text(), failed.is_error), ("No.", Some(true)));

    running.cancel().await.unwrap();
    let lost = result_of(&tools, "t", input).await;
    assert!(lost.content.unwrap().text().contains("gave no result") && lost.is_error == Some(true));
}
