//! The crate's only `unsafe` code: vector compares, and ASCII taken as text without a second look.
//!
//! Every function here is safe to call with any input, and relies on nothing outside this file.
//! Whatever is not proven to be ASCII goes to `str::from_utf8`. The `unescape` and `sse` fuzz
//! targets compare the results with those of safe code.
//!
//! The best safe code that was tried, on `memchr`, word-sized scans and `str::from_utf8`, took 1.6 to
//! 2.1 times as long for frames, events and partial strings.
//!
//! On short input, a mispredicted branch costs more than reading dozens of bytes. So these read
//! wide windows, and near the end of the input they read backwards rather than branch on a length.
#![allow(unsafe_code)]

use std::mem;

use memchr::memchr2;

/// Does what `str::from_utf8` does, but faster for short ASCII.
#[inline(always)]
pub(crate) fn to_str(bytes: &[u8]) -> Option<&str> {
    let is_ascii = is_ascii_by::<64>(bytes)
        .or_else(|| is_ascii_by::<BLOCK>(bytes))
        .unwrap_or_else(|| bytes.is_ascii());
    if !is_ascii {
        // An event's text comes after a long run of ASCII, which is quicker to pass over here.
        let ascii =
            bytes.as_chunks().0.iter().take_while(|it| vector::special_and_non_ascii(it).1 == 0);
        str::from_utf8(&bytes[ascii.count() * BLOCK..]).ok()?;
    }
    // SAFETY: the bytes are ASCII, or ASCII followed by what was just found to be UTF-8.
    Some(unsafe { str::from_utf8_unchecked(bytes) })
}

/// The offset of the first CR or LF from `at` on.
#[inline(always)]
pub(crate) fn find_line_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    const REACH: usize = 4 * BLOCK;
    if let Some(last) = bytes.len().checked_sub(REACH) {
        // Two steps cover the line of a short delta.
        for _ in 0..2 {
            if at >= bytes.len() {
                return None;
            }
            let start = at.min(last);
            let blocks = bytes[start..start + REACH].as_chunks().0.iter();
            let ends = blocks.rfold(0, |ends, block| ends << BLOCK | vector::line_ends(block));
            match ends >> (at - start) {
                0 => at = start + REACH,
                ends => return Some(at + ends.trailing_zeros() as usize),
            }
        }
    }
    memchr2(b'\n', b'\r', &bytes[at..]).map(|found| at + found)
}

/// Appends the inside of a JSON string from `at` on, for as long as it is valid UTF-8 and has only
/// escapes of one letter. Returns where it stopped.
#[inline(always)]
pub(crate) fn push_simple(input: &[u8], at: usize, out: &mut String) -> usize {
    // While the bytes are unchecked, `out` is empty, so even a panic cannot expose them.
    let mut bytes = mem::take(out).into_bytes();
    let old_len = bytes.len();
    let (mut end, non_ascii_range) = copy_simple(input, at, &mut bytes);
    if let Some((first, last)) = non_ascii_range
        && let Err(error) = str::from_utf8(&input[first..=last])
    {
        bytes.truncate(old_len);
        end = copy_again(&input[..first + error.valid_up_to()], at, &mut bytes);
    }
    // SAFETY: what was appended is `input[at..end]`, but for pairs of ASCII bytes that became one
    // ASCII byte. Its bytes that are not ASCII all lie in a range that was just found to be UTF-8.
    let text = unsafe { String::from_utf8_unchecked(bytes) };
    mem::forget(mem::replace(out, text));
    end
}

/// What the letter after a backslash stands for.
#[inline(always)]
pub(crate) fn escaped_by(letter: u8) -> Option<u8> {
    const ESCAPES: [u8; 256] = {
        let (letters, bytes) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
        let (mut table, mut i) = ([0; 256], 0);
        while i < letters.len() {
            table[letters[i] as usize] = bytes[i];
            i += 1;
        }
        table
    };
    Some(ESCAPES[usize::from(letter)]).filter(|&byte| byte != 0)
}

