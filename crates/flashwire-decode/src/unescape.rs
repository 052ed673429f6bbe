//! The inside of a JSON string, turned into text.

use std::{fmt, mem, str};

use crate::unchecked::{escaped_by, push_simple};

/// Unescapes one JSON string whose bytes may be split anywhere.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unescaper {
    /// The start of an escape or a UTF-8 sequence that the last input ended in.
    held: [u8; 6],
    held_len: u8,
    /// A high surrogate that waits for its other half.
    pub(crate) high: Option<u16>,
    /// Whether raw line breaks and tabs stand for themselves.
    pub(crate) lenient: bool,
    /// Whether a lone surrogate has become U+FFFD.
    pub(crate) replaced: bool,
}

impl Unescaper {
    /// Appends the text from `at` up to the closing quote, and returns that quote's offset. `None`
    /// means that the input ran out first. A high surrogate before the quote stays in `high`.
    #[inline(always)]
    pub(crate) fn run(
        &mut self,
        input: &[u8],
        mut at: usize,
        out: &mut String,
    ) -> Result<Option<usize>, Invalid> {
        if self.held_len != 0 || self.high.is_some() {
            at = self.resume(input, at, out)?;
        }
        loop {
            at = push_simple(input, at, out);
            match input.get(at) {
                None => return Ok(None),
                Some(b'"') => return Ok(Some(at)),
                Some(_) => at = self.units(input, at, out)?,
            }
        }
    }

    /// Gives up on the other half of a high surrogate, if one is waiting.
    #[inline]
    pub(crate) fn flush(&mut self, out: &mut String) {
        if self.high.take().is_some() {
            self.replaced = true;
            out.push(char::REPLACEMENT_CHARACTER);
        }
    }

    /// Completes what the last input left open, and returns where that ends.
    fn resume(&mut self, input: &[u8], mut at: usize, out: &mut String) -> Result<usize, Invalid> {
        while self.held_len != 0 {
            let Some(&byte) = input.get(at) else { return Ok(at) };
            self.held[usize::from(self.held_len)] = byte;
            self.held_len += 1;
            let unit = Unit::read(&self.held[..usize::from(self.held_len)], self.lenient);
            if let Some((unit, _)) = unit.map_err(|fault| Invalid { fault, at })? {
                self.held_len = 0;
                self.emit(unit, out);
            }
            at += 1;
        }
        if self.high.is_some() { self.units(input, at, out) } else { Ok(at) }
    }

    /// Reads one unit, and more for as long as a surrogate is open. Returns where it stopped.
    fn units(&mut self, input: &[u8], mut at: usize, out: &mut String) -> Result<usize, Invalid> {
        while input.get(at).is_some_and(|&byte| byte != b'"') {
            let rest = &input[at..];
            let unit = Unit::read(rest, self.lenient).map_err(|fault| Invalid { fault, at })?;
            let Some((unit, len)) = unit else {
                self.held[..rest.len()].copy_from_slice(rest);
                self.held_len = rest.len() as u8;
                return Ok(input.len());
            };
            self.emit(unit, out);
            at += len;
            if self.high.is_none() {
                break;
            }
        }
        Ok(at)
    }

    fn emit(&mut self, unit: Unit, out: &mut String) {
        let high = match unit {
            Unit::Low(_) => mem::take(&mut self.high),
            _ => None,
        };
        self.flush(out);
        match unit {
            Unit::Char(char) => out.push(char),
            Unit::High(high) => self.high = Some(high),
            Unit::Low(low) => {
                self.replaced |= high.is_none();
                let pair = char::decode_utf16(high.into_iter().chain([low]));
                out.extend(pair.map(|char| char.unwrap_or(char::REPLACEMENT_CHARACTER)));
            }
        }
    }
}

/// One character of a JSON string, or half of one.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Char(char),
    High(u16),
    Low(u16),
}

impl Unit {
    /// Reads the first unit and its length, or `None` if the bytes end inside it.
    pub(crate) fn read(bytes: &[u8], lenient: bool) -> Result<Option<(Self, usize)>, Fault> {
        match *bytes {
            [] | [b'\\'] => Ok(None),
            [b'\\', b'u', ref digits @ ..] => {
                let code = digits.iter().take(4).try_fold(0, |code, &digit| {
                    Ok(code << 4 | char::from(digit).to_digit(16).ok_or(Fault::Escape)?)
                })?;
                let unit = match char::from_u32(code) {
                    Some(char) => Self::Char(char),
                    None if code < 0xdc00 => Self::High(code as u16),
                    None => Self::Low(code as u16),
                };
                Ok((digits.len() >= 4).then_some((unit, 6)))
            }
            [b'\\', letter, ..] => match escaped_by(letter) {
                None => Err(Fault::Escape),
                Some(byte) => Ok(Some((Self::Char(byte.into()), 2))),
            },
            [byte @ (b'\n' | b'\r' | b'\t'), ..] if lenient => {
                Ok(Some((Self::Char(byte.into()), 1)))
            }
            [..0x20, ..] => Err(Fault::Control),
            [lead, ..] => {
                let len = (lead.leading_ones() as usize).clamp(1, bytes.len());
                match str::from_utf8(&bytes[..len]) {
                    Ok(text) => Ok(text.chars().next().map(|char| (Self::Char(char), len))),
                    Err(error) if error.error_len().is_none() => Ok(None),
                    Err(_) => Err(Fault::Utf8),
                }
            }
        }
    }
}

/// A fault, and its offset in the input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Invalid {
    pub(crate) fault: Fault,
    pub(crate) at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Escape,
    Control,
    Utf8,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Escape => "an invalid escape in a string",
            Self::Control => "a raw control character in a string",
            Self::Utf8 => "invalid UTF-8 in a string",
        })
    }
}
