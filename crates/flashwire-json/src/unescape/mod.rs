//! The inside of a JSON string, turned into text.

mod simple;
mod unicode;

use self::simple::{push_simple, set_short};
use self::unicode::push_unicode_escapes;
use crate::escape::LETTERS;
use crate::{Error, Fault};

/// Sets `out` to the text of the string whose inside starts at `at`, and returns the offset of its
/// closing quote. This is the quickest way to read many short strings.
///
/// It gives `None`, and leaves any text in `out`, if the string is invalid, does not end, or has a
/// lone surrogate. An [`Unescaper`] tells those apart.
///
/// # Panics
///
/// Panics if `at` is past the end of `input`.
#[inline(always)]
pub fn unescape_into(input: &[u8], at: usize, out: &mut String) -> Option<usize> {
    #[inline(never)]
    fn unescape_any(input: &[u8], at: usize, out: &mut String) -> Option<usize> {
        out.clear();
        let mut unescaper = Unescaper::default();
        let quote = unescaper.run(input, at, out).ok()??;
        (!unescaper.is_waiting() && !unescaper.has_replaced()).then_some(quote)
    }

    set_short(input, at, out).or_else(|| unescape_any(input, at, out))
}

/// Unescapes one JSON string whose bytes may be split anywhere. A lone surrogate becomes U+FFFD.
///
/// ```
/// let (mut unescaper, mut text) = (flashwire_json::Unescaper::default(), String::new());
/// assert_eq!(unescaper.run(br#""caf\u00"#, 1, &mut text)?, None);
/// assert_eq!(unescaper.run(br#"e9", 7]"#, 0, &mut text)?, Some(2));
/// assert_eq!(text, "café");
/// # Ok::<_, flashwire_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Unescaper {
    /// The start of an escape or a UTF-8 sequence that the last input ended in.
    held: [u8; 6],
    held_len: u8,
    /// A high surrogate that waits for its other half.
    high: Option<u16>,
    is_lenient: bool,
    has_replaced: bool,
}

impl Unescaper {
    /// An unescaper that also takes raw line breaks and tabs, as models write them.
    pub fn lenient() -> Self {
        Self { is_lenient: true, ..Self::default() }
    }

    /// Appends the text from `at` up to the closing quote, and returns that quote's offset. `None`
    /// means that the input ran out first.
    ///
    /// A high surrogate before the quote waits, for the next string or for [`flush`](Self::flush).
    ///
    /// # Errors
    ///
    /// Fails on an invalid escape, a control character or invalid UTF-8, after appending the text
    /// before it.
    #[inline(always)]
    pub fn run(
        &mut self,
        input: &[u8],
        mut at: usize,
        out: &mut String,
    ) -> Result<Option<usize>, Error> {
        if self.is_waiting() {
            at = self.resume(input, at, out)?;
        }
        loop {
            at = push_simple(input, at, out);
            match input.get(at) {
                None => return Ok(None),
                Some(b'"') => return Ok(Some(at)),
                Some(_) => at = self.unusual(input, at, out)?,
            }
        }
    }

    /// Gives up on the other half of a high surrogate, if one is waiting.
    #[inline]
    pub fn flush(&mut self, out: &mut String) {
        if self.high.take().is_some() {
            self.has_replaced = true;
            out.push(char::REPLACEMENT_CHARACTER);
        }
    }

    /// Whether the input ended inside a character, or between the halves of a surrogate pair.
    #[inline(always)]
    pub fn is_waiting(&self) -> bool {
        self.held_len != 0 || self.high.is_some()
    }

    /// Whether a lone surrogate has become U+FFFD.
    #[inline(always)]
    pub fn has_replaced(&self) -> bool {
        self.has_replaced
    }

    /// Completes what the last input left open, and returns where that ends.
    fn resume(&mut self, input: &[u8], mut at: usize, out: &mut String) -> Result<usize, Error> {
        while self.held_len != 0 {
            let Some(&byte) = input.get(at) else { return Ok(at) };
            self.held[usize::from(self.held_len)] = byte;
            self.held_len += 1;
            let unit = Unit::read(&self.held[..usize::from(self.held_len)], self.is_lenient);
            let unit = unit.inspect_err(|_| self.held_len = 0);
            if let Some((unit, _)) = unit.map_err(|fault| Error::new(fault, at))? {
                self.held_len = 0;
                self.emit(unit, out);
            }
            at += 1;
        }
        if self.high.is_some() { self.units(input, at, out) } else { Ok(at) }
    }