/// The offsets of the first and the last copied byte that is not ASCII.
type NonAsciiRange = Option<(usize, usize)>;

/// [`push_simple`] without the check for UTF-8.
#[inline(always)]
fn copy_simple(input: &[u8], mut at: usize, out: &mut Vec<u8>) -> (usize, NonAsciiRange) {
    let mut non_ascii_range = None;
    let mut padded;
    loop {
        // The window, followed by as many spare bytes, so that a copy of fixed size stays in bounds.
        let (source, mut special, mut non_ascii): (&[u8], _, _);
        if let Some(ahead) = input[at..].first_chunk::<{ 2 * WINDOW }>() {
            (source, (special, non_ascii)) = (ahead, masks(&ahead[..WINDOW]));
        } else {
            let start = at.min(input.len().saturating_sub(WINDOW));
            padded = [0; 3 * WINDOW];
            (special, non_ascii) = read_tail(&input[start..], &mut padded);
            let skip = at - start;
            (source, special, non_ascii) = (&padded[skip..], special >> skip, non_ascii >> skip);
        }

        let mut from = 0;
        let (taken, stopped) = loop {
            let stop = (special | 1 << WINDOW).trailing_zeros() as usize;
            let len = out.len() + stop - from;
            out.extend_from_slice(&source[from..from + WINDOW]);
            out.truncate(len);
            if stop == WINDOW {
                break (WINDOW, false);
            }
            let Some(&[b'\\', letter]) = input[at + stop..].first_chunk() else {
                break (stop, true);
            };
            let Some(byte) = escaped_by(letter) else { break (stop, true) };
            out.push(byte);
            from = stop + 2;
            if from > WINDOW {
                break (from, false);
            }
            special &= u64::MAX << from;
        };

        if non_ascii != 0 && (non_ascii.trailing_zeros() as usize) < taken {
            let first = non_ascii_range
                .map_or(at + non_ascii.trailing_zeros() as usize, |(first, _)| first);
            non_ascii_range =
                Some((first, at + (non_ascii & !(u64::MAX << taken)).ilog2() as usize));
        }
        at += taken;
        if stopped {
            return (at, non_ascii_range);
        }
    }
}

#[cold]
fn copy_again(input: &[u8], at: usize, out: &mut Vec<u8>) -> usize {
    copy_simple(input, at, out).0
}

/// Copies up to a window to `padded`, and returns its masks. The end of the bytes counts as special.
#[inline(always)]
fn read_tail(bytes: &[u8], padded: &mut [u8; 3 * WINDOW]) -> (u64, u64) {
    let bytes = &bytes[..bytes.len().min(WINDOW)];
    let (Some(first), Some(last)) = (bytes.first_chunk::<BLOCK>(), bytes.last_chunk::<BLOCK>())
    else {
        // The zeros that fill the block are control characters.
        let block = read_short(bytes).to_le_bytes();
        padded[..BLOCK].copy_from_slice(&block);
        return vector::special_and_non_ascii(&block);
    };
    padded[..BLOCK].copy_from_slice(first);
    padded[bytes.len() - BLOCK..bytes.len()].copy_from_slice(last);
    let (special, non_ascii) = masks(bytes);
    (special | 1 << bytes.len(), non_ascii)
}

/// The masks of [`vector::special_and_non_ascii`] for 16 to 32 bytes, from two overlapping blocks.
#[inline(always)]
fn masks(bytes: &[u8]) -> (u64, u64) {
    let offset = bytes.len() - BLOCK;
    let [first, last] =
        [0, offset].map(|at| vector::special_and_non_ascii(&bytes[at..].as_chunks().0[0]));
    (first.0 | last.0 << offset, first.1 | last.1 << offset)
}

