use flashwire_protocol::{
    Block, Json, Message, Request, Source, StopReason, ThinkingConfig, ToolChoice, Turn,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::value;

const EVERYTHING: &str = r#"{
  "model": "m", "max_tokens": 5, "temperature": 1, "top_p": 0.30000000000000004, "top_k": null,
  "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}],
  "thinking": {"type": "future_mode", "depth": 3}, "output_config": {"effort": "ultra", "task_budget": {}},
  "tools": [{"name": "t", "input_schema": {"type": "object"}, "strict": true}, {"type": "browser_toolset"}],
  "tool_choice": {"type": "tool", "name": "t"}, "metadata": {"user_id": "u", "team": 1}, "future": [null],
  "messages": [
    {"role": "system", "clear_at": "never"},
    {"role": "user", "content": "plain"},
    {"content": [
      {"source": {"data": "AAAA", "detail": "high", "media_type": "image/png", "type": "base64"}, "type": "image"},
      {"type": "video", "source": {"type": "url", "url": "mm_file://1", "fps": 0.5, "max_long_side_pixel": 720}},
      {"type": "image", "source": {"type": "hologram", "data": {"x": 1}}},
      {"type": "search_result", "source": "a string", "text": 7}
    ], "role": "narrator"},
    {"role": "assistant", "content": [
      {"type": "thinking", "thinking": "hm"},
      {"type": "text", "text": "a", "citations": [{"type": "page_location", "document_title": null, "start_page_number": 0}]},
      {"type": "tool_use", "id": "c", "name": "t"}
    ]}
  ]
}"#;

#[test]
fn every_member_survives_each_way_in_and_out() {
    #[derive(Deserialize, Serialize)]
    #[serde(tag = "op")]
    enum Tagged {
        Send { request: Request },
    }
    #[derive(Deserialize, Serialize)]
    struct Flattened {
        route: u8,
        #[serde(flatten)]
        request: Request,
    }

    let wanted = value(EVERYTHING);
    let request = Request::from_json(EVERYTHING).unwrap();
    assert_eq!(value(&request.to_json()), wanted);
    assert_eq!(serde_json::to_string(&request).unwrap(), request.to_json());
    assert_eq!(serde_json::from_reader::<_, Request>(EVERYTHING.as_bytes()).unwrap(), request);
    let through_value: Request = serde_json::from_value(wanted.clone()).unwrap();
    assert_eq!(serde_json::to_value(through_value).unwrap(), wanted);

    let tagged = json!({"request": wanted, "op": "Send"});
    let parsed: Tagged = serde_json::from_str(&tagged.to_string()).unwrap();
    assert_eq!(serde_json::to_value(parsed).unwrap(), tagged);

    let mut flattened = wanted;
    flattened["route"] = json!(3);
    let parsed: Flattened = serde_json::from_str(&flattened.to_string()).unwrap();
    assert_eq!(serde_json::to_value(parsed).unwrap(), flattened);
}

#[test]
fn tool_input_keeps_its_order_and_numbers_and_loses_its_line_breaks() {
    let text =
        "{\"input\": {\"z\": 123456789012345678901234567890,\r\n \"a\": [1.10, \"x \\\" y\"]},
        \"id\": \"c\", \"name\": \"t\", \"type\": \"tool_use\"}";
    assert_eq!(
        Block::from_json(text).unwrap().to_json(),
        r#"{"type":"tool_use","id":"c","name":"t","input":{"z":123456789012345678901234567890,"a":[1.10,"x \" y"]}}"#
    );
}

#[test]
fn the_builders_write_the_documented_fields() {
    let request = Request::new("m").user_id("u").thinking(ThinkingConfig::budget(1024));
    let request = request.tool_choice(ToolChoice::tool("t")).top_p(0.5).assistant("So");
    let wanted = json!({
        "model": "m", "metadata": {"user_id": "u"}, "thinking": {"type": "enabled", "budget_tokens": 1024},
        "tool_choice": {"type": "tool", "name": "t"}, "top_p": 0.5, "messages": [{"role": "assistant", "content": "So"}],
    });
    assert_eq!(value(&request.to_json()), wanted);
}

