//! Any bytes as the recipe for a stream, since random bytes alone never get past the first frame.

/// A stream made from `recipe`, or the bytes themselves if they begin as a body does.
pub fn body(recipe: &[u8]) -> Vec<u8> {
    let is_body = [&b"{\""[..], b"data:", b"event:"].iter().any(|start| recipe.starts_with(start));
    if is_body { recipe.to_vec() } else { stream(recipe) }
}

/// Builds a stream in which deltas repeat in many layouts, among all other events and some damage.
fn stream(recipe: &[u8]) -> Vec<u8> {
    let mut recipe = Recipe(recipe.iter());
    let mut wire = format!("data: {START}\n\n").into_bytes();
    let (mut layout, mut envelope, mut field, mut index) =
        (LAYOUTS[0], ENVELOPES[0], FIELDS[0], "0");
    while recipe.0.len() != 0 {
        let data = match recipe.byte() {
            0..=159 => {
                let strings = if field.1 == "partial_json" { INPUTS } else { STRINGS };
                let string: String = (0..recipe.byte() % 4).map(|_| recipe.pick(strings)).collect();
                let delta = layout.replace("KIND", field.0).replace("KEY", field.1);
                let delta = delta.replace('%', recipe.pick(VALUES));
                delta.replace('~', recipe.pick(PADS)).replace('@', &string)
            }
            160..=215 => {
                match recipe.byte() % 4 {
                    0 => layout = recipe.pick(LAYOUTS),
                    1 => envelope = recipe.pick(ENVELOPES),
                    2 => index = recipe.pick(&["0", "1", "2", "9007199254740992"]),
                    _ => {
                        field = recipe.pick(FIELDS);
                        let call = format!("data: {}\n\n", CALL.replace('#', index));
                        wire.extend(call.bytes().filter(|_| field.1 == "partial_json"));
                    }
                }
                continue;
            }
            216..=250 => recipe.pick(OTHERS).to_owned(),
            251 => recipe.pick(ENDINGS).to_owned(),
            damage => {
                let at = wire.len().saturating_sub(usize::from(recipe.byte() % 64) + 1);
                match damage {
                    252 => wire.truncate(at),
                    253 => drop(wire.drain(at..wire.len().min(at + 1))),
                    _ => wire.insert(at, recipe.byte()),
                }
                continue;
            }
        };
        let data = data.replace('#', index).replace('\n', "\ndata: ");
        wire.extend(envelope.replace('$', &data).bytes());
    }
    wire
}

struct Recipe<'a>(std::slice::Iter<'a, u8>);

impl Recipe<'_> {
    fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }
}

const START: &str = r#"{"type":"message_start","message":{"id":"m","usage":{"input_tokens":0,"cache_read_input_tokens":4}}}"#;
const CALL: &str = r#"{"type":"content_block_start","index":#,"content_block":{"type":"tool_use","id":"c","name":"n","input":{}}}"#;

const FIELDS: &[(&str, &str)] = &[
    ("text_delta", "text"),
    ("thinking_delta", "thinking"),
    ("input_json_delta", "partial_json"),
    ("signature_delta", "signature"),
];

/// `@` is the string, `#` the index, `%` any value and `~` padding.
const LAYOUTS: &[&str] = &[
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@"}}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@"}~}"#,
    r#"{"delta":{"KEY":"@","type":"KIND"},"type":"content_block_delta","index":#~}"#,
    r#"{"type": "content_block_delta", "delta": {"type": "KIND", "KEY": "@"~}, "index": #}~"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@","KEY":"last"}}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"first","KEY":"@"}}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@","KEY":null}}"#,
    r#"{"type":"content_block_delta","index":7,"delta":{"type":"KIND","KEY":"@"},"index":#}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@","x":"}"},"y":"@"}"#,
    r#"{"n":%,"type":"content_block_delta","index":#,"delta":{"m":%,"type":"KIND","KEY":"@","n":%}~}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@"},"n":%,"n":7,"o":%~}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"KIND","KEY":"@"},"error":%}"#,
    r#"{"type":"content_block_delta","delta":{"type":"KIND","n":%},"index":#,"delta":{"type":"KIND","KEY":"@","n":1}}"#,
    r#"{"index":#,"delta":{"type":"KIND","KEY":"@"}}"#,
    r#"{"type":"content_block_delta","delta":{"type":"KIND","KEY":"@"}}"#,
    "{\"type\":\"content_block_delta\",\n\"index\":#,\"delta\":{\"type\":\"KIND\",\"KEY\":\"@\"}\n~}",
];

const ENVELOPES: &[&str] = &[
    "event: content_block_delta\ndata: $\n\n",
    "event:content_block_delta\r\ndata:$\r\n\r\n",
    "event: content_block_delta\rdata: $\r\r",
    "data: $\r\r\n",
    "data: $\n\n",
    ": note\nid: 1\ndata: $\nevent: other\n: note\n\n\n",
];

const VALUES: &[&str] =
    &["null", "0", "12", r#""""#, r#""pad""#, r#""\ud83e""#, r#" {"a": [1, "}"]}"#, "[1,\n2]"];

const PADS: &[&str] = &["", " ", "       ", "\t", "                    "];

const STRINGS: &[&str] = &[
    "a",
    "b",
    " word",
    "é",
    "世界",
    "🦀",
    "sixteen bytes ..",
    "a run that is longer than thirty-two bytes",
    r"\n",
    r#"\""#,
    r"\\",
    r"\/",
    r"\u00e9",
    r"\u0000",
    r"\ud83e\udd80",
    r"\ud83e",
    r"\udd80",
    "}}",
    r#"\"}}\n\n"#,
    "c",
    "d",
    "e",
    "f",
    "g",
];

const INPUTS: &[&str] = &[
    r#"{\"k\":\""#,
    "v",
    r#"\"}"#,
    r#"{\"k\":[1]}"#,
    r"\n",
    r"\\ud83e",
    r"\ud83e",
    r"\udd80",
    "[",
];

const OTHERS: &[&str] = &[
    r#"{"type":"ping"}"#,
    r#"{"type":"future","x":"\ud800"}"#,
    "",
    "[DONE]",
    "null",
    r#"{"type":"content_block_stop","incomplete":true}"#,
    r##"{"type":"message_delta","usage":{"output_tokens":"#","iterations":[{"input_tokens":-1}]}}"##,
    r#"{"type":"content_block_start","index":#,"content_block":{"type":"text","text":"t"}}"#,
    r#"{"type":"content_block_start","index":#,"content_block":{"type":"thinking"}}"#,
    r#"{"type":"content_block_start","index":#,"content_block":{"type":"compaction"}}"#,
    r#"{"type":"content_block_start","index":#,"content_block":{"type":"mcp_tool_use","id":"c"}}"#,
    r#"{"type":"content_block_stop","index":#}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"citations_delta","citation":{"type":"c"}}}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"compaction_delta","content":"c"}}"#,
    r#"{"type":"content_block_delta","index":#,"delta":{"type":"future_delta","text":"no"}}"#,
    r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":5}}"#,
    r#"{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"input_tokens":0,"x#":1}}"#,
    r#"{"type":"message_delta","delta":{"model":"other"},"x#":1}"#,
];

const ENDINGS: &[&str] = &[
    r#"{"type":"message_stop"}"#,
    r#"{"type":"message_stop","usage":{"output_tokens":5.0}}"#,
    r#"{"type":"error","error":{"type":"overloaded_error","message":"busy"}}"#,
    START,
];
