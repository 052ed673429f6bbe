//! The request that a coding agent sends late in a long task.

use fastrand::Rng;
use flashwire_protocol::{Block, Data, MINIMAX_M3_1_FLASH, Request, Source};
use serde_json::{Value, json};

use super::text::{WORDS, hex, pick, prose, source_file};

/// A request of about `len` bytes: tools, then rounds of thinking, calls and their results.
///
/// It ends with a user turn, and passes the request checks.
pub fn history(len: usize) -> String {
    let rng = &mut Rng::with_seed(5);
    let mut turns = json!({"role": "user", "content": prose(rng, 600)}).to_string();
    while turns.len() < len {
        let (calls, results): (Vec<_>, Vec<_>) = (0..rng.usize(1..=3)).map(|_| call(rng)).unzip();
        let (thought, remark) = (rng.usize(80..1500), rng.usize(20..200));
        let (thought, signature) = (json!(prose(rng, thought)), hex(rng, 64));
        let remark = json!(prose(rng, remark));
        let (calls, results) = (calls.join(","), results.join(","));
        turns += &format!(
            r#",{{"role":"assistant","content":[{{"type":"thinking","thinking":{thought},"signature":"{signature}"}},{{"type":"text","text":{remark}}},{calls}]}},{{"role":"user","content":[{results}]}}"#
        );
    }
    let system =
        json!([{"type": "text", "text": prose(rng, 8000), "cache_control": {"type": "ephemeral"}}]);
    let tools: Value = TOOLS.iter().map(|(name, fields)| tool(rng, name, fields)).collect();
    format!(
        r#"{{"model":"MiniMax-M3.1-Flash","max_tokens":131072,"system":{system},"tools":{tools},"messages":[{turns}]}}"#
    )
}

/// A request with a question about an image of `len` bytes of base64.
pub fn image_request(len: usize) -> String {
    let mut file = vec![0; len / 4 * 3];
    Rng::with_seed(6).fill(&mut file);
    let image = Block::image(Source::base64("image/png", Data::from_bytes(file)));
    Request::new(MINIMAX_M3_1_FLASH).user([image, "这是什么？".into()]).to_json()
}

/// A request that begins with its `model`, with that moved to the end, where the SDKs have it.
pub fn with_model_last(request: &str) -> String {
    let (model, rest) = request[1..request.len() - 1].split_once(',').expect("several members");
    format!("{{{rest},{model}}}")
}

const TOOLS: [(&str, &[&str]); 4] = [
    ("read", &["path"]),
    ("write", &["path", "content"]),
    ("edit", &["path", "old", "new"]),
    ("shell", &["command"]),
];

fn tool(rng: &mut Rng, name: &str, fields: &[&str]) -> Value {
    let describe = |&field| (field, json!({"type": "string", "description": prose(rng, 80)}));
    let properties: Value = fields.iter().map(describe).collect();
    let schema = json!({"type": "object", "properties": properties, "required": fields});
    json!({"name": name, "description": prose(rng, 900), "input_schema": schema})
}

/// A call and its result.
fn call(rng: &mut Rng) -> (String, String) {
    let path = format!("src/{}/{}.rs", pick(rng, WORDS), pick(rng, WORDS));
    let (file, snippet, output) = (rng.usize(500..12_000), rng.usize(60..600), rng.usize(20..2000));
    let (name, input, result) = match rng.u8(..10) {
        0..3 => ("read", json!({"path": path}), source_file(rng, file)),
        3 => ("write", json!({"path": path, "content": source_file(rng, file)}), "Written.".into()),
        4..7 => {
            let [old, new] = [(); 2].map(|()| source_file(rng, snippet));
            ("edit", json!({"path": path, "old": old, "new": new}), "Edited.".into())
        }
        _ => ("shell", json!({"command": format!("grep -n \"fn \" {path}")}), prose(rng, output)),
    };
    let (id, result) = (hex(rng, 24), json!(result));
    (
        format!(r#"{{"type":"tool_use","id":"call_{id}","name":"{name}","input":{input}}}"#),
        format!(r#"{{"type":"tool_result","tool_use_id":"call_{id}","content":{result}}}"#),
    )
}
