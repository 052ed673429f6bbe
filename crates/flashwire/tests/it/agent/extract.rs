use std::collections::BTreeMap;
use std::fmt::Debug;

use flashwire::ErrorKind;
use flashwire::protocol::ToolMode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Person {
    name: String,
    age: u8,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Shape {
    Dot,
    Circle { radius: u8 },
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Tree(Vec<Self>);

const ADA: &str = r#"{"name":"Ada","age":36}"#;

fn ada() -> Person {
    Person { name: "Ada".to_owned(), age: 36 }
}

fn answer(input: &str) -> Block {
    Block::tool_use("a", "give_answer", input.parse::<Json>().unwrap())
}

/// Checks that `reply` gives `want` at the first attempt, and returns the request.
async fn check<T>(honours_format: bool, reply: impl Into<Block>, want: T) -> Request
where
    T: DeserializeOwned + JsonSchema + Debug + PartialEq,
{
    let (mock, _) = serve([Reply::blocks([reply.into()])]);
    let client = client_of(Provider::custom(mock.url()).output_format(honours_format));
    assert_eq!(client.extract::<T>(&hello()).attempts(1).await.unwrap(), want);
    sent(&mock).remove(0)
}

#[tokio::test]
async fn the_answer_may_come_in_a_call_or_in_text() {
    check(false, answer(ADA), ada()).await;
    check(false, format!(" {ADA}\n"), ada()).await;
    check(false, format!("For {{name}}:\r\n```json\r\n{ADA}\r\n```\r\nDone."), ada()).await;
}

#[tokio::test]
async fn json_amid_prose_is_no_answer_and_the_attempts_were_not_free() {
    let example = || Reply::text(format!("Nobody is named. A person would look like {ADA}."));
    let (_mock, client) = serve([example(), example()]);
    let error = client.extract::<Person>(&hello()).attempts(2).await.unwrap_err();
    assert_eq!((error.kind(), error.may_be_billed()), (ErrorKind::Malformed, true));
    assert_says(error.partial().unwrap().text(), "Nobody");
}

#[tokio::test]
async fn the_schema_keeps_the_order_of_the_fields() {
    let tool = check(false, ADA, ada()).await.tools.unwrap().remove(0);
    assert_says(tool.input_schema.unwrap(), r#""properties":{"name":{"type":"string"},"age":"#);
}

#[tokio::test]
async fn the_answer_need_not_be_an_object() {
    check(false, answer(r#"{"value":[1,2]}"#), vec![1_u8, 2]).await;
    check(false, r#"{"value":[1,2]}"#, vec![1_u8, 2]).await;
    check(false, "```\n[1,2]\n```", vec![1_u8, 2]).await;
    check(false, answer(r#"{"value":"Dot"}"#), Shape::Dot).await;
    check(false, r#"{"Circle":{"radius":2}}"#, Shape::Circle { radius: 2 }).await;
    check(false, answer(r#"{"value":null}"#), None::<Person>).await;
    check(false, ADA, Some(ada())).await;
    check(false, answer(r#"{"value":[[]]}"#), Tree(vec![Tree(vec![])])).await;
}

#[tokio::test]
async fn the_tool_is_asked_for_and_never_forced() {
    let (mock, client) = serve([Reply::text(ADA)]);
    let request = hello().system("Be brief.").tool(definition("give_answer"));
    client.extract::<Person>(&request.tool_choice(ToolMode::None)).await.unwrap();

    let request = sent(&mock).remove(0);
    assert_eq!((request.tool_choice, request.output_config), (None, None));
    assert_eq!(request.tools.unwrap()[1].name, "give_answer_");
    let system = request.system.unwrap().text();
    assert!(system.starts_with("Be brief.\n") && system.contains("`give_answer_`"), "{system}");
}

#[tokio::test]
async fn the_output_format_is_used_where_it_can_express_the_type() {
    let schema = |request: Request| -> Value {
        assert_eq!((request.tools, request.system), (None, None));
        request.output_config.unwrap().format.unwrap().schema.unwrap().deserialize_into().unwrap()
    };
    let person = schema(check(true, ADA, ada()).await);
    assert_eq!(person["additionalProperties"], false);
    assert_eq!(person["properties"]["age"].get("maximum"), None);
    assert_says(&person["properties"]["age"]["description"], "maximum: 255");

    let shape = schema(check(true, r#"{"value":"Dot"}"#, Shape::Dot).await);
    let circle = &shape["properties"]["value"]["anyOf"][1]["properties"]["Circle"];
    assert_eq!(circle["additionalProperties"], false);

    let by_tool = [
        check(true, answer(r#"{"k":1}"#), BTreeMap::from([("k".to_owned(), 1_u8)])).await,
        check(true, answer(r#"{"value":[1,true]}"#), (1_u8, true)).await,
        check(true, answer(r#"{"value":[]}"#), Tree(vec![])).await,
        check(true, answer(r#"{"value":1}"#), json!(1)).await,
    ];
    assert!(by_tool.iter().all(|it| it.tools.is_some() && it.output_config.is_none()));
}

#[tokio::test]
async fn a_wrong_answer_goes_back_with_the_reason() {
    let cases = [
        (vec![answer(r#"{"name":"Ada","age":"old"}"#)], "age: invalid type"),
        (vec![answer(r#"{"name":"Ada","age":200}"#)], "too old"),
        (vec![answer(ADA), answer(r#"{"name":"Bo","age":1}"#)], "several"),
        (vec![call("a", "search")], "cannot be used"),
        (vec![incomplete("a", "give_answer")], "not one valid JSON object"),
        (vec![Block::text(r#"["Ada",36]"#)], "expected a JSON object"),
        (vec![Block::text(format!("{ADA} or {ADA}"))], "no answer in JSON"),
        (vec![], "no answer in JSON"),
    ];
    for (blocks, reason) in cases {
        let replies = [message("end_turn", blocks), message("tool_use", [answer(ADA)])];
        let (mock, client) = serve(replies.map(Reply::message));
        let request = hello();
        let extract = client.extract::<Person>(&request).validate(|person| match person.age {
            ..150 => Ok(()),
            _ => Err("too old".to_owned()),
        });
        assert_eq!(extract.with_usage().await.unwrap(), (ada(), Usage::new(20, 10)));
        assert_says(sent(&mock)[1].to_json(), reason);
    }
}

#[tokio::test]
async fn asking_again_is_bounded_and_a_cut_reply_is_reported_as_that() {
    let cases = [
        (message("end_turn", [Block::text("{}")]), "missing field `name`", 3),
        (message("pause_turn", [Block::text("Wait")]), "paused", 3),
        (message("max_tokens", [incomplete("a", "give_answer")]), "cut short (max_tokens)", 1),
        (message("refusal", [Block::text(ADA)]), "cut short (refusal)", 1),
    ];
    for (reply, words, requests) in cases {
        let (mock, client) = serve((0..4).map(|_| Reply::message(reply.clone())));
        let task = tokio::spawn(async move { client.extract::<Person>(&hello()).await });
        let error = task.await.unwrap().unwrap_err();
        assert_says(&error, words);
        assert_eq!(error.kind() == ErrorKind::Malformed, requests == 3);
        assert_eq!(mock.request_count(), requests);
    }
}

#[tokio::test]
async fn a_later_failure_keeps_the_usage_of_earlier_attempts() {
    let wrong = || Reply::message(message("end_turn", ["No.".into()]));
    for (later, output, is_final) in [
        (Reply::error(400, "no"), 5, true),
        (Reply::hang_up(), 5, false),
        (Reply::message(message("max_tokens", ["{".into()])), 10, true),
    ] {
        let (_mock, client) = serve([wrong(), later]);
        let error = client.extract::<Person>(&hello()).await.unwrap_err();
        let partial = error.partial().unwrap();
        assert_eq!(
            (partial.usage.output_tokens, partial.usage.is_final()),
            (Some(output), is_final)
        );
        assert!(error.may_be_billed() && partial.answer().is_err());
    }
}

#[tokio::test]
async fn a_type_past_the_limits_of_output_format_goes_by_the_tool() {
    #[derive(Deserialize, JsonSchema)]
    enum Colour {
        Red,
    }
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Inner {
        a: Option<Colour>,
        b: Option<u8>,
        c: Option<u8>,
        d: Option<u8>,
        e: Option<u8>,
        f: Option<u8>,
    }
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code)]
    struct Eighteen {
        a: Inner,
        b: Inner,
        c: Inner,
    }

    let mock = support::mock(["{}", r#"{"a":{},"b":{},"c":{}}"#].map(Reply::text));
    let client = client_of(Provider::anthropic().base_url(mock.url()));
    client.extract::<Inner>(&hello()).await.unwrap();
    client.extract::<Eighteen>(&hello()).await.unwrap();
    let [small, large] = <[Request; 2]>::try_from(sent(&mock)).unwrap();
    let schema: Value =
        small.output_config.unwrap().format.unwrap().schema.unwrap().deserialize_into().unwrap();
    assert_eq!(schema["properties"]["a"], json!({"enum": ["Red", null]}));
    assert!(large.output_config.is_none() && large.tools.is_some());
}

#[cfg(feature = "jsonschema")]
#[tokio::test]
async fn a_schema_given_at_run_time_is_enforced_whole_and_shown_in_one_piece() {
    use flashwire::Schema;

    let schema = json!({
        "type": "array",
        "items": {"$ref": "#/$defs/stars", "description": "How good"},
        "$defs": {"stars": {"type": "integer", "maximum": 5}},
    });
    let answer = |stars| Reply::tool_call("give_answer", json!({"value": [1, stars]}));
    let (mock, client) = serve([answer(9), answer(5)]);
    let (schema, request, mut events) = (Schema::new(schema).unwrap(), hello(), 0);
    let found = client.extract_json(&request, &schema).on_event(|_| events += 1).await.unwrap();
    assert!(found.as_str() == "[1,5]" && events > 10);

    let second = sent(&mock).pop().unwrap();
    assert_says(second.to_json(), r#"at \"/1\", 9 is greater than the maximum of 5"#);
    let shown: Value =
        second.tools.unwrap()[0].input_schema.as_ref().unwrap().deserialize_into().unwrap();
    let items = json!({"type": "integer", "maximum": 5, "description": "How good"});
    assert_eq!(shown["properties"]["value"], json!({"type": "array", "items": items}));

    for wrong in [json!({"type": 7}), json!({"$ref": format!("{}/schema.json", mock.url())})] {
        assert_eq!(Schema::new(wrong).unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(mock.request_count(), 2);
}
