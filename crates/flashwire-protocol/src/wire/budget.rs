//! What keeps the memory of a server's reply within ten times its length.

use super::ParseError;

/// What a document may still hold.
///
/// A block or a citation takes hundreds of bytes once it is read, and its text may take three. So
/// each is charged about the length of a real one, and a document can spend only its own length and
/// the [`FREE_CREDIT`].
#[derive(Debug)]
pub(crate) struct MemoryBudget {
    bytes: usize,
    blocks: usize,
    most_blocks: usize,
}

impl MemoryBudget {
    /// For `len` bytes from a server, whose earlier events have used `credit_used` of the free credit.
    #[inline]
    pub(crate) fn new(len: usize, most_blocks: usize, credit_used: usize) -> Self {
        Self { bytes: len + FREE_CREDIT.saturating_sub(credit_used), blocks: 0, most_blocks }
    }

    /// How much of the free credit is used, now that the document has been read.
    #[inline]
    pub(crate) fn credit_used(&self) -> usize {
        FREE_CREDIT.saturating_sub(self.bytes)
    }

    #[inline(always)]
    pub(super) fn spend(&mut self, item: Item) -> Result<(), ParseError> {
        let cost = match item {
            Item::ContentBlock if self.blocks == self.most_blocks => {
                return Err(ParseError::too_many_blocks(self.most_blocks));
            }
            Item::ContentBlock => {
                self.blocks += 1;
                0
            }
            // The length of the shortest block that servers send: `{"type":"text","text":""},`.
            Item::TaggedObject => 26,
            Item::UnknownMember { is_first, len } => len + if is_first { 48 } else { 0 },
            Item::Other => 96,
        };
        self.bytes = self.bytes.checked_sub(cost).ok_or_else(ParseError::too_dense)?;
        Ok(())
    }
}

/// What a whole reply may spend beyond its length: enough for 2,700 citations of any size.
const FREE_CREDIT: usize = 256 << 10;

/// Something that can take far more memory than its text.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// A place in a message's own content. The block in it is a tagged object.
    ContentBlock,
    /// A block, a source or a delta. The event around them is free.
    TaggedObject,
    /// A member with no field. It spends its own length, which then cannot pay for anything else.
    UnknownMember { is_first: bool, len: usize },
    /// A citation, or a block inside a block.
    Other,
}
