//! The grammar of JSON, over bytes that are all at hand.

use std::ops::Range;

use crate::scan::{check_string, short_string_end};
use crate::{Error, Fault, MAX_DEPTH, NumberState};

/// A place in the input. It is small, so that a loop can keep a copy in registers.
///
/// Invariant: whatever a successful step has passed over is UTF-8.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) at: usize,
    /// Whether a string that was passed over escapes half of a surrogate pair, alone or not.
    pub(crate) has_surrogates: bool,
}

/// Is told of each run of white space.
pub(crate) trait Spaces {
    fn found(&mut self, bytes: &[u8], spaces: Range<usize>);
}

impl Spaces for () {
    #[inline(always)]
    fn found(&mut self, _: &[u8], _: Range<usize>) {}
}

impl Cursor<'_> {
    /// Moves to the next token, and returns its first byte.
    #[inline(always)]
    pub(crate) fn peek(&mut self, spaces: &mut impl Spaces) -> Result<u8, Error> {
        if let Some(&byte) = self.bytes.get(self.at).filter(|&&byte| byte > b' ') {
            return Ok(byte);
        }
        let start = self.at;
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.bytes.get(self.at) {
            self.at += 1;
        }
        spaces.found(self.bytes, start..self.at);
        self.bytes.get(self.at).copied().ok_or_else(|| self.error(Fault::Incomplete))
    }

    /// Takes the next token, which must be `byte`.
    #[inline(always)]
    pub(crate) fn expect(
        &mut self,
        byte: u8,
        otherwise: Fault,
        spaces: &mut impl Spaces,
    ) -> Result<(), Error> {
        if self.bytes.get(self.at) != Some(&byte) && self.peek(spaces)? != byte {
            return Err(self.error(otherwise));
        }
        self.at += 1;
        Ok(())
    }

    /// After an opening bracket: takes `close` and returns `false`, or else returns `true`.
    #[inline(always)]
    pub(crate) fn has_first(&mut self, close: u8, spaces: &mut impl Spaces) -> Result<bool, Error> {
        let is_empty = self.peek(spaces)? == close;
        self.at += usize::from(is_empty);
        Ok(!is_empty)
    }

    /// After an item or a member: takes a comma and returns `true`, or `close` and returns `false`.
    #[inline(always)]
    pub(crate) fn has_next(&mut self, close: u8, spaces: &mut impl Spaces) -> Result<bool, Error> {
        let byte = self.peek(spaces)?;
        if byte != b',' && byte != close {
            let in_object = close == b'}';
            let fault =
                if in_object { Fault::ExpectedCommaOrBrace } else { Fault::ExpectedCommaOrBracket };
            return Err(self.error(fault));
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Passes over one value, in which arrays and objects may nest `max_depth` deep.
    #[inline(always)]
    pub(crate) fn skip_value(
        &mut self,
        max_depth: usize,
        spaces: &mut impl Spaces,
    ) -> Result<(), Error> {
        let byte = self.peek(spaces)?;
        if matches!(byte, b'[' | b'{') {
            *self = self.past_container(max_depth, spaces)?;
            return Ok(());
        }
        self.skip_scalar(byte)
    }

    #[inline(never)]
    fn past_container(mut self, max_depth: usize, spaces: &mut impl Spaces) -> Result<Self, Error> {
        // The bracket that closes the innermost container, and those of the containers around it.
        let (mut close, mut outer, mut depth) = (0, [0; MOST_LEVELS], 0);
        let max_depth = max_depth.min(MOST_LEVELS);
        loop {
            let byte = self.peek(spaces)?;
            let mut has_more = if matches!(byte, b'[' | b'{') {
                if depth >= max_depth {
                    return Err(self.error(Fault::TooDeep));
                }
                // In ASCII, each closing bracket stands two places after its opening one.
                (outer[depth], close, depth) = (close, byte + 2, depth + 1);
                self.at += 1;
                self.has_first(close, spaces)?
            } else {
                self.skip_scalar(byte)?;
                self.has_next(close, spaces)?
            };
            while !has_more {
                depth -= 1;
                if depth == 0 {
                    return Ok(self);
                }
                close = outer[depth];
                has_more = self.has_next(close, spaces)?;
            }
            if close == b'}' {
                self.expect(b'"', Fault::ExpectedKey, spaces)?;
                self.skip_string()?;
                self.expect(b':', Fault::ExpectedColon, spaces)?;
            }
        }
    }

    #[inline(always)]
    fn skip_scalar(&mut self, first: u8) -> Result<(), Error> {
        match first {
            b'"' => {
                self.at += 1;
                self.skip_string()
            }
            b'-' | b'0'..=b'9' => {
                let mut number = NumberState::default();
                self.at += number.advance(&self.bytes[self.at..]);
                if number.can_end() { Ok(()) } else { Err(self.error(Fault::ExpectedDigit)) }
            }
            b't' => self.skip_literal(b"true"),
            b'f' => self.skip_literal(b"false"),
            b'n' => self.skip_literal(b"null"),
            _ => Err(self.error(Fault::ExpectedValue)),
        }
    }

    /// Passes over the inside of a string and its closing quote.
    #[inline(always)]
    fn skip_string(&mut self) -> Result<(), Error> {
        if let Some(end) = short_string_end(self.bytes, self.at) {
            self.at = end + 1;
        } else {
            let string = check_string(self.bytes, self.at)?;
            self.at = string.end + 1;
            self.has_surrogates |= string.has_surrogates;
        }
        Ok(())
    }

    #[inline(always)]
    fn skip_literal(&mut self, word: &[u8]) -> Result<(), Error> {
        let rest = &self.bytes[self.at..];
        if !rest.starts_with(word) {
            self.at += rest.iter().zip(word).take_while(|(a, b)| a == b).count();
            return Err(self.error(Fault::ExpectedLiteral));
        }
        self.at += word.len();
        Ok(())
    }

    /// The fault here. Whatever was expected, the end of the input is only too soon.
    #[inline(always)]
    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error::new(if self.at < self.bytes.len() { fault } else { Fault::Incomplete }, self.at)
    }
}

/// Enough for a value of the greatest depth inside a document of the greatest depth.
pub(crate) const MOST_LEVELS: usize = 2 * MAX_DEPTH;
