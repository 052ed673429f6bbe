use std::{error, fmt};

use super::MAX_DEPTH;
use crate::unescape::Fault;

/// Why the input is not one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    pub(super) cause: Cause,
    pub(super) offset: usize,
}

impl Error {
    /// How many bytes came before the token or character at fault.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether the input was valid so far, but ended too soon.
    pub fn is_incomplete(&self) -> bool {
        self.cause == Cause::Incomplete
    }

    /// Whether the input nests deeper than [`MAX_DEPTH`], or is 4 GiB or longer.
    pub fn is_limit(&self) -> bool {
        matches!(self.cause, Cause::TooDeep | Cause::TooLong)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Expected(what) => write!(f, "expected {what}"),
            Cause::String(fault) => fault.fmt(f),
            Cause::Incomplete => f.write_str("the JSON ends too soon"),
            Cause::TooDeep => write!(f, "the JSON nests deeper than {MAX_DEPTH} levels"),
            Cause::TooLong => f.write_str("the JSON reaches 4 GiB"),
        }?;
        write!(f, " at byte {}", self.offset)
    }
}

impl error::Error for Error {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Expected(&'static str),
    String(Fault),
    Incomplete,
    TooDeep,
    TooLong,
}