    /// Reads at least one byte of what [`push_simple`] does not take. Returns where it stopped.
    #[inline(never)]
    fn unusual(&mut self, input: &[u8], at: usize, out: &mut String) -> Result<usize, Error> {
        let end = push_unicode_escapes(input, at, out);
        if end == at { self.units(input, at, out) } else { Ok(end) }
    }

    /// Reads one unit, and more for as long as a surrogate is open. Returns where it stopped.
    fn units(&mut self, input: &[u8], mut at: usize, out: &mut String) -> Result<usize, Error> {
        while input.get(at).is_some_and(|&byte| byte != b'"') {
            let rest = &input[at..];
            let unit = Unit::read(rest, self.is_lenient).map_err(|fault| Error::new(fault, at))?;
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
        match unit {
            Unit::Char(char) => {
                self.flush(out);
                out.push(char);
            }
            Unit::High(high) => {
                self.flush(out);
                self.high = Some(high);
            }
            Unit::Low(low) => {
                let pair = self.high.take().and_then(|high| join(high, low));
                self.has_replaced |= pair.is_none();
                out.push(pair.unwrap_or(char::REPLACEMENT_CHARACTER));
            }
        }
    }
}

/// One character of a JSON string, or half of one.
#[derive(Clone, Copy)]
enum Unit {
    Char(char),
    High(u16),
    Low(u16),
}

impl Unit {
    /// Reads the first unit and its length, or `None` if the bytes end inside it.
    fn read(bytes: &[u8], is_lenient: bool) -> Result<Option<(Self, usize)>, Fault> {
        if let Some(code) = code_unit(bytes) {
            let half = if code < 0xdc00 { Self::High(code) } else { Self::Low(code) };
            return Ok(Some((char::from_u32(code.into()).map_or(half, Self::Char), 6)));
        }
        match *bytes {
            [] | [b'\\'] => Ok(None),
            [b'\\', b'u', ref digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit) => Ok(None),
            [b'\\', letter, ..] => {
                Ok(Some((Self::Char(escaped_by(letter).ok_or(Fault::Escape)?.into()), 2)))
            }
            [byte @ (b'\n' | b'\r' | b'\t'), ..] if is_lenient => {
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

/// The character of the `\u` escape, or the pair of them, that starts `bytes`; and the rest.
#[inline(always)]
pub(crate) fn split_unicode_escape(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (first, rest) = (code_unit(bytes)?, &bytes[6..]);
    match char::from_u32(first.into()) {
        Some(char) => Some((char, rest)),
        None => Some((join(first, code_unit(rest)?)?, &rest[6..])),
    }
}

#[inline]
fn join(high: u16, low: u16) -> Option<char> {
    char::decode_utf16([high, low]).next()?.ok()
}

/// The value of the whole `\u` escape that starts `bytes`.
#[inline(always)]
pub(crate) fn code_unit(bytes: &[u8]) -> Option<u16> {
    /// Any other byte is -1, whose bits survive the shifts below and make the code negative.
    static DIGITS: [i8; 256] = {
        let (mut table, mut digit) = ([-1; 256], 0);
        while digit < 16 {
            table[b"0123456789abcdef"[digit] as usize] = digit as i8;
            table[b"0123456789ABCDEF"[digit] as usize] = digit as i8;
            digit += 1;
        }
        table
    };

    let &[b'\\', b'u', a, b, c, d] = bytes.first_chunk()? else { return None };
    let [a, b, c, d] = [a, b, c, d].map(|digit| i32::from(DIGITS[usize::from(digit)]));
    u16::try_from(a << 12 | b << 8 | c << 4 | d).ok()
}

/// What the letter after a backslash stands for.
#[inline(always)]
pub(crate) fn escaped_by(letter: u8) -> Option<u8> {
    const BYTES: [u8; 256] = {
        let (mut table, mut at) = ([0; 256], 0);
        table[b'/' as usize] = b'/';
        while at < LETTERS.len() {
            table[LETTERS[at].1 as usize] = LETTERS[at].0;
            at += 1;
        }
        table
    };
    Some(BYTES[usize::from(letter)]).filter(|&byte| byte != 0)
}