#[test]
fn an_added_member_never_repeats_a_key() {
    let request = Request::new("typed").extra("model", json!("added")).extra("top_k", json!(4));
    assert_eq!(request.to_json(), r#"{"model":"typed","messages":[],"top_k":4}"#);
    let mut block = Block::text("a");
    block.extra_mut().insert("type", json!("image"));
    assert_eq!(block.to_json(), r#"{"type":"text","text":"a"}"#);
}

#[test]
fn a_wrong_field_is_named() {
    let cases = [
        (r#"{"type":"text","text":7}"#, "`content[0].text`: invalid type: number"),
        (r#"{"text":7,"type":"text"}"#, "`content[0].text`: invalid type: number"),
        (r#"{"type":"text","cache_control":1.5}"#, "`content[0].cache_control`: invalid type"),
        (
            "{\"type\":\"text\",\n \"text\":\"\\x\"}",
            "`content[0].text`: an invalid escape in a string at line 2 column 10",
        ),
        (r#"{"type":7}"#, "`content[0].type`: invalid type"),
        (r#"{"text":"a"}"#, "`content[0]`: missing field `type`"),
        (r#"{"type":"text","type":"image"}"#, "`content[0]`: duplicate field `type`"),
        (r#"{"type":"tool_use","name":"t"}"#, "`content[0]`: missing field `id`"),
        (r#"{"type":"tool_use","id":null,"name":"t"}"#, "`content[0].id`: invalid type: null"),
        (
            r#"{"source":{"fps":"2","type":"url"},"type":"video"}"#,
            "`content[0].source.fps`: invalid",
        ),
    ];
    for (block, wanted) in cases {
        let error =
            Turn::from_json(&format!(r#"{{"role":"user","content":[{block}]}}"#)).unwrap_err();
        assert!(error.to_string().starts_with(wanted), "{block}: {error}");
    }
}

#[test]
fn deep_nesting_is_refused_wherever_it_is() {
    let arrays = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(arrays(127).parse::<Json>().is_ok());
    assert!(arrays(128).parse::<Json>().unwrap_err().is_past_limit());

    let type_first = (r#"{"type":"tool_result","tool_use_id":"c","content":["#, "]}");
    let type_last = (r#"{"content":["#, r#"],"tool_use_id":"c","type":"tool_result"}"#);
    for (open, close) in [type_first, type_last] {
        let nested = |depth| format!("{}{}", open.repeat(depth), close.repeat(depth));
        assert!(Block::from_json(&nested(63)).is_ok());
        assert!(Block::from_json(&nested(64)).unwrap_err().is_past_limit());
        assert!(Block::from_json(&nested(5000)).unwrap_err().is_past_limit());
    }
    let unknown = format!(r#"{{"type":"future","x":{}}}"#, arrays(1_000_000));
    assert!(Block::from_json(&unknown).unwrap_err().is_past_limit());
}

#[test]
fn null_and_absent_fields_read_as_empty_and_can_be_written_so() {
    let text = r#"{"content":[{"type":"text","text":null},{"type":"tool_use","id":"c","name":"t"}],"stop_reason":"new"}"#;
    let mut message = Message::from_json(text).unwrap();
    assert_eq!(message.to_json(), text);
    assert_eq!(message.stop_reason, Some(StopReason::Other("new".into())));
    flashwire_protocol::internal::write_empty_fields(&mut message);
    let blocks = json!([{"type": "text", "text": ""}, {"type": "tool_use", "id": "c", "name": "t", "input": {}}]);
    assert_eq!(
        value(&message.to_json()),
        json!({"content": blocks, "stop_reason": "new", "usage": {}})
    );
}

#[test]
fn debug_shows_no_media_and_no_access_token() {
    let data = flashwire_protocol::Data::from_text("SECRETPIXELS");
    let request = Request::new("m")
        .user(Block::image(Source::base64("image/png", data)))
        .extra("mcp_servers", json!([{"authorization_token": "SECRETTOKEN"}]));
    let shown = format!("{request:?}");
    assert!(shown.contains("image/png") && !shown.contains("SECRET"), "{shown}");
}

#[test]
fn half_of_a_surrogate_pair_in_a_request_is_replaced() {
    let text = r#"{"model":"m","messages":[{"role":"user","content":"\ud83d\ude00 cut \ud83d"}]}"#;
    for request in [Request::from_json(text).unwrap(), serde_json::from_str(text).unwrap()] {
        assert_eq!(request.messages[0].content.text(), "😀 cut \u{fffd}");
    }
}
