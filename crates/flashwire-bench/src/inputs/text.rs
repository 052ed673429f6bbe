//! Prose, source code and tool input.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;

/// A delta of about `len` bytes, never more.
///
/// In recordings, 7 to 27 % of short deltas have an escape and 4 to 12 % are not ASCII; of deltas
/// of 76 bytes, 60 % have an escape. Here, at 11 bytes, those shares are about 14 and 8 %.
pub(super) fn prose(rng: &mut Rng, len: usize) -> String {
    let mut text = String::new();
    while text.len() < len {
        match rng.u8(..100) {
            0..6 => text.push_str(pick(rng, ESCAPED)),
            6..10 => text.push_str(pick(rng, NOT_ASCII)),
            10..18 => text.push_str(pick(rng, &[",", ".", ":", " -", " **", "`"])),
            _ => text.extend([" ", pick(rng, WORDS)]),
        }
    }
    text.truncate(text.floor_char_boundary(len));
    if text.is_empty() { " a".into() } else { text }
}

/// About `len` bytes of code, with the newlines, quotes and backslashes that code has.
pub(super) fn source_file(rng: &mut Rng, len: usize) -> String {
    let mut code = String::new();
    while code.len() < len {
        let [a, b, c, d] = [(); 4].map(|()| pick(rng, WORDS));
        _ = match rng.u8(..16) {
            0..2 => writeln!(code, "}}\n\npub fn {a}_{b}({c}: &str, {d}: usize) -> Result<()> {{"),
            2..4 => writeln!(code, "    //{}", prose(rng, 60).replace('\n', " ")),
            4 => writeln!(code, "    println!(\"{a} {b}: {{}}\\n\", {c}.{d});"),
            5 => writeln!(code, "    let {a} = {b}.get(\"{c}\").expect(\"no {d}\");"),
            6..9 => writeln!(code, "    if {a}.{b}() > {c} {{\n        return {d}(self);\n    }}"),
            _ => writeln!(code, "    let {a}_{b} = self.{c}.{d}({})?;", rng.u16(..)),
        };
    }
    code
}

/// A tool's input that is one source file in a string.
pub fn tool_string(len: usize) -> String {
    let content = json!(source_file(&mut Rng::with_seed(3), len));
    format!(r#"{{"path": "src/main.rs", "content": {content}}}"#)
}

/// A tool's input that is an array of small objects.
pub fn tool_array(len: usize) -> String {
    let rng = &mut Rng::with_seed(4);
    let mut text = String::from(r#"{"items": ["#);
    for id in 0.. {
        let (name, tag) = (json!(prose(rng, 12)), pick(rng, WORDS));
        let (score, done) = (f64::from(rng.u16(..4000)) / 4.0 + 0.125, rng.bool());
        _ = write!(
            text,
            r#"{{"id": {id}, "name": {name}, "score": {score}, "done": {done}, "tags": ["{tag}"]}}"#
        );
        if text.len() >= len {
            break;
        }
        text.push_str(", ");
    }
    text + "]}"
}

/// `text` in pieces of `len` bytes, rounded up to a character.
pub fn fragments(mut text: &str, len: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(len));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

pub(super) fn hex(rng: &mut Rng, digits: usize) -> String {
    (0..digits).map(|_| rng.digit(16)).collect()
}

pub(super) fn pick(rng: &mut Rng, from: &[&'static str]) -> &'static str {
    from[rng.usize(..from.len())]
}

const ESCAPED: &[&str] = &["\n", "\n", "\n\n", ".\n\n", "\n-", " \"", "\"", "\t", " \\"];
const NOT_ASCII: &[&str] = &["你好", "模型", "的", "问题是", "。", " —", " é", " ×", "°", " 😀"];
pub(super) const WORDS: &[&str] = &[
    "the",
    "of",
    "and",
    "to",
    "a",
    "in",
    "is",
    "that",
    "it",
    "for",
    "user",
    "wants",
    "need",
    "file",
    "should",
    "check",
    "first",
    "then",
    "value",
    "result",
    "function",
    "error",
    "because",
    "with",
    "request",
    "buffer",
    "length",
    "answer",
    "we",
    "so",
    "this",
    "not",
    "index",
    "parse",
    "stream",
    "configuration",
    "implementation",
    "returns",
    "each",
    "line",
    "test",
    "case",
    "data",
    "next",
];