/// Reads less than a block, with zeros after it.
#[inline(always)]
fn read_short(bytes: &[u8]) -> u128 {
    if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let tail = u128::from(u64::from_le_bytes(*tail)) << (8 * (bytes.len() - 8));
        u128::from(u64::from_le_bytes(*head)) | tail
    } else {
        u128::from(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

/// Whether all bytes are ASCII, reading `N` at a time. `None` if there are fewer.
#[inline(always)]
fn is_ascii_by<const N: usize>(bytes: &[u8]) -> Option<bool> {
    let non_ascii = |window: &[u8; N]| {
        let words = window.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        words.fold(0, |all, word| all | word)
    };
    let last = non_ascii(bytes.last_chunk()?);
    let all = bytes.as_chunks().0.iter().fold(last, |all, window| all | non_ascii(window));
    Some(all & u64::from_ne_bytes([0x80; 8]) == 0)
}

const BLOCK: usize = 16;
const WINDOW: usize = 2 * BLOCK;

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
use portable as vector;

/// Bit masks over a block of 16 bytes, with bit `i` for byte `i`. The special bytes are those that
/// end a run of plain text in a JSON string: the quote, the backslash and the control characters.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod vector {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8 as equal, _mm_loadu_si128 as load, _mm_min_epu8 as min,
        _mm_movemask_epi8 as mask, _mm_or_si128 as or, _mm_set1_epi8 as splat,
    };

    #[inline(always)]
    pub(super) fn line_ends(block: &[u8; 16]) -> u64 {
        // SAFETY: SSE2 is enabled, and the load reads the 16 bytes of `block` at any alignment.
        unsafe {
            let bytes = load(block.as_ptr().cast());
            mask(or(equal(bytes, splat(b'\n' as i8)), equal(bytes, splat(b'\r' as i8)))) as u64
        }
    }

    #[inline(always)]
    pub(super) fn special_and_non_ascii(block: &[u8; 16]) -> (u64, u64) {
        // SAFETY: SSE2 is enabled, and the load reads the 16 bytes of `block` at any alignment.
        unsafe {
            let bytes = load(block.as_ptr().cast());
            let signs = or(equal(bytes, splat(b'"' as i8)), equal(bytes, splat(b'\\' as i8)));
            let controls = equal(min(bytes, splat(0x1f)), bytes);
            (mask(or(signs, controls)) as u64, mask(bytes) as u64)
        }
    }
}

/// The same as `vector`, eight bytes to a word.
#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
mod portable {
    #[inline(always)]
    pub(super) fn line_ends(block: &[u8; 16]) -> u64 {
        mask(block, |word| below(word ^ splat(b'\n'), 1) | below(word ^ splat(b'\r'), 1))
    }

    #[inline(always)]
    pub(super) fn special_and_non_ascii(block: &[u8; 16]) -> (u64, u64) {
        // Flipping bit 1 moves the quote to 0x20, and keeps the control characters below it.
        let special = |word| below(word ^ splat(0x02), 0x21) | below(word ^ splat(b'\\'), 1);
        (mask(block, special), mask(block, |word| word))
    }

    /// Sets the top bit of each byte that is less than `limit`.
    #[inline(always)]
    fn below(word: u64, limit: u8) -> u64 {
        !(((word & splat(0x7f)) + splat(0x80 - limit)) | word)
    }

    /// Gathers the top bit of each byte that `mark` returns.
    #[inline(always)]
    fn mask(block: &[u8; 16], mark: impl Fn(u64) -> u64) -> u64 {
        block.as_chunks().0.iter().rfold(0, |mask, word| {
            let tops = mark(u64::from_le_bytes(*word)) & splat(0x80);
            mask << 8 | tops.wrapping_mul(0x0002_0408_1020_4081) >> 56
        })
    }

    const fn splat(byte: u8) -> u64 {
        u64::from_le_bytes([byte; 8])
    }

    #[test]
    fn marks_the_same_bytes_as_the_vector_code() {
        for (byte, others) in (0..=255).flat_map(|byte| (0..=255).map(move |other| (byte, other))) {
            let mut block = [others; 16];
            block[usize::from(byte ^ others) % 16] = byte;
            assert_eq!(line_ends(&block), super::vector::line_ends(&block));
            assert_eq!(special_and_non_ascii(&block), super::vector::special_and_non_ascii(&block));
        }
    }
}
