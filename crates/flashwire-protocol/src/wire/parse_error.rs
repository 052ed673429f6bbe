use std::fmt;

use super::MAX_DEPTH;

/// JSON text that is not the value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Box<Cause>);

impl ParseError {
    pub(crate) fn new(path: String, source: &serde_json::Error) -> Self {
        Self(Box::new(Cause::Invalid { path, problem: source.to_string() }))
    }

    pub(crate) fn too_deep() -> Self {
        Self(Box::new(Cause::TooDeep))
    }

    pub(crate) fn too_many_blocks(most: usize) -> Self {
        Self(Box::new(Cause::TooManyBlocks(most)))
    }

    pub(crate) fn too_dense() -> Self {
        Self(Box::new(Cause::TooDense))
    }

    /// Whether the text nests deeper than [`MAX_DEPTH`], or has more items than were allowed.
    pub fn is_past_limit(&self) -> bool {
        !matches!(*self.0, Cause::Invalid { .. })
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::TooDeep => write!(f, "JSON nested more than {MAX_DEPTH} levels deep"),
            Cause::TooManyBlocks(most) => write!(f, "more blocks than the limit of {most}"),
            Cause::TooDense => {
                f.write_str("too many tiny blocks, citations or members for its size")
            }
            Cause::Invalid { path, problem } if path.is_empty() => f.write_str(problem),
            Cause::Invalid { path, problem } => write!(f, "`{path}`: {problem}"),
        }
    }
}

impl std::error::Error for ParseError {}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    TooDeep,
    TooManyBlocks(usize),
    TooDense,
    Invalid { path: String, problem: String },
}
