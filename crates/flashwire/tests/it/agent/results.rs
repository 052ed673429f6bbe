//! What tools give back, and what becomes of it.

use flashwire::protocol::{Data, Source};
use flashwire::{Attachment, ErrorKind};

use super::*;

#[test]
fn a_result_of_any_serialisable_value_goes_as_json_unless_it_has_a_plainer_form() {
    #[derive(serde::Serialize)]
    struct Stat {
        size: u8,
    }
    fn ok<T>(value: T) -> Result<T, std::io::Error> {
        Ok(value)
    }
    let picture = Attachment::image_url("https://example.com/a.png");
    for (output, expected) in [
        (ToolOutput::from(ok(Stat { size: 7 })), ToolOutput::new(r#"{"size":7}"#)),
        (ok(vec![Some(1), None]).into(), ToolOutput::new("[1,null]")),
        (ok("a \"b\"").into(), ToolOutput::new("a \"b\"")),
        (ok("a".to_owned()).into(), ToolOutput::new("a")),
        (ok(()).into(), ().into()),
        (ok(picture.clone()).into(), picture.clone().into()),
        (ok(vec![Block::from(picture.clone())]).into(), picture.into()),
        (ok(ToolOutput::error("no")).into(), ToolOutput::error("no")),
        (Err::<Stat, _>("no").into(), ToolOutput::error("no")),
    ] {
        assert_eq!(output, expected);
    }
}

#[test]
fn sets_merge_and_references_in_a_schema_are_inlined() {
    let schema = json!({"type": "object", "properties": {"at": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
    let later = Tools::with_state(()).add_raw(Tool::new("t", "Later.", schema), |_, _| async {});
    let tools = giving(()).add_raw(definition("u"), |_| async {}).merge(later);
    let [t, u] = &tools.definitions().collect::<Vec<_>>()[..] else { panic!() };
    let inlined = r#"{"properties":{"at":{"type":"integer"}},"type":"object"}"#;
    assert_eq!((t.input_schema.as_ref().unwrap().as_str(), &*u.name), (inlined, "u"));
}

#[test]
fn inlining_keeps_a_schemas_meaning_and_unrolls_no_recursion() {
    let to = |name: &str| json!({"$ref": format!("#/$defs/{name}")});
    let with = |member| json!({"properties": {"x": member}});
    let (text, both) = (json!({"type": "string"}), json!({"anyOf": [to("a"), to("b")]}));
    let nested = json!({"$defs": {"n": with(json!({"$ref": "#/properties/x/$defs/n"}))}, "items": {"$ref": "#/properties/x/$defs/n"}});
    let cases = [
        (
            json!({"items": to("Page%3CUser%3E"), "$defs": {"Page<User>": text}}),
            json!({"items": text}),
        ),
        (
            json!({"items": [to("a"), to("s")], "$defs": {"a": both, "b": both, "s": text}}),
            json!({"items": [to("a"), text], "$defs": {"a": both, "b": both, "s": text}}),
        ),
        (
            json!({"$ref": "#/$defs/a", "$defs": {"a": with(to("a"))}}),
            json!({"properties": {"x": to("a")}, "$defs": {"a": with(to("a"))}}),
        ),
        (
            json!({"$ref": "#/$defs/a", "properties": {"y": text}, "required": ["y"],
                "$defs": {"a": {"properties": {"x": text}, "required": ["x"]}}}),
            json!({"properties": {"x": text, "y": text}, "required": ["x", "y"]}),
        ),
        (with(nested.clone()), with(nested)),
    ];
    for (schema, inlined) in cases {
        let tools = Tools::new().add_raw(Tool::new("t", "", schema), |_| async {});
        let sent = tools.definitions().next().unwrap().input_schema.as_ref().unwrap();
        assert_eq!(sent.as_str().parse::<serde_json::Value>().unwrap(), inlined);
    }
}

#[tokio::test]
async fn a_long_result_loses_its_middle_and_the_model_is_told() {
    let (_mock, client) = serve([calls_to_t(&["a"])]);
    let (mut conversation, tools) = (started(), giving("é".repeat(500) + "end"));
    client.run(&mut conversation, &tools).max_result_bytes(11).await.unwrap().answer().unwrap();
    let result = result_of(conversation.turns(), "a");
    assert!(
        result.starts_with("éé\n[Bytes 4 to 998 of 1003 are left out")
            && result.ends_with("]\néend"),
        "{result}"
    );
}

#[tokio::test]
async fn results_that_together_are_too_large_do_not_wedge_a_run() {
    let video = Block::video(Source::base64("video/mp4", Data::from_bytes(vec![0; 30_000])));
    let tools = giving(video);
    let mut limits = flashwire::protocol::ModelLimits::NONE;
    limits.body_bytes = 64_000;
    let too_large = Reply::error(413, "Request too large");
    for (limits, refusal) in [(limits, None), (Default::default(), Some(too_large))] {
        let mock = support::mock([calls_to_t(&["a", "b"])].into_iter().chain(refusal));
        let client = client_of(Provider::custom(mock.url()).model(MINIMAX_M3_1_FLASH, limits));
        let mut conversation = started();
        client.run(&mut conversation, &tools).await.unwrap().answer().unwrap();
        assert_says(result_of(conversation.turns(), "a"), "its result was dropped");
        assert_eq!(conversation.request().to_json().matches("video/mp4").count(), 1);
    }
}

#[tokio::test]
async fn a_request_that_is_too_large_for_another_reason_keeps_its_results() {
    let (_mock, client) = serve([calls_to_t(&["a"]), Reply::error(413, "Request too large")]);
    let mut conversation = Conversation::new(hello().user("x".repeat(9000))).unwrap();
    let error = client.run(&mut conversation, &giving("r".repeat(900))).await.unwrap_err();
    assert_eq!(
        (error.kind(), result_of(conversation.turns(), "a").len()),
        (ErrorKind::TooLarge, 900)
    );
}

#[cfg(feature = "schemars")]
#[tokio::test]
async fn a_run_ends_in_a_typed_answer() {
    let answer = |value| Block::tool_use("answer", "give_answer", json!({ "value": value }));
    let (mock, client) = serve([
        Reply::blocks([call("a", "t"), answer(json!([0]))]),
        Reply::text("Three and four."),
        Reply::blocks([answer(json!(["3"]))]),
        Reply::blocks(["Here.".into(), answer(json!([3, 4]))]),
    ]);
    let (mut conversation, tools) = (started(), giving("ran"));
    let numbers: Vec<u8> = client.run(&mut conversation, &tools).extract().await.unwrap();
    let again: Vec<u8> = client.run(&mut conversation, &tools).extract().await.unwrap();
    assert_eq!(again, numbers);
    assert_eq!((numbers, conversation.answer().unwrap()), (vec![3, 4], "[3,4]".to_owned()));
    assert_says(result_of(&sent(&mock)[1].messages, "answer"), "by itself");
    assert_says(result_of(conversation.turns(), "answer"), "expected u8");

    conversation.push_user("Again").unwrap();
    let error = client
        .run(&mut conversation, &Tools::new().add_raw(definition("t"), |_| async {}))
        .max_turns(1)
        .extract::<u8>()
        .await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Limit);
    (0..3).for_each(|_| mock.push(Reply::text("No.")));
    let error = client.run(&mut conversation, &tools).extract::<u8>().await.unwrap_err();
    assert_eq!((error.kind(), mock.request_count()), (ErrorKind::Malformed, 8));
}
