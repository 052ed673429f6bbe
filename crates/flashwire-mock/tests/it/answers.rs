use flashwire_mock::{ID_PREFIX, Mock, Reply};
use flashwire_protocol::{Block, Event, Message, Request, StopReason, Tool, Usage};
use serde_json::{Value, json};

use crate::support::{hello, messages, play, send};

#[tokio::test]
async fn the_made_up_answer_says_what_it_is() {
    let message = play(Reply::default(), &hello()).await.message();
    assert!(message.id.starts_with(ID_PREFIX));
    assert_eq!(message.model, hello().model);
    let [Block::Thinking(thought), Block::Text(_)] = &message.content[..] else { panic!() };
    assert_eq!(thought.signature.as_ref().unwrap().len(), 64);
    let answer = message.answer().unwrap();
    assert!(answer.contains("scripted") && answer.contains("Hello!"), "{answer}");
    assert_eq!(message.base_resp.unwrap().status_code, 0);
    assert!(message.usage.thinking_tokens().unwrap() < message.usage.output_tokens.unwrap());
}

#[tokio::test]
async fn a_stream_holds_the_same_message_in_one_chunk_an_event() {
    let message = play(Reply::default(), &hello()).await.message();
    let seen = play(Reply::default(), &hello().stream(true)).await;
    let events = seen.events();
    assert_eq!(seen.chunks, events.iter().map(Event::to_frame).collect::<Vec<_>>());
    assert_eq!(events.iter().filter_map(Event::text).collect::<String>(), message.text());
    assert_eq!(events.iter().filter_map(Event::thinking).collect::<String>(), message.thinking());
    let [
        Event::MessageStart(start),
        Event::Ping(_),
        ..,
        Event::MessageDelta(end),
        Event::MessageStop(_),
    ] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!(start.message.usage, Usage::new(0, 0));
    assert_eq!(end.usage, Some(message.usage));
}

#[tokio::test]
async fn a_small_budget_is_spent_exactly() {
    let request = Request::new("m").user("日本語 please");
    let whole = play(Reply::default(), &request).await.message().usage.output_tokens.unwrap();
    for (budget, blocks, reason) in [
        (1, 1, StopReason::MaxTokens),
        (whole - 1, 2, StopReason::MaxTokens),
        (whole, 2, StopReason::EndTurn),
    ] {
        let message = play(Reply::default(), &request.clone().max_tokens(budget)).await.message();
        assert_eq!(message.usage.output_tokens, Some(budget));
        assert_eq!((message.content.len(), message.stop_reason), (blocks, Some(reason)));
    }
}

#[tokio::test]
async fn the_first_tool_is_called_and_its_result_is_answered() {
    let mock = Mock::start().unwrap();
    let request =
        hello().tool(Tool::new("clock", "", json!({}))).tool(Tool::new("b", "", json!({})));
    let first = send(&mock, messages(&request)).await.message();
    let call = first.tool_calls().next().unwrap();
    assert_eq!((&*call.name, &first.stop_reason), ("clock", &Some(StopReason::ToolUse)));

    let request = request.reply(&first).user(Block::tool_result(&call.id, "noon"));
    let second = send(&mock, messages(&request)).await.message();
    assert_eq!(second.tool_calls().count(), 0);
    assert!(second.text().contains("noon"));
}

#[tokio::test]
async fn arguments_fit_the_schema() {
    let cases = [
        (json!({"type": "string"}), json!("example")),
        (json!({"type": ["string", "null"], "maxLength": 2}), json!("ex")),
        (json!({"type": "string", "minLength": 9}), json!("exampleex")),
        (json!({"enum": ["c", "f"]}), json!("c")),
        (json!({"type": "integer", "default": 7}), json!(7)),
        (json!({"type": "integer", "exclusiveMinimum": 10}), json!(11)),
        (json!({"type": "integer", "maximum": -3}), json!(-3)),
        (json!({"type": "number", "minimum": 0.25, "maximum": 0.75}), json!(0.5)),
        (
            json!({"type": "array", "minItems": 2, "items": {"type": "boolean"}}),
            json!([true, true]),
        ),
        (json!({"anyOf": [{"$ref": "#/$defs/tree"}, {"type": "null"}]}), json!({"children": []})),
        (json!({"$ref": "#/properties/x"}), Value::Null),
    ];
    let children = json!({"type": "array", "items": {"$ref": "#/$defs/tree"}});
    let tree = json!({"properties": {"children": children}, "required": ["children"]});
    for (property, want) in cases {
        let properties = json!({"x": property, "optional": {}});
        let schema = json!({"properties": properties, "required": ["x"], "$defs": {"tree": tree}});
        let message = play(Reply::default(), &hello().tool(Tool::new("t", "", schema))).await;
        assert_eq!(message.json()["content"][1]["input"], json!({"x": want}), "{property}");
    }
}

#[tokio::test]
async fn the_script_comes_before_the_function() {
    let mock = Mock::builder()
        .script([Reply::text("one"), Reply::text("two")])
        .respond(|received| Reply::text(received.prompt().to_uppercase()))
        .start()
        .unwrap();
    mock.push(Reply::text("three"));
    for want in ["one", "two", "three", "HELLO!"] {
        assert_eq!(send(&mock, messages(&hello())).await.message().text(), want);
    }
}

#[tokio::test]
async fn scripted_messages_take_their_settings() {
    let call = play(Reply::tool_call("add", json!({"a": 1})), &hello()).await.message();
    assert!(
        call.tool_calls().all(|call| !call.id.is_empty() && call.input.as_str() == r#"{"a":1}"#)
    );
    assert_eq!(call.stop_reason, Some(StopReason::ToolUse));

    let refusal = Reply::text("no").stop_reason(StopReason::Refusal).stream(false);
    let refusal = play(refusal, &hello().stream(true)).await.message();
    assert_eq!(refusal.stop_reason, Some(StopReason::Refusal));

    let events = play(Reply::text("abcde").delta_len(2).stream(true), &hello()).await.events();
    assert_eq!(events.iter().filter_map(Event::text).collect::<Vec<_>>(), ["ab", "cd", "e"]);
    assert_eq!(play(Reply::events(events.clone()), &hello()).await.events(), events);

    let own = Message::new("msg_1", "other");
    assert_eq!(play(Reply::message(own.clone()), &hello()).await.text(), own.to_json());
}

#[tokio::test]
async fn a_file_is_played_unchanged() {
    let cases: [(&[&str], &str); 4] = [
        (&["data: a\n\n", ": b\ndata: c\n\n", "data: unfinished"], "text/event-stream"),
        (&["data: a\r\ndata: b\r\n\r\n", "data: c\r\r"], "text/event-stream"),
        (&["\u{feff} {\n\n}"], "application/json"),
        (&[], "text/event-stream"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("reply");
    assert!(Reply::file(&path).unwrap_err().to_string().contains("reply"));
    for (chunks, content_type) in cases {
        std::fs::write(&path, chunks.concat()).unwrap();
        let seen = play(Reply::file(&path).unwrap(), &hello()).await;
        assert_eq!(seen.chunks, chunks);
        assert!(seen.headers["content-type"].to_str().unwrap().starts_with(content_type));
    }
}
