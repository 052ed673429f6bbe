use std::future::ready;

use flashwire::{ToolOutput, Tools};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Trip {
    /// Where to go.
    city: String,
    stay: Stay,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Stay {
    nights: u8,
}

fn tools() -> Tools {
    Tools::new()
        .add("book", "Books a trip", |trip: Trip| ready(ToolOutput::json(&trip)))
        .add("now", "The time", |()| ready("noon"))
        .add("sum", "Adds", |terms: Vec<i32>| ready(json!(terms.iter().sum::<i32>())))
}

#[test]
fn every_schema_is_an_object_in_one_piece() {
    let schema = |tool: &Tool| tool.input_schema.as_ref().unwrap().deserialize_into().unwrap();
    let schemas: Vec<Value> = tools().definitions().map(schema).collect();
    assert_eq!(schemas[0]["properties"]["city"]["description"], "Where to go.");
    assert_eq!(schemas[0]["properties"]["stay"]["required"], json!(["nights"]));
    assert_eq!(schemas[1], json!({"type": "object", "properties": {}}));
    assert_eq!(schemas[2]["properties"]["value"]["type"], "array");
    assert!(schemas.iter().all(|it| it["type"] == "object" && it.get("$schema").is_none()));
}

#[tokio::test]
async fn arguments_are_deserialised_or_sent_back() {
    let trip = r#"{"city":"Oslo","stay":{"nights":2}}"#;
    let cases = [
        ("book", trip, "=", trip),
        ("book", r#"{"city":"Oslo","stay":{"nights":900}}"#, "!", "stay.nights"),
        ("book", "{}", "!", "missing field `city`"),
        ("now", "{}", "=", "noon"),
        ("sum", r#"{"value":[20,22]}"#, "=", "42"),
        ("sum", r#"{"terms":[1]}"#, "!", "expected `value`"),
    ];
    for (name, input, mark, words) in cases {
        let call = Block::tool_use("a", name, input.parse::<Json>().unwrap());
        let (_mock, client) = serve([Reply::blocks([call]), Reply::text("Hi")]);
        let mut conversation = started();
        client.run(&mut conversation, &tools()).await.unwrap().answer().unwrap();
        assert_eq!(outline(&conversation.turns()[2..3]), format!("U[{mark}a]"), "{input}");
        assert_says(result_of(conversation.turns(), "a"), words);
    }
}

#[cfg(feature = "blocking")]
#[test]
fn the_blocking_client_runs_and_extracts() {
    let script = [Reply::blocks([call("a", "now")]), Reply::text("Hi"), Reply::text("7")];
    let (_mock, client) = serve(script);
    let client = flashwire::blocking::Client::new(client).unwrap();
    let outcome = client.run(&mut started(), &tools()).unwrap();
    assert_eq!(outcome.answer().unwrap(), "Hi");
    assert_eq!(client.extract::<u8>(&hello()).unwrap(), 7);

    let unsent = client.run_with(&mut started(), &tools(), |run| run.max_turns(0)).unwrap();
    assert!(matches!(unsent, flashwire::Outcome::TurnLimit));
}
