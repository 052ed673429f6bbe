//! The crate's only `unsafe` code: bytes taken as text without a second look.
//!
//! Both functions are safe to call with any bytes, and rely on nothing outside this file. Each
//! proves that the bytes are ASCII while it has them in a register, and hands anything else to
//! `str::from_utf8`. The `unescape` fuzz target compares them with their safe equivalents.
#![allow(unsafe_code)]

use std::str::{self, Utf8Error};

/// Does what `str::from_utf8` does, but faster for short ASCII.
#[inline]
pub(crate) fn to_str(bytes: &[u8]) -> Result<&str, Utf8Error> {
    let last = bytes.last_chunk().map_or_else(|| load(bytes), |block| u128::from_le_bytes(*block));
    let all = bytes.as_chunks().0.iter().fold(last, |all, block| all | u128::from_le_bytes(*block));
    if all & HIGH_BITS != 0 {
        return str::from_utf8(bytes);
    }
    // SAFETY: the whole blocks and `last` cover every byte, and none has its high bit set.
    Ok(unsafe { str::from_utf8_unchecked(bytes) })
}

/// Appends the longest prefix of `input` that a JSON string holds as it stands: valid UTF-8 with
/// no quote, backslash or control character. Returns its length.
#[inline(always)]
pub(crate) fn push_plain(input: &[u8], out: &mut String) -> usize {
    let first = load(input);
    let (mut block, mut len, mut all) = (first, 0, 0);
    loop {
        let stops = stops(block);
        if stops != 0 {
            all |= block & (stops ^ (stops - 1));
            len += stops.trailing_zeros() as usize / 8;
            break;
        }
        all |= block;
        len += BLOCK;
        block = load(&input[len..]);
    }
    if all & HIGH_BITS != 0 {
        len = str::from_utf8(&input[..len]).map_or_else(|error| error.valid_up_to(), str::len);
    }

    // SAFETY: `input[..len]` is ASCII by `all`, or was validated just above, and it is all that
    // either branch leaves appended. Nothing can panic between appending and truncating.
    let out = unsafe { out.as_mut_vec() };
    if len <= BLOCK {
        // A copy of fixed size is one instruction, where `memcpy` would branch on the length.
        let end = out.len() + len;
        out.extend_from_slice(&first.to_le_bytes());
        out.truncate(end);
    } else {
        out.extend_from_slice(&input[..len]);
    }
    len
}

/// Marks the quotes, backslashes and control characters of a block by their high bit. Only the
/// lowest mark is exact, since a borrow may set those above it.
#[inline(always)]
fn stops(block: u128) -> u128 {
    // Flipping this bit moves the quote to 0x20, and keeps the control characters below it.
    let quote_or_control = (block ^ splat(0x02)).wrapping_sub(splat(0x21));
    let backslash = (block ^ splat(b'\\')).wrapping_sub(splat(1));
    (quote_or_control | backslash) & !block & HIGH_BITS
}

/// Reads up to a block. Missing bytes are zero, which `stops` takes for a control character.
#[inline(always)]
fn load(bytes: &[u8]) -> u128 {
    if let Some(block) = bytes.first_chunk() {
        u128::from_le_bytes(*block)
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let tail = u128::from(u64::from_le_bytes(*tail)) << (8 * (bytes.len() - 8));
        u128::from(u64::from_le_bytes(*head)) | tail
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let tail = u64::from(u32::from_le_bytes(*tail)) << (8 * (bytes.len() - 4));
        u128::from(u64::from(u32::from_le_bytes(*head)) | tail)
    } else {
        u128::from(bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)))
    }
}

const fn splat(byte: u8) -> u128 {
    u128::from_le_bytes([byte; BLOCK])
}

const BLOCK: usize = 16;
const HIGH_BITS: u128 = splat(0x80);
