//! A reply, and its event stream in each layout that servers write.

use std::ops::RangeInclusive;

use bytes::Bytes;
use fastrand::Rng;
use flashwire_protocol::Message;
use serde_json::{Value, json};

use super::text::{fragments, hex, prose};

/// The deltas of a reply.
#[derive(Debug, Default)]
pub struct Script {
    thinking: Vec<String>,
    text: Vec<String>,
    input: Vec<String>,
}

impl Script {
    /// Half thinking and half text, in deltas of 2 to 20 bytes.
    pub fn small(deltas: usize) -> Self {
        Self::prose(deltas / 2, deltas / 2, 2..=20)
    }

    /// Half thinking and half text, in deltas of 200 bytes.
    pub fn large(deltas: usize) -> Self {
        Self::prose(deltas / 2, deltas / 2, 200..=200)
    }

    /// So many deltas of thinking and of text, with lengths in this range.
    pub fn prose(thinking: usize, text: usize, len: RangeInclusive<usize>) -> Self {
        let rng = &mut Rng::with_seed(1);
        let mut delta = |_| {
            let len = rng.usize(len.clone());
            prose(rng, len)
        };
        let thinking = (0..thinking).map(&mut delta).collect();
        Self { thinking, text: (0..text).map(delta).collect(), input: Vec::new() }
    }

    /// These deltas of text.
    pub fn text(text: Vec<String>) -> Self {
        Self { text, ..Self::default() }
    }

    /// One call, whose input comes in fragments of `len` bytes.
    pub fn tool(input: &str, len: usize) -> Self {
        Self {
            input: fragments(input, len).into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// The same reply, with a delta for each character.
    pub fn by_character(&self) -> Self {
        let split = |deltas: &[String]| deltas.concat().chars().map(String::from).collect();
        Self { thinking: split(&self.thinking), text: split(&self.text), input: split(&self.input) }
    }

    /// The thinking and then the text.
    pub fn words(&self) -> String {
        self.thinking.concat() + &self.text.concat()
    }

    /// What the final message must hold.
    pub fn outcome(&self) -> ReplySummary {
        let input = (!self.input.is_empty()).then(|| self.input.concat());
        ReplySummary {
            thinking: self.thinking.concat(),
            text: self.text.concat(),
            inputs: input.iter().map(|text| serde_json::from_str(text).expect("JSON")).collect(),
            output_tokens: (self.thinking.len() + self.text.len() + self.input.len()) as u64,
        }
    }

    /// The stream, as a server with this layout writes it.
    pub fn wire(&self, layout: Layout) -> StreamBody {
        let mut out = Writer::begin(layout, 2);
        let signature = hex(&mut out.rng, 64);
        let call = r#"{"type":"tool_use","id":"call_1","name":"write","input":{}}"#;
        let blocks = [
            (&self.thinking, r#"{"type":"thinking","thinking":""}"#, "thinking_delta", "thinking"),
            (&self.text, r#"{"type":"text","text":""}"#, "text_delta", "text"),
            (&self.input, call, "input_json_delta", "partial_json"),
        ];
        let blocks = blocks.into_iter().filter(|(deltas, ..)| !deltas.is_empty());
        for (index, (deltas, opening, kind, field)) in blocks.enumerate() {
            out.start_block(index, opening);
            deltas.iter().for_each(|delta| out.delta(index, kind, field, delta));
            if field == "thinking" {
                out.delta(index, "signature_delta", "signature", &signature);
            }
            out.stop_block(index);
        }
        let reason = if self.input.is_empty() { "end_turn" } else { "tool_use" };
        let tokens = self.thinking.len() + self.text.len() + self.input.len();
        out.finish(reason, tokens as u64)
    }
}

/// The parts of a final message that every contender keeps.
#[derive(Debug, Default, PartialEq)]
pub struct ReplySummary {
    pub thinking: String,
    pub text: String,
    pub inputs: Vec<Value>,
    pub output_tokens: u64,
}

impl From<&Message> for ReplySummary {
    fn from(message: &Message) -> Self {
        let inputs = message.tool_calls().filter_map(|call| call.input.deserialize_into().ok());
        Self {
            thinking: message.thinking(),
            text: message.text(),
            inputs: inputs.collect(),
            output_tokens: message.usage.output_tokens.unwrap_or(0),
        }
    }
}

/// How a server writes a delta.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// MiniMax, and most others.
    Compact,
    /// Anthropic: up to 15 spaces before the last brace.
    Padded,
    /// Alibaba: the delta first, its type last, and no space after a field's colon.
    Reversed,
    /// vLLM: the index last.
    IndexLast,
    /// Z.ai: a space after each colon and comma.
    Spaced,
    /// No server: each of the others in turn.
    Changing,
}

impl Layout {
    /// The layouts that have been recorded.
    pub const RECORDED: [Self; 5] =
        [Self::Compact, Self::Padded, Self::Reversed, Self::IndexLast, Self::Spaced];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compact => "compact",
            Self::Padded => "padded",
            Self::Reversed => "reversed",
            Self::IndexLast => "index last",
            Self::Spaced => "spaced",
            Self::Changing => "changing",
        }
    }
}

/// How a body is cut up.
#[derive(Clone, Copy, Debug)]
pub enum Chunking {
    Bytes(usize),
    Events,
}

impl Chunking {
    /// The chunks of a fast stream.
    pub const BURST: Self = Self::Bytes(16 << 10);
    /// Those of a fast stream and of a slow one, by name.
    pub const BOTH: [(&str, Self); 2] =
        [("16 KiB chunks", Self::BURST), ("event chunks", Self::Events)];
}

/// An event stream.
#[derive(Debug)]
pub struct StreamBody {
    pub body: Bytes,
    ends: Vec<usize>,
}

impl StreamBody {
    /// A recorded stream.
    pub fn recorded(body: Bytes) -> Self {
        let blank = if body.ends_with(b"\r\n\r\n") { "\r\n\r\n" } else { "\n\n" };
        let ends = memchr::memmem::find_iter(&body, blank).map(|at| at + blank.len());
        let mut ends: Vec<_> = ends.collect();
        ends.push(body.len());
        ends.dedup();
        Self { body, ends }
    }

