//! Floods of the smallest things that a server can send.

use flashwire_decode::{Limits, partial_json};

use crate::properties::{
    memory::{flood, peak, stays_within_ten_times, watching},
    messages::decode,
};

/// Each is a template for [`flood`]. `%` stands for a `message_start` and the next frame's `data:`.
const BODIES: &[&str] = &[
    // Errors
    r#"{"error":{"message":"x","a":[`{"":0},`0]}}"#,
    r#"{`"^":0,`"error":"\ud800"}"#,
    r#"{"base_resp":{`"^":0,`"status_code":1008},"usage":{"output_tokens":1}}"#,
    r#"{`"^":0,`"content":[{"type":"text"}],"error":{"code":"\ud800"}}"#,
    r#"{"error":{"message":"`\n{`"}}"#,
    r#"%{"type":"error",`"^":0,`"x":"\ud800"}"#,
    r#"%{"type":"ping","base_resp":{"status_code":0,"x":[`{"":0},`0]}}"#,
    // Unknown members
    r#"{"type":"message",`"^":0,`"x":"\ud800"}"#,
    r#"%{`"":0,`"type":"ping"}"#,
    r#"%{"type":"future",`"^":0,`"x":"\ud800"}"#,
    r#"%{"type":"message_delta","delta":{`"^":0,`"x":"\ud800"}}"#,
    r#"%{"type":"message_delta","usage":{`"^":0,`"x":0}}"#,
    r#"%{"type":"message_stop","usage":{`"^":0,`"x":"\ud800"}}"#,
    r#"%{"type":"message_stop","usage":{"iterations":[`{},`{}]}}"#,
    "%`{\"type\":\"message_delta\",\"^\":0}\n\ndata:`",
    r#"%{"type":"content_block_delta","delta":{"type":"compaction_delta",`"^":0,`"x":0}}"#,
    // Values of the wrong type
    "%{\"type\":\"content_block_start\",\"content_block\":\"`\x7f`\"}",
    "%{\"type\":\"content_block_stop\",\"index\":\"`\x7f`\"}",
    "{\"content\":\"`\x7f`\"}",
    // Tool input
    "%{\"type\":\"content_block_start\",\"content_block\":{\"type\":\"mcp_tool_use\"}}\n\n\
     data:{\"type\":\"content_block_delta\",\"delta\":{\"type\":\"input_json_delta\",\
     \"partial_json\":\"{\\\"a\\\": \\\"\\\\ud800`a\\n`\\\"}\"}}\n\ndata:{\"type\":\"message_stop\"}",
];

/// Some thousands of these are allowed, however small they are.
const ITEMS: &[&str] = &[
    // Citations and inner blocks
    r#"{"content":[{"type":"text","citations":[`{},`{}]}]}"#,
    r#"{"content":[{"type":"tool_result","tool_use_id":"","content":[`{"type":""},`7]}]}"#,
    "%`{\"type\":\"content_block_delta\",\"delta\":{\"type\":\"citations_delta\",\"citation\":{\"\":0}}}\n\ndata:`",
    "%`{\"type\":\"content_block_start\",\"content_block\":{\"type\":\"text\",\"citations\":[{},{},{},{},{},{},{},{},{}]}}\n\ndata:`",
    "%`{\"type\":\"content_block_delta\",\"index\":~,\"delta\":{\"type\":\"citations_delta\",\"citation\":{\"\":0}}}\n\ndata:`",
    // Blocks
    r#"{"content":[`{"type":"a","a":0,"b":0,"c":0,"d":0,"e":0,"fghi":0},`{"type":"\ud800"}],"error":"x"}"#,
    r#"{"content":[`{"type":"text","text":"a"},`{"type":"\ud800"}],"error":1}"#,
    r#"{"content":[`{"type":"image","source":{"type":"a","":0},"":0,"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa":0},`{"type":"\ud800"}],"error":1}"#,
    r#"{"content":[`{"type":""},`{"type":""}]}"#,
    r#"{"content":[`{"type":"a","":0},`{"type":""}]}"#,
    r#"{"content":[`{"type":"text","text":"a"},`{"type":""}]}"#,
    r#"{"content":[`{"type":"image","source":{"type":"a","":0},"":0},`{"type":""}]}"#,
    r#"{"content":[`{"type":"tool_use","id":"^","name":"a"},`{"type":""}]}"#,
    r#"data:{"type":"message_start","message":{"content":[`{"type":"a","":0},`{"type":""}]}}"#,
    "%`{\"type\":\"content_block_start\",\"content_block\":{\"type\":\"a\",\"\":0}}\n\ndata:`",
    "%`{\"type\":\"content_block_start\",\"content_block\":{\"type\":\"a\",\"\":0},\"\":0}\n\ndata:`",
    "%`{\"type\":\"content_block_delta\",\"index\":~,\"delta\":{\"type\":\"text_delta\",\"text\":\"a\"}}\n\ndata:`",
];

