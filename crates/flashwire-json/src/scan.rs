//! Finding where a string or a line ends.
//!
//! On short input, a mispredicted branch costs more than reading dozens of bytes. So these read
//! wide windows, and near the end of the input they read backwards rather than branch on a length.

use crate::unescape::{code_unit, escaped_by};
use crate::utf8::is_utf8_between;
use crate::vector::{V32, V64, Vector, bits_below, widest};
use crate::{Error, Fault};

/// The offset of the first CR or LF from `at` on.
#[inline(always)]
pub fn find_line_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Two steps cover the line of a short event.
    if let Some(last) = bytes.len().checked_sub(V64::LEN) {
        for _ in 0..2 {
            if at >= bytes.len() {
                return None;
            }
            let start = at.min(last);
            match line_ends(V64::load(&bytes[start..])) >> (at - start) {
                0 => at = start + V64::LEN,
                ends => return Some(at + ends.trailing_zeros() as usize),
            }
        }
    }
    find_far_line_end(bytes, at)
}

widest! { fn find_far_line_end(bytes: &[u8], at: usize) -> Option<usize> = line_end_from; }

#[inline(always)]
fn line_end_from<V: Vector>(bytes: &[u8], mut at: usize) -> Option<usize> {
    while at < bytes.len() {
        match line_ends(load_padded::<V>(&bytes[at..])) {
            0 => at += V::LEN,
            ends => return Some(at + ends.trailing_zeros() as usize),
        }
    }
    None
}

#[inline(always)]
fn line_ends<V: Vector>(block: V) -> u64 {
    block.equal(b'\n').or(block.equal(b'\r')).mask()
}

/// The offset of the closing quote, if the string whose inside starts at `at` is short, ASCII and
/// without escapes. Nearly every name is.
#[inline(always)]
pub(crate) fn short_string_end(bytes: &[u8], at: usize) -> Option<usize> {
    let end = match bytes.len().checked_sub(V32::LEN) {
        Some(last) => {
            let start = at.min(last);
            let block = V32::load(&bytes[start..]);
            at + (block.special().or(block).mask() >> (at - start)).trailing_zeros() as usize
        }
        None => at + bytes[at..].iter().position(|&byte| is_special(byte) || !byte.is_ascii())?,
    };
    // With no bit set the count is 64, and a quote there is no proof.
    (bytes.get(end) == Some(&b'"') && end - at < V32::LEN).then_some(end)
}

#[inline(always)]
pub(crate) fn is_special(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..0x20)
}

widest! {
    /// The offset of the first quote, backslash or control character from `at` on, or else the
    /// length; and whether all before it is ASCII.
    pub(crate) fn plain_text_end(bytes: &[u8], at: usize) -> (usize, bool) = plain_text_from;
}

#[inline(always)]
fn plain_text_from<V: Vector>(bytes: &[u8], mut at: usize) -> (usize, bool) {
    let mut before = V::load(&[0; 64]);
    loop {
        let block = load_padded::<V>(&bytes[at..]);
        let special = block.special().mask();
        if special != 0 {
            let len = special.trailing_zeros() as usize;
            return (at + len, before.mask() | block.mask() & bits_below(len) == 0);
        }
        before = before.or(block);
        at += V::LEN;
    }
}

/// What a check of one string found.
#[derive(Clone, Copy)]
pub(crate) struct CheckedString {
    /// The offset of its closing quote.
    pub(crate) end: usize,
    /// Whether it escapes half of a surrogate pair, alone or not.
    pub(crate) has_surrogates: bool,
}

widest! {
    /// Checks the escapes and the UTF-8 of the string whose inside starts at `start`.
    pub(crate) fn check_string(bytes: &[u8], start: usize) -> Result<CheckedString, Error> = check_from;
}

#[inline(always)]
fn check_from<V: Vector>(bytes: &[u8], start: usize) -> Result<CheckedString, Error> {
    let (mut at, is_ascii) = plain_text_from::<V>(bytes, start);
    let (mut non_ascii, mut has_surrogates) = (u64::from(!is_ascii), false);
    // Whether the block before ended in the backslash of an escape.
    let mut carry = 0;
    // Text with one escape has many, so from here on there is no branch on whether a block has any.
    let mut is_at_end = bytes.get(at) != Some(&b'\\');
    while !is_at_end {
        let block = load_padded::<V>(&bytes[at..]);
        let (quotes, backslashes) = (block.equal(b'"').mask(), block.equal(b'\\').mask());
        let escaped = escaped_bytes(backslashes, &mut carry);
        let ends = quotes & !escaped | block.at_most(0x1f).mask();
        let len = ends.trailing_zeros() as usize;

        let usual = quotes | backslashes | block.equal(b'n').or(block.equal(b't')).mask();
        // The byte that ends the run counts too, since it may be a control character.
        let mut unusual = escaped & !usual & (ends ^ ends.wrapping_sub(1));
        while unusual != 0 {
            has_surrogates |= check_escape(bytes, at + unusual.trailing_zeros() as usize - 1)?;
            unusual &= unusual - 1;
        }
        if ends == 0 {
            non_ascii |= block.mask();
            at += V::LEN;
        } else {
            non_ascii |= block.mask() & bits_below(len);
            (at, is_at_end) = (at + len, true);
        }
    }
    match bytes.get(at) {
        Some(b'"') if non_ascii == 0 || is_utf8_between(bytes, start, at) => {
            Ok(CheckedString { end: at, has_surrogates })
        }
        Some(b'"') => Err(utf8_error(bytes, start)),
        Some(_) => Err(Error::new(Fault::Control, at)),
        None => Err(Error::new(Fault::Incomplete, bytes.len())),
    }
}

/// The bytes that follow the first, third or fifth backslash of a run, and so on.
#[inline(always)]
fn escaped_bytes(backslashes: u64, carry: &mut u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;

    let backslashes = backslashes & !*carry;
    let run_starts = backslashes & !(backslashes << 1);
    // Adding a run's first bit clears the run, which leaves those that start on an even bit.
    let even_runs = backslashes.wrapping_add(run_starts & !EVEN) & backslashes;
    let escapes = backslashes & (even_runs ^ !EVEN);
    escapes << 1 | std::mem::replace(carry, escapes >> 63)
}

/// Checks the escape at `at`, and returns whether it is a surrogate.
#[inline(always)]
fn check_escape(bytes: &[u8], at: usize) -> Result<bool, Error> {
    let escape = &bytes[at..];
    if let Some(unit) = code_unit(escape) {
        return Ok((0xd800..0xe000).contains(&unit));
    }
    match escape {
        [_, letter, ..] if escaped_by(*letter).is_some() => Ok(false),
        [_] => Err(Error::new(Fault::Incomplete, bytes.len())),
        [_, b'u', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit) => {
            Err(Error::new(Fault::Incomplete, bytes.len()))
        }
        _ => Err(Error::new(Fault::Escape, at)),
    }
}

#[cold]
pub(crate) fn utf8_error(bytes: &[u8], start: usize) -> Error {
    let valid = bytes[start..].utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
    Error::new(Fault::Utf8, start + valid)
}

/// Loads what there is, followed by zeros. They are control characters, and so end any string.
#[inline(always)]
fn load_padded<V: Vector>(bytes: &[u8]) -> V {
    if bytes.len() >= V::LEN {
        return V::load(bytes);
    }
    let mut padded = [0; 64];
    padded[..bytes.len()].copy_from_slice(bytes);
    V::load(&padded)
}
