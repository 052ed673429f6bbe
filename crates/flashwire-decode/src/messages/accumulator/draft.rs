//! One block while it is being built.

use std::sync::Arc;

use flashwire_protocol::{Block, BlockStart};

/// A block's start, and what its deltas have brought.
#[derive(Debug)]
pub(super) struct Draft {
    /// Shared with the event, so that a large server result is never copied.
    start: Arc<BlockStart>,
    /// Text, thinking or tool input.
    pub(super) grown: String,
    pub(super) ending: BlockEnding,
    /// Something came for this block that it could not take, and that may have been a call's input.
    pub(super) missed_a_delta: bool,
}

impl Draft {
    pub(super) fn new(start: Arc<BlockStart>) -> Self {
        Self { start, grown: String::new(), ending: BlockEnding::Open, missed_a_delta: false }
    }

    /// A block that had no start event.
    pub(super) fn unannounced(block: Block) -> Self {
        let mut start = BlockStart::default();
        start.content_block = block;
        Self::new(Arc::new(start))
    }

    /// The block as its start gave it.
    pub(super) fn block(&self) -> &Block {
        &self.start.content_block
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
    /// With the number of blocks that had begun by then.
    Stopped(usize),
    /// Its stop said that it broke off.
    Incomplete,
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