fn wire(template: &str, len: usize) -> Vec<u8> {
    let start = r#"data:{"type":"message_start","message":{"x":0,"usage":{"y":0}}}"#;
    flood(template.replace('%', &format!("{start}\n\ndata:")).as_bytes(), len)
}

#[test]
fn no_flood_of_members_takes_more_than_ten_times_its_size() {
    for template in BODIES {
        let wire = wire(template, 64 << 10);
        assert!(stays_within_ten_times(&wire) <= 10 * wire.len(), "{template}");
    }
}

#[test]
fn no_flood_of_blocks_or_citations_adds_more_than_a_constant() {
    for template in ITEMS {
        let wire = wire(template, 256 << 10);
        assert!(stays_within_ten_times(&wire) <= 10 * wire.len() + (3 << 20), "{template}");
    }
}

#[test]
fn the_smallest_real_blocks_are_not_taken_for_a_flood() {
    let in_stream = "%`{\"type\":\"content_block_start\",\"index\":~,\"content_block\":{\"type\":\"future\",\"x\":1}}\n\n\
        data:`{\"type\":\"message_delta\",\"stop_reason\":\"end_turn\"}";
    for template in [r#"{"content":[`{"type":"text","text":""},`{"type":"text"}]}"#, in_stream] {
        let decoded = decode(&[&wire(template, 2 << 20)], Limits::default()).unwrap();
        assert!(decoded.message.content.len() > 20_000);
    }
}

#[test]
fn no_preview_takes_more_than_ten_times_its_input() {
    let nested = format!("[`{}{},`0]", "[".repeat(126), "]".repeat(126));
    let templates = ["[`0,`0]", "[`[],`0]", "[`[0],`0]", r#"{`"":0,`"":0}"#, r#"["`a`"]"#, &nested];
    // Several lengths, to meet each buffer just after it has grown.
    for (template, len) in
        templates.iter().flat_map(|it| (0..12).map(move |n| (it, 16_500 + 1400 * n)))
    {
        let json = flood(template.as_bytes(), len);
        for fragment_len in [7, len] {
            let bytes = peak(|| {
                let mut parser = partial_json::Parser::new();
                json.chunks(fragment_len).for_each(|fragment| parser.push(fragment).unwrap());
            });
            assert!(bytes <= 10 * json.len(), "{bytes} for {len} of {template}");
        }
    }
}

#[test]
fn no_flood_of_watched_calls_takes_more_than_ten_times_its_size() {
    let start = r#"{"type":"content_block_start","index":~,"content_block":{"type":"tool_use","id":"","name":"","input":@}}"#;
    let delta = r#"{"type":"content_block_delta","index":~,"delta":{"type":"input_json_delta","partial_json":"@"}}"#;
    let zeros = format!("[{}0]", "0,".repeat(200));
    let inputs = ["[0]", &zeros, &("[".repeat(120) + &"]".repeat(120))];
    let in_start = inputs.map(|input| start.replace('@', input));
    let in_delta = start.replace('@', "{}") + "\n\ndata:" + &delta.replace('@', &"[".repeat(127));
    for events in in_start.iter().chain([&in_delta]) {
        let wire = wire(&format!("%`{events}\n\ndata:`"), 256 << 10);
        assert!(watching(&wire) <= 10 * wire.len(), "{} for {events}", watching(&wire));
    }
}
