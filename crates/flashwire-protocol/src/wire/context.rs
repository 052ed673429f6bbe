//! The state of reading one document: its depth, its limits, and the path to a fault.

use std::fmt;

use serde::de::Error;

use super::{MAX_DEPTH, ParseError};

/// What one read of a document shares.
#[derive(Debug, Default)]
pub(crate) struct Context {
    /// Counted here because serde_json's own count starts again at each deferred member.
    depth: usize,
    /// The path to the member that failed, innermost step first.
    path: Vec<String>,
    /// The document is an event, so free-form values count their depth from its root. Elsewhere
    /// they count from their own, so that whatever was received can be stored in a history.
    pub(crate) in_event: bool,
    /// Delta text is left as it is written.
    pub(crate) keep_escapes: bool,
    /// A count of tokens was not a plain whole number.
    pub(crate) met_odd_counter: bool,
    budget: Option<MemoryBudget>,
    passed_limit: Option<ParseError>,
}

impl Context {
    /// For `len` bytes from a server, whose earlier events have used `credit_used` of the free credit.
    pub(crate) fn with_limits(len: usize, most_blocks: usize, credit_used: usize) -> Self {
        let bytes = len + FREE_CREDIT.saturating_sub(credit_used);
        Self { budget: Some(MemoryBudget { bytes, blocks: 0, most_blocks }), ..Self::default() }
    }

    /// How much of the free credit is used, now that the document has been read.
    pub(crate) fn credit_used(&self) -> usize {
        self.budget.as_ref().map_or(0, |budget| FREE_CREDIT.saturating_sub(budget.bytes))
    }

    /// Counts one more item against the limits, if there are any.
    #[inline(always)]
    pub(crate) fn count<E: Error>(&mut self, item: Item) -> Result<(), E> {
        let Some(budget) = &mut self.budget else { return Ok(()) };
        let cost = match item {
            Item::ContentBlock => {
                budget.blocks += 1;
                0
            }
            // The length of the shortest block that servers send: `{"type":"text","text":""},`.
            Item::TaggedObject if self.depth > 0 => 26,
            Item::TaggedObject => 0,
            Item::UnknownMember { is_first, len } => len + if is_first { 48 } else { 0 },
            Item::Other => 96,
        };
        match budget.bytes.checked_sub(cost) {
            Some(rest) if budget.blocks <= budget.most_blocks => budget.bytes = rest,
            Some(_) => {
                return Err(E::custom(
                    self.passed_limit.insert(ParseError::too_many_blocks(budget.most_blocks)),
                ));
            }
            None => return Err(E::custom(self.passed_limit.insert(ParseError::too_dense()))),
        }
        Ok(())
    }

    /// How deep a free-form value may nest here.
    pub(crate) fn depth_left(&self) -> usize {
        if self.in_event { MAX_DEPTH - self.depth } else { MAX_DEPTH }
    }

    #[inline]
    pub(super) fn nested<T, E: Error>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(ParseError::too_deep()));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    #[cold]
    pub(super) fn failed_in<E>(&mut self, step: fmt::Arguments<'_>, error: E) -> E {
        self.path.push(step.to_string());
        error
    }

    #[cold]
    pub(super) fn failed_in_member<E>(&mut self, name: &str, error: E) -> E {
        // A long name is left out whole, since part of it could be part of a secret.
        self.failed_in(format_args!(".{}", if name.len() > 64 { "…" } else { name }), error)
    }

    pub(crate) fn explain(&mut self, error: &serde_json::Error) -> ParseError {
        let path: String = self.path.drain(..).rev().collect();
        let invalid = || ParseError::new(path.trim_start_matches('.').to_owned(), error);
        self.passed_limit.take().unwrap_or_else(invalid)
    }
}

/// What a document may still hold.
///
/// A block or a citation takes hundreds of bytes once it is read, and its text may take three. So
/// each is charged about the length of a real one, and a document can spend only its own length and
/// the [`FREE_CREDIT`]. That keeps memory within ten times the length.
#[derive(Debug)]
struct MemoryBudget {
    bytes: usize,
    blocks: usize,
    most_blocks: usize,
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
    /// A citation, a block inside a block, or one of very many members before a `type`.
    Other,
}
