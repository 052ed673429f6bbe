use std::fmt;

use crate::MAX_DEPTH;

/// Why the input is not one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    fault: Fault,
    offset: usize,
}

impl Error {
    /// A fault that `offset` bytes came before.
    #[cold]
    pub fn new(fault: Fault, offset: usize) -> Self {
        Self { fault, offset }
    }

    /// What is wrong.
    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// How many bytes came before the token or character at fault.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether the input was valid so far, but ended too soon.
    pub fn is_incomplete(&self) -> bool {
        self.fault == Fault::Incomplete
    }

    /// Whether the input nests too deep, or is too long.
    pub fn is_limit(&self) -> bool {
        matches!(self.fault, Fault::TooDeep | Fault::TooLong)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.fault, self.offset)
    }
}

impl std::error::Error for Error {}

/// What is wrong with JSON text. Each displays as a short phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "their text below says it")]
pub enum Fault {
    ExpectedValue,
    ExpectedKey,
    ExpectedColon,
    ExpectedCommaOrBrace,
    ExpectedCommaOrBracket,
    ExpectedDigit,
    ExpectedLiteral,
    ExpectedEnd,
    WrongKind,
    Escape,
    Control,
    Utf8,
    Incomplete,
    TooDeep,
    TooLong,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ExpectedValue => "expected a value",
            Self::ExpectedKey => "expected a key",
            Self::ExpectedColon => "expected `:`",
            Self::ExpectedCommaOrBrace => "expected `,` or `}`",
            Self::ExpectedCommaOrBracket => "expected `,` or `]`",
            Self::ExpectedDigit => "expected a digit",
            Self::ExpectedLiteral => "expected `true`, `false` or `null`",
            Self::ExpectedEnd => "expected nothing after the value",
            Self::WrongKind => "expected another kind of value",
            Self::Escape => "an invalid escape in a string",
            Self::Control => "a raw control character in a string",
            Self::Utf8 => "invalid UTF-8 in a string",
            Self::Incomplete => "the JSON ends too soon",
            Self::TooDeep => return write!(f, "the JSON nests more than {MAX_DEPTH} levels deep"),
            Self::TooLong => "the JSON reaches 4 GiB",
        })
    }
}
