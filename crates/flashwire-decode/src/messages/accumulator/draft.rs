//! One block while it is being built.

use std::sync::Arc;

use flashwire_protocol::{Block, BlockStart, JsonRef, Unknown};

/// A block's start, and what its deltas have brought.
#[derive(Debug)]
pub(super) struct Draft {
    /// Shared with the event, so that a large server result is never copied.
    start: Arc<BlockStart>,
    /// Text, thinking or tool input.
    pub(super) grown: String,
    pub(super) ending: BlockEnding,
}

impl Draft {
    pub(super) fn new(start: Arc<BlockStart>) -> Self {
        Self { start, grown: String::new(), ending: BlockEnding::Open }
    }

    /// A block that had no start event.
    pub(super) fn unannounced(block: Block) -> Self {
        let mut start = BlockStart::default();
        start.content_block = block;
        Self::new(Arc::new(start))
    }

    /// The block, for the deltas that change something other than its string.
    pub(super) fn block_mut(&mut self) -> &mut Block {
        &mut Arc::make_mut(&mut self.start).content_block
    }

    /// The block with all of its text or thinking, and the deltas of a call, which it has yet to take.
    pub(super) fn into_parts(self) -> (Block, String) {
        let mut block = Arc::unwrap_or_clone(self.start).content_block;
        let text = match &mut block {
            Block::Text(block) => &mut block.text,
            Block::Thinking(block) => &mut block.thinking,
            _ => return (block, self.grown),
        };
        if text.is_empty() {
            *text = self.grown;
        } else {
            text.reserve_exact(self.grown.len());
            text.push_str(&self.grown);
        }
        (block, String::new())
    }
}

/// How a block ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockEnding {
    Open,
    /// With the accumulator's count of additions then, which shows whether content came afterwards.
    Stopped(usize),
    /// Its stop said that it broke off.
    Incomplete,
}

/// The kinds of block that take deltas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::messages) enum BlockKind {
    Text,
    Thinking,
    Call,
    Compaction,
}

impl BlockKind {
    pub(super) const COUNT: usize = 4;

    pub(in crate::messages) fn of(block: &Block) -> Option<Self> {
        match block {
            Block::Text(_) => Some(Self::Text),
            Block::Thinking(_) => Some(Self::Thinking),
            Block::ToolUse(_) | Block::ServerToolUse(_) => Some(Self::Call),
            Block::Unknown(block) if block.kind == "compaction" => Some(Self::Compaction),
            Block::Unknown(block) if block.kind.ends_with("tool_use") => Some(Self::Call),
            Block::Unknown(block) => {
                block.extra.get("input").is_some_and(JsonRef::is_object).then_some(Self::Call)
            }
            _ => None,
        }
    }

    /// The block that a delta opens when it finds none. A call cannot be made up.
    pub(super) fn blank(self) -> Option<Block> {
        match self {
            Self::Text => Some(Block::text("")),
            Self::Thinking => Some(Block::thinking("", None)),
            Self::Compaction => Some(Block::Unknown(Unknown::new("compaction"))),
            Self::Call => None,
        }
    }
}

/// Whether a text begins with the tags in which MiniMax's models write thinking and calls.
pub(super) fn begins_with_markup(text: &str) -> bool {
    const TAGS: &[&str] = &[
        "<think>",
        "</think>",
        "<mm:think>",
        "</mm:think>",
        "<minimax:tool_call>",
        "<tool_call>",
        "<invoke name=",
        "]<]minimax[>[",
    ];
    let text = text.trim_start();
    TAGS.iter().any(|tag| text.starts_with(tag))
}
