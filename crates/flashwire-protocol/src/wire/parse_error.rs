use std::fmt;

use super::MAX_DEPTH;

/// JSON text that is not the value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(Box<Cause>);

impl ParseError {
    pub(crate) fn new(path: String, source: &serde_json::Error) -> Self {
        let cut_short = source.is_eof();
        Self(Box::new(Cause::Invalid { path, problem: source.to_string(), cut_short }))
    }

    pub(crate) fn too_deep() -> Self {
        Self(Box::new(Cause::TooDeep))
    }

    /// Whether the text nests deeper than [`MAX_DEPTH`].
    pub fn is_too_deep(&self) -> bool {
        matches!(*self.0, Cause::TooDeep)
    }

    /// Whether the text ended in the middle of a value.
    pub fn is_cut_short(&self) -> bool {
        matches!(*self.0, Cause::Invalid { cut_short: true, .. })
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::TooDeep => write!(f, "JSON nested more than {MAX_DEPTH} levels deep"),
            Cause::Invalid { path, problem, .. } if path.is_empty() => f.write_str(problem),
            Cause::Invalid { path, problem, .. } => write!(f, "`{path}`: {problem}"),
        }
    }
}

impl std::error::Error for ParseError {}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    TooDeep,
    Invalid { path: String, problem: String, cut_short: bool },
}