    pub fn events(&self) -> usize {
        self.ends.len()
    }

    pub fn chunks(&self, chunking: Chunking) -> Vec<Bytes> {
        match chunking {
            Chunking::Bytes(len) => {
                self.body.chunks(len).map(|it| self.body.slice_ref(it)).collect()
            }
            Chunking::Events => {
                let starts = [0].into_iter().chain(self.ends.iter().copied());
                starts.zip(&self.ends).map(|(start, &end)| self.body.slice(start..end)).collect()
            }
        }
    }

    /// The name and then the data of each frame.
    pub fn fields(&self) -> String {
        let lines = str::from_utf8(&self.body).expect("UTF-8").lines();
        lines.filter_map(|line| Some(line.split_once(':')?.1.trim_start())).collect()
    }
}

pub(super) struct Writer {
    layout: Layout,
    rng: Rng,
    body: String,
    ends: Vec<usize>,
}

impl Writer {
    /// Writes `message_start` and a ping.
    pub(super) fn begin(layout: Layout, seed: u64) -> Self {
        let mut out = Self { layout, rng: Rng::with_seed(seed), body: String::new(), ends: vec![] };
        let id = hex(&mut out.rng, 32);
        out.event("message_start", &format!(
            r#","message":{{"id":"{id}","type":"message","role":"assistant","content":[],"model":"MiniMax-M3.1-Flash","stop_reason":null,"stop_sequence":null,"usage":{{"input_tokens":0,"output_tokens":0}}}}"#
        ));
        out.event("ping", "");
        out
    }

    pub(super) fn start_block(&mut self, index: usize, block: &str) {
        self.event("content_block_start", &format!(r#","index":{index},"content_block":{block}"#));
    }

    pub(super) fn stop_block(&mut self, index: usize) {
        self.event("content_block_stop", &format!(r#","index":{index}"#));
    }

    pub(super) fn finish(mut self, reason: &str, tokens: u64) -> StreamBody {
        self.event("message_delta", &format!(
            r#","delta":{{"stop_reason":"{reason}"}},"usage":{{"input_tokens":55,"output_tokens":{tokens},"cache_read_input_tokens":174}}"#
        ));
        self.event("message_stop", "");
        StreamBody { body: self.body.into(), ends: self.ends }
    }

    fn event(&mut self, name: &str, members: &str) {
        self.frame(self.layout, name, &format!(r#"{{"type":"{name}"{members}}}"#));
    }

    pub(super) fn delta(&mut self, index: usize, kind: &str, field: &str, text: &str) {
        const NAME: &str = "content_block_delta";
        let layout = match self.layout {
            Layout::Changing => Layout::RECORDED[self.ends.len() % Layout::RECORDED.len()],
            fixed => fixed,
        };
        let text = json!(text);
        let pad = if layout == Layout::Padded { self.rng.usize(..16) } else { 0 };
        let data = match layout {
            Layout::Reversed => format!(
                r#"{{"delta":{{"{field}":{text},"type":"{kind}"}},"type":"{NAME}","index":{index}}}"#
            ),
            Layout::IndexLast => format!(
                r#"{{"type":"{NAME}","delta":{{"type":"{kind}","{field}":{text}}},"index":{index}}}"#
            ),
            Layout::Spaced => format!(
                r#"{{"type": "{NAME}", "index": {index}, "delta": {{"type": "{kind}", "{field}": {text}}}}}"#
            ),
            _ => format!(
                r#"{{"type":"{NAME}","index":{index},"delta":{{"type":"{kind}","{field}":{text}}}{:pad$}}}"#,
                ""
            ),
        };
        self.frame(layout, NAME, &data);
    }

    fn frame(&mut self, layout: Layout, name: &str, data: &str) {
        let colon = if layout == Layout::Reversed { ":" } else { ": " };
        self.body.extend(["event", colon, name, "\ndata", colon, data, "\n\n"]);
        self.ends.push(self.body.len());
    }
}
