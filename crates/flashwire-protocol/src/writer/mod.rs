//! A stream of events, written step by step.

mod forward;

use std::sync::Arc;
use std::{fmt, mem};

use bytes::Bytes;

use crate::internal::BlockKind;
use crate::replay::{block_events, closing_event};
use crate::wire::JsonWriter;
use crate::{
    Block, BlockDelta, BlockStart, BlockStop, Delta, ErrorReply, Event, Extra, Json, Message,
    MessageStart, Piece, StopReason, Usage,
};

/// Writes a valid event stream from the steps of a reply, as they arrive.
///
/// It supplies `message_start`, and starts, numbers and stops the blocks, so no sequence of steps
/// gives events in a wrong order. Steps after the end write nothing.
///
/// ```
/// # use flashwire_protocol::{EventWriter, StopReason, Usage};
/// let mut writer = EventWriter::new("msg_1", "my-model");
/// writer.thinking("The user wants the time.");
/// writer.text("One moment.");
/// let first_chunk = writer.take();
///
/// writer.call("call_1", "clock");
/// writer.input(r#"{"zone":"#)?;
/// writer.input(r#""UTC"}"#)?;
/// writer.finish(StopReason::ToolUse, &Usage::new(12, 34));
/// let last_chunk = writer.take();
/// # assert!(first_chunk.starts_with(b"event: message_start\n"));
/// # assert!(last_chunk.ends_with(b"{\"type\":\"message_stop\"}\n\n"));
/// # Ok::<_, flashwire_protocol::OutOfOrder>(())
/// ```
#[derive(Default)]
pub struct EventWriter {
    out: JsonWriter,
    id: String,
    model: String,
    stage: Stage,
    /// The blocks that have started and not stopped, oldest first.
    open: Vec<OpenBlock>,
    next_index: u64,
}

impl EventWriter {
    /// A writer of the message `id`, by `model`. One that only forwards events can be the default.
    pub fn new(id: impl Into<String>, model: impl Into<String>) -> Self {
        Self { id: id.into(), model: model.into(), ..Self::default() }
    }

    /// Writes `message_start` now, with the usage that is known so far. Without this, the first
    /// step writes it with zeros.
    pub fn start(&mut self, usage: &Usage) {
        if self.stage == Stage::New {
            let mut message = Message::new(mem::take(&mut self.id), mem::take(&mut self.model));
            message.usage = usage.clone();
            self.start_with(MessageStart { message, ..Default::default() });
        }
    }

