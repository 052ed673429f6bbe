use std::fmt;

use super::MAX_DEPTH;

/// JSON text that is not the value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Box<Cause>);

impl ParseError {
    /// Whether the text nests deeper than [`MAX_DEPTH`], or has more items than were allowed.
    pub fn is_past_limit(&self) -> bool {
        matches!(*self.0, Cause::PastLimit(_))
    }

    /// A fault that `offset` bytes come before.
    #[cold]
    pub(crate) fn invalid(problem: impl ToString, offset: usize) -> Self {
        let (path, problem) = (String::new(), problem.to_string());
        Self(Box::new(Cause::Invalid { path, problem, line: 1, column: offset + 1 }))
    }

    #[cold]
    pub(crate) fn past_limit(what: impl ToString) -> Self {
        Self(Box::new(Cause::PastLimit(what.to_string())))
    }

    #[cold]
    pub(super) fn too_deep() -> Self {
        Self::past_limit(format_args!("JSON nested more than {MAX_DEPTH} levels deep"))
    }

    #[cold]
    pub(super) fn too_many_blocks(most: usize) -> Self {
        Self::past_limit(format_args!("more blocks than the limit of {most}"))
    }

    #[cold]
    pub(super) fn too_dense() -> Self {
        Self::past_limit("too many tiny blocks, citations or members for its size")
    }

    /// Says that the fault is in the member `name` of the object that is being read.
    #[cold]
    pub(crate) fn in_member(self, name: &str) -> Self {
        // A long name is left out whole, since part of it could be part of a secret.
        self.inside(format!(".{}", if name.len() > 64 { "…" } else { name }))
    }

    #[cold]
    pub(super) fn in_item(self, index: usize) -> Self {
        self.inside(format!("[{index}]"))
    }

    fn inside(mut self, step: String) -> Self {
        if let Cause::Invalid { path, .. } = &mut *self.0 {
            path.insert_str(0, &step);
        }
        self
    }

    /// Counts the lines of `source` that come before the fault.
    #[cold]
    pub(super) fn located_in(mut self, source: &[u8]) -> Self {
        if let Cause::Invalid { line, column, .. } = &mut *self.0 {
            let lines = source[..*column - 1].split(|byte| *byte == b'\n');
            (*line, *column) = lines.fold((0, 0), |(count, _), last| (count + 1, last.len() + 1));
        }
        self
    }
}

impl From<flashwire_json::Error> for ParseError {
    #[cold]
    fn from(error: flashwire_json::Error) -> Self {
        if error.is_limit() {
            Self::too_deep()
        } else {
            Self::invalid(error.fault(), error.offset())
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::PastLimit(what) => f.write_str(what),
            Cause::Invalid { path, problem, line, column } => {
                if !path.is_empty() {
                    write!(f, "`{}`: ", path.strip_prefix('.').unwrap_or(path))?;
                }
                write!(f, "{problem} at line {line} column {column}")
            }
        }
    }
}

impl std::error::Error for ParseError {}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    PastLimit(String),
    Invalid { path: String, problem: String, line: usize, column: usize },
}
