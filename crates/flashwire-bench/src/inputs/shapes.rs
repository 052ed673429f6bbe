//! Streams in the other shapes that servers send, or could.

use std::fmt::Write;
use std::ops::RangeInclusive;

use fastrand::Rng;
use serde_json::json;

use super::stream::{Layout, ReplySummary, Script, StreamBody, Writer};
use super::text::{WORDS, fragments, hex, pick, prose, tool_string};

/// A stream, and what its final message must hold.
pub type Sample = (StreamBody, ReplySummary);

type MakeSample = fn() -> Sample;

/// Long streams, by the name of their shape.
pub const SHAPES: [(&str, MakeSample); 14] = [
    ("a constant member", || with_member("}}", |_, _| r#","logprobs":null}}"#.into())),
    ("a member that counts", || {
        with_member("}}", |_, n| format!(r#","estimated_tokens":{n}}}}}"#))
    }),
    ("a member of random padding", || {
        with_member("}", |rng, _| {
            let len = rng.usize(..16);
            format!(r#","p":"{}"}}"#, hex(rng, len))
        })
    }),
    ("Chinese as escapes, short", || edited(&script_of(CHINESE, 1..=6), as_ascii)),
    ("Chinese as escapes, long", || edited(&script_of(CHINESE, 60..=70), as_ascii)),
    ("Chinese as UTF-8, long", || edited(&script_of(CHINESE, 60..=70), |frame, _| frame.into())),
    ("an id line", || edited(&Script::small(DELTAS), |frame, n| format!("id: {n}\n{frame}"))),
    ("CRLF, and no event line", || {
        let data = |frame: &str| frame[frame.find("data:").unwrap_or(0)..].replace('\n', "\r\n");
        edited(&Script::small(DELTAS), |frame, _| data(frame))
    }),
    ("the usage in each delta", || {
        with_member("}", |_, n| {
            format!(r#", "usage": {{"input_tokens": 55, "output_tokens": {n}}}}}"#)
        })
    }),
    ("a ping after each delta", || {
        let ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n";
        edited(&Script::small(DELTAS), |frame, _| frame.to_owned() + ping)
    }),
    ("a comment after each delta", || {
        edited(&Script::small(DELTAS), |frame, _| frame.to_owned() + ": keep-alive\n\n")
    }),
    ("Russian as escapes", || edited(&script_of(RUSSIAN, 3..=8), as_ascii)),
    ("eight calls, interleaved", interleaved_calls),
    ("blocks of three deltas", short_blocks),
];

/// Whole replies of 15 events, as an agent gets them: some text, and two calls.
pub fn agent_replies(count: usize) -> Vec<Sample> {
    let rng = &mut Rng::with_seed(8);
    let reply = |_| {
        let (mut out, mut want) =
            (Writer::begin(Layout::Compact, rng.u64(..)), ReplySummary::default());
        out.start_block(0, r#"{"type":"text","text":""}"#);
        for len in [rng.usize(4..20), rng.usize(20..80)] {
            let text = prose(rng, len);
            out.delta(0, "text_delta", "text", &text);
            want.text += &text;
        }
        out.stop_block(0);
        let [folder, file, word] = [(); 3].map(|()| pick(rng, WORDS));
        let read = format!(r#"{{"path": "src/{folder}/{file}.rs"}}"#);
        let search = format!(r#"{{"pattern": "fn {word}", "limit": {}}}"#, rng.u8(..));
        for (index, name, input, len) in [(1, "search", search, 24), (2, "read", read, 99)] {
            out.start_block(index, &call(&hex(rng, 16), name));
            for fragment in fragments(&input, len) {
                out.delta(index, "input_json_delta", "partial_json", fragment);
            }
            out.stop_block(index);
            want.inputs.push(serde_json::from_str(&input).expect("JSON"));
        }
        want.output_tokens = rng.u64(40..200);
        (out.finish("tool_use", want.output_tokens), want)
    };
    (0..count).map(reply).collect()
}

/// The stream of `script`, with each frame as `edit` makes it from the frame and its number.
fn edited(script: &Script, mut edit: impl FnMut(&str, usize) -> String) -> Sample {
    let wire = script.wire(Layout::Compact);
    let frames = str::from_utf8(&wire.body).expect("UTF-8").split_inclusive("\n\n");
    let body: String = frames.enumerate().map(|(number, frame)| edit(frame, number)).collect();
    (StreamBody::recorded(body.into()), script.outcome())
}

/// Small deltas, with what `ending` gives in place of their last `braces`.
fn with_member(braces: &str, ending: impl Fn(&mut Rng, usize) -> String) -> Sample {
    let rng = &mut Rng::with_seed(7);
    edited(&Script::small(DELTAS), |frame, number| match frame.trim_end().strip_suffix(braces) {
        Some(start) if frame.starts_with("event: content_block_delta") => {
            format!("{start}{}\n\n", ending(rng, number))
        }
        _ => frame.to_owned(),
    })
}

/// A frame as Python's `json.dumps` escapes it.
fn as_ascii(frame: &str, _: usize) -> String {
    let mut ascii = String::new();
    for unit in frame.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii
}

/// Text whose deltas have so many of these tokens.
fn script_of(tokens: &str, count: RangeInclusive<usize>) -> Script {
    let (rng, tokens) = (&mut Rng::with_seed(9), tokens.split('|').collect::<Vec<_>>());
    let delta =
        |_| (0..rng.usize(count.clone())).map(|_| tokens[rng.usize(..tokens.len())]).collect();
    Script::text((0..DELTAS).map(delta).collect())
}

fn interleaved_calls() -> Sample {
    let (mut out, mut want) = (Writer::begin(Layout::Compact, 2), ReplySummary::default());
    let input = tool_string(DELTAS * 2);
    (0..8).for_each(|index| out.start_block(index, &call(&index.to_string(), "write")));
    for fragment in fragments(&input, 16) {
        (0..8).for_each(|index| out.delta(index, "input_json_delta", "partial_json", fragment));
    }
    (0..8).for_each(|index| out.stop_block(index));
    want.inputs = vec![serde_json::from_str(&input).expect("JSON"); 8];
    (out.finish("tool_use", 0), want)
}

/// As in a reply that cites its sources, where each claim is a block.
fn short_blocks() -> Sample {
    let (mut out, mut want) = (Writer::begin(Layout::Padded, 2), ReplySummary::default());
    let rng = &mut Rng::with_seed(10);
    for index in 0..DELTAS / 10 {
        out.start_block(index, r#"{"type":"text","text":""}"#);
        for len in [(); 3].map(|()| rng.usize(2..60)) {
            let text = prose(rng, len);
            out.delta(index, "text_delta", "text", &text);
            want.text += &text;
        }
        out.stop_block(index);
    }
    (out.finish("end_turn", 0), want)
}

fn call(id: &str, name: &str) -> String {
    format!(r#"{{"type":"tool_use","id":"call_{id}","name":{},"input":{{}}}}"#, json!(name))
}

const DELTAS: usize = 20_000;
const CHINESE: &str = "的|一|是|不|了|在|人|有|我|他|这|个|们|中|来|上|大|为|和|模|型|问|题|文|件|函|数|返|回|，|，|。|\n|3";
const RUSSIAN: &str =
    " и| в| не| на| что| это| как| файл| функция| ошибка| значение| нужно|,|.|\n| JSON";
