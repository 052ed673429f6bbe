//! What the server answers, prepared before the first request.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use flashwire_bench::inputs::{Chunking, Layout, Script};
use flashwire_protocol::{Block, Json, MINIMAX_M3_1_FLASH, Message, StopReason, Usage};
use serde::{Deserialize, Serialize};

pub const ANSWER: &str =
    "I can answer questions, write and review code, and look at images and video.";

/// The small input with no thinking, which async-anthropic cannot read.
pub fn text_script(deltas: usize) -> Script {
    Script::prose(0, deltas, 2..=20)
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Play {
    /// A stream, as fast as the socket takes it.
    Burst { deltas: usize },
    /// A stream with an event each `gap`, whose text begins once `crowd` streams are open.
    Paced { deltas: usize, gap: Duration, crowd: usize },
    /// [`ANSWER`] as JSON, to a request of at least this length.
    Plain { least: u64 },
    /// A stream that calls a tool.
    Call,
}

pub struct Player {
    play: Play,
    /// The response, in the pieces that it is written in.
    writes: Vec<Vec<u8>>,
    requests: AtomicUsize,
}

impl Player {
    pub fn new(play: Play) -> Self {
        let events = |deltas| text_script(deltas).wire(Layout::Compact).chunks(Chunking::Events);
        let writes = match play {
            Play::Burst { deltas } => vec![chunked(events(deltas)).concat()],
            Play::Paced { deltas, .. } => chunked(events(deltas)),
            Play::Plain { .. } => {
                let body = message(Block::text(ANSWER), StopReason::EndTurn).to_json();
                let head = format!("{OK}application/json\r\ncontent-length: {}", body.len());
                vec![format!("{head}\r\n\r\n{body}").into()]
            }
            Play::Call => Vec::new(),
        };
        Self { play, writes, requests: AtomicUsize::new(0) }
    }

    pub fn answer(&self, request_len: u64, socket: &mut impl Write) -> io::Result<()> {
        let number = self.requests.fetch_add(1, Ordering::Relaxed);
        let mut send = |bytes: &[u8]| socket.write_all(bytes).and_then(|()| socket.flush());
        match self.play {
            Play::Plain { least } if request_len < least => {
                Err(io::Error::other("a short request"))
            }
            Play::Burst { .. } | Play::Plain { .. } => send(&self.writes[0]),
            Play::Paced { gap, crowd, .. } => {
                let (opening, rest) = self.writes.split_at(4);
                send(&opening.concat())?;
                self.wait_for(crowd)?;
                let mut due = Instant::now();
                rest.iter().try_for_each(|event| {
                    due += gap;
                    sleep(due.saturating_duration_since(Instant::now()));
                    send(event)
                })
            }
            Play::Call => {
                let call = Block::tool_use(format!("call_{number}"), "clock", Json::default());
                let message = message(call, StopReason::ToolUse);
                send(&chunked(message.to_events(16).iter().map(|event| event.to_frame())).concat())
            }
        }
    }

    fn wait_for(&self, crowd: usize) -> io::Result<()> {
        for _ in 0..60 {
            if self.requests.load(Ordering::Relaxed) >= crowd {
                return Ok(());
            }
            sleep(Duration::from_millis(500));
        }
        Err(io::Error::other("some streams never opened"))
    }
}

fn message(block: Block, reason: StopReason) -> Message {
    let mut message = Message::new("072514f09a86ce2abb0c5c3930f924fb", MINIMAX_M3_1_FLASH);
    (message.content, message.stop_reason) = (vec![block], Some(reason));
    message.usage = Usage::new(55, 66);
    message
}

/// The head, then each event in an HTTP chunk of its own, as servers send them.
fn chunked(events: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Vec<u8>> {
    let head =
        format!("{OK}text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n");
    let chunk =
        |event: &[u8]| [format!("{:x}\r\n", event.len()).as_bytes(), event, b"\r\n"].concat();
    let mut writes = vec![head.into_bytes()];
    writes.extend(events.into_iter().map(|event| chunk(event.as_ref())));
    // With the last event, so that a client which stops there can still reuse its connection.
    writes.last_mut().expect("the head").extend(b"0\r\n\r\n");
    writes
}

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-type: ";
