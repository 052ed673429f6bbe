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
    /// How many of each [`Item`] are allowed, and how many were met.
    most: Option<[usize; 2]>,
    met: [usize; 2],
    passed_limit: Option<ParseError>,
}

impl Context {
    /// For `len` bytes from a server.
    ///
    /// A typed item takes hundreds of bytes, and its text may take three. So the number of items
    /// follows the size of the text, which keeps memory within ten times that size.
    pub(crate) fn with_limits(len: usize, most_blocks: usize) -> Self {
        Self { most: Some([most_blocks, 4096 + len / 256]), ..Self::default() }
    }

    /// Counts one more item of a typed array.
    pub(super) fn count<E: Error>(&mut self, item: Item) -> Result<(), E> {
        self.met[item as usize] += 1;
        self.allow(item, self.met[item as usize])
    }

    pub(super) fn allow<E: Error>(&mut self, item: Item, count: usize) -> Result<(), E> {
        let Some(most) = self.most.map(|most| most[item as usize]).filter(|most| count > *most)
        else {
            return Ok(());
        };
        let what = match item {
            Item::Block => "blocks",
            Item::Other => "citations, inner blocks or members before a `type`",
        };
        Err(E::custom(self.passed_limit.insert(ParseError::too_many(most, what))))
    }

    /// How deep a free-form value may nest here.
    pub(crate) fn depth_left(&self) -> usize {
        if self.in_event { MAX_DEPTH - self.depth } else { MAX_DEPTH }
    }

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

/// What an item of a typed array counts as.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// A block of a message's own content.
    Block,
    Other,
}