    /// Adds to the answer.
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.grow(Delta::Text(Piece::new(text)));
        }
    }

    /// Adds to the reasoning.
    pub fn thinking(&mut self, thinking: &str) {
        if !thinking.is_empty() {
            self.grow(Delta::Thinking(Piece::new(thinking)));
        }
    }

    /// Seals the reasoning so far. More of it begins a new block.
    pub fn signature(&mut self, signature: &str) {
        self.grow(Delta::Signature(Piece::new(signature)));
        self.stop_blocks(|block| block.source.is_none());
    }

    /// Begins a call of the tool `name`. Its input is `{}` unless [`input`](Self::input) follows.
    pub fn call(&mut self, id: &str, name: &str) {
        self.start_block(Block::tool_use(id, name, Json::default()), Extra::new(), None);
    }

    /// Adds to the JSON text of the call that was begun last.
    ///
    /// # Errors
    ///
    /// Fails, and writes nothing, if other content has followed that call, or there is none.
    pub fn input(&mut self, json: &str) -> Result<(), OutOfOrder> {
        if self.stage != Stage::Ended && !self.grow(Delta::InputJson(Piece::new(json))) {
            return Err(OutOfOrder::NO_CALL);
        }
        Ok(())
    }

    /// Writes a whole block of any type.
    pub fn block(&mut self, block: &Block) {
        if self.begin_content() {
            let index = self.next_index;
            self.next_index += 1;
            block_events(index, block, usize::MAX).for_each(|event| self.write(&event));
        }
    }

    /// Writes a `ping`, which keeps a silent connection open.
    pub fn ping(&mut self) {
        if self.begin() {
            self.write(&Event::Ping(Extra::new()));
        }
    }

    /// Ends the reply, with the reason and the closing counts.
    pub fn finish(&mut self, reason: StopReason, usage: &Usage) {
        if self.begin() {
            let ending =
                Message { stop_reason: Some(reason), usage: usage.clone(), ..Message::default() };
            self.stop_blocks(|_| true);
            self.write(&closing_event(&ending));
            self.write(&Event::MessageStop(Extra::new()));
            self.stage = Stage::Ended;
        }
    }

    /// Ends the stream with an `error` event, even after [`finish`](Self::finish).
    ///
    /// Open blocks are not stopped, so that a reader does not take a cut call for a whole one.
    pub fn fail(&mut self, error: &ErrorReply) {
        self.out.text.push_str(&error.to_frame());
        self.open.clear();
        self.stage = Stage::Ended;
    }

    /// Removes and returns the whole frames that were written since the last call.
    pub fn take(&mut self) -> Bytes {
        mem::take(&mut self.out.text).into()
    }

    /// Whether the reply has ended, so that what [`take`](Self::take) gives is the last of it.
    pub fn is_ended(&self) -> bool {
        self.stage == Stage::Ended
    }

    fn start_with(&mut self, mut start: MessageStart) {
        // The SDKs add to these two.
        start.message.mark_present("content");
        start.message.mark_present("usage");
        self.next_index = start.message.content.len() as u64;
        self.stage = Stage::Started;
        self.write(&Event::MessageStart(Arc::new(start)));
    }

    /// Starts the message if need be, and returns whether it can take more.
    fn begin(&mut self) -> bool {
        if self.stage == Stage::New {
            self.start(&Usage::new(0, 0));
        }
        self.stage != Stage::Ended
    }

    /// [`begin`](Self::begin) for a new block. A forwarded block stays open until its source stops it.
    fn begin_content(&mut self) -> bool {
        self.stop_blocks(|block| block.source.is_none());
        self.begin()
    }

    /// Adds a delta to the latest block, or to a new one. Returns `false` if it cannot have one.
    fn grow(&mut self, delta: Delta<'_>) -> bool {
        let latest = self.open.last().filter(|block| block.index + 1 == self.next_index);
        if !latest.is_some_and(|block| block.takes(&delta)) {
            let Some(block) = BlockKind::for_delta(&delta).and_then(BlockKind::blank) else {
                return false;
            };
            self.start_block(block, Extra::new(), None);
        }
        if let Some(block) = self.open.last() {
            self.write(&Event::BlockDelta(BlockDelta::new(block.index, delta)));
        }
        true
    }

    fn start_block(&mut self, mut content_block: Block, extra: Extra, source: Option<u64>) {
        /// A source that never stops its blocks must not make the list grow.
        const MOST_OPEN: usize = 256;

        if !self.begin_content() {
            return;
        }
        if self.open.len() == MOST_OPEN {
            self.stop_blocks(|_| true);
        }
        let index = self.next_index;
        self.next_index += 1;
        self.open.push(OpenBlock { index, source, kind: BlockKind::of(&content_block) });
        content_block.write_empty_fields();
        let start = BlockStart { index, content_block, extra, ..Default::default() };
        self.write(&Event::BlockStart(Arc::new(start)));
    }

    fn stop_blocks(&mut self, is_due: impl Fn(&OpenBlock) -> bool) {
        for OpenBlock { index, .. } in self.open.extract_if(.., |block| is_due(block)) {
            Event::BlockStop(BlockStop { index, ..Default::default() }).write_frame(&mut self.out);
        }
    }

    fn write(&mut self, event: &Event<'_>) {
        event.write_frame(&mut self.out);
    }
}

impl fmt::Debug for EventWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventWriter").field("stage", &self.stage).finish_non_exhaustive()
    }
}

/// A step that has no place in the stream, and that cannot be left out without changing the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfOrder(&'static str);

impl OutOfOrder {
    const NO_CALL: Self = Self("tool input came with no open call to take it");
}

impl fmt::Display for OutOfOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for OutOfOrder {}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    New,
    Started,
    /// A stop reason was forwarded, and `message_stop` has yet to be.
    Stopping,
    Ended,
}

struct OpenBlock {
    index: u64,
    /// Its index in the stream that it was forwarded from.
    source: Option<u64>,
    kind: Option<BlockKind>,
}

impl OpenBlock {
    fn takes(&self, delta: &Delta<'_>) -> bool {
        BlockKind::for_delta(delta).is_none_or(|kind| Some(kind) == self.kind)
    }
}
