//! The usual inside of a string: plain text, and escapes of one letter.
#![allow(unsafe_code)]

use std::mem;

use super::escaped_by;
use crate::escape::push_start;
use crate::scan::{short_string_end, utf8_error};
use crate::utf8::{assume_utf8, is_utf8_between};
use crate::vector::{V16, V32, Vector, bits_below, widest};

/// Appends the inside of a JSON string from `start` on, for as long as it is valid UTF-8 and has
/// only escapes of one letter. Returns where it stopped.
#[inline(always)]
pub(super) fn push_simple(input: &[u8], start: usize, out: &mut String) -> usize {
    // While the bytes are unchecked, `out` is empty, so even a panic cannot show them.
    let mut bytes = mem::take(out).into_bytes();
    let old_len = bytes.len();
    let mut run = copy_simple(input, start, &mut bytes);
    if run.non_ascii != 0 && !is_utf8_between(input, start, run.at) {
        bytes.truncate(old_len);
        run.at = copy_valid_part(input, start, &mut bytes);
    }
    // SAFETY: what was appended is `input[start..run.at]`, which is ASCII or was just found to be
    // UTF-8, but for pairs of ASCII bytes that became one ASCII byte.
    let text = unsafe {
        assume_utf8(&bytes[old_len..]);
        String::from_utf8_unchecked(bytes)
    };
    mem::forget(mem::replace(out, text));
    run.at
}

/// Sets `out` to the string whose inside starts at `at`, if that is short, ASCII and without
/// escapes. Returns the offset of its closing quote.
#[inline(always)]
pub(super) fn set_short(input: &[u8], at: usize, out: &mut String) -> Option<usize> {
    let last = input.len().checked_sub(V32::LEN)?;
    let end = short_string_end(input, at).filter(|_| out.capacity() >= V32::LEN)?;
    let block = if at <= last { *input[at..].first_chunk()? } else { rest_of(input, at)? };
    // SAFETY: only the string stays, which is ASCII. With the room there, nothing can panic before.
    unsafe {
        let bytes = out.as_mut_vec();
        bytes.clear();
        push_start(bytes, &block, end - at);
        assume_utf8(bytes);
    }
    Some(end)
}

/// The bytes from `at` on, followed by any others. Each word is read whole, from before the end,
/// since a padded copy would stall the load that reads it back.
#[inline(always)]
fn rest_of(input: &[u8], at: usize) -> Option<[u8; V32::LEN]> {
    let (last, mut block) = (input.len().checked_sub(8)?, [0; V32::LEN]);
    for (number, word) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let at = at + 8 * number;
        let start = at.min(last);
        let bytes = u64::from_le_bytes(*input[start..].first_chunk()?);
        *word = bytes.wrapping_shr(8 * (at - start) as u32).to_le_bytes();
    }
    Some(block)
}

/// How far a copy has come.
#[derive(Clone, Copy)]
struct Run {
    at: usize,
    /// Not zero once a copied byte was not ASCII.
    non_ascii: u64,
    is_stopped: bool,
}

#[cold]
fn copy_valid_part(input: &[u8], start: usize, out: &mut Vec<u8>) -> usize {
    copy_simple(&input[..utf8_error(input, start).offset()], start, out).at
}

/// [`push_simple`] without the check for UTF-8.
#[inline(always)]
fn copy_simple(input: &[u8], at: usize, out: &mut Vec<u8>) -> Run {
    let mut run = Run { at, non_ascii: 0, is_stopped: false };
    let mut padded;
    loop {
        let (source, masks): (&[u8], _) = match input[run.at..].first_chunk::<{ 2 * V32::LEN }>() {
            Some(ahead) => (ahead, masks(V32::load(ahead))),
            None => {
                let start = run.at.min(input.len().saturating_sub(V32::LEN));
                padded = [0; 3 * V32::LEN];
                let skip = run.at - start;
                let (special, non_ascii) = read_tail(&input[start..], &mut padded);
                (&padded[skip..], (special >> skip, non_ascii >> skip))
            }
        };
        copy_window::<{ V32::LEN }>(input, source, masks, &mut run, out);
        if !run.is_stopped && input.len() - run.at >= 2 * 64 {
            run = copy_long(input, run, out);
        }
        if run.is_stopped {
            return run;
        }
    }
}

widest! { fn copy_long(input: &[u8], run: Run, out: &mut Vec<u8>) -> Run = copy_wide_windows; }

#[inline(always)]
fn copy_wide_windows<V: Vector>(input: &[u8], mut run: Run, out: &mut Vec<u8>) -> Run {
    while !run.is_stopped
        && let Some(source) = input[run.at..].first_chunk::<{ 2 * 64 }>()
    {
        copy_window::<64>(input, source, masks(V::load(source)), &mut run, out);
    }
    run
}

/// Copies the `LEN` bytes at `run.at`. They start `source`, and as many spare bytes follow them
/// there, so that each copy can have one fixed size.
#[inline(always)]
fn copy_window<const LEN: usize>(
    input: &[u8],
    source: &[u8],
    (mut special, non_ascii): (u64, u64),
    run: &mut Run,
    out: &mut Vec<u8>,
) {
    let mut from = 0;
    let taken = loop {
        let stop = (special | !bits_below(LEN)).trailing_zeros() as usize;
        push_start(out, &source[from..from + LEN], stop - from);
        if stop == LEN {
            break LEN;
        }
        let escaped = match input[run.at + stop..].first_chunk() {
            Some(&[b'\\', letter]) => escaped_by(letter),
            _ => None,
        };
        let Some(byte) = escaped else {
            run.is_stopped = true;
            break stop;
        };
        out.push(byte);
        from = stop + 2;
        if from >= LEN {
            break from;
        }
        special &= u64::MAX << from;
    };
    run.non_ascii |= non_ascii & bits_below(taken);
    run.at += taken;
}

/// The masks of the special bytes, and of those that are not ASCII.
#[inline(always)]
fn masks<V: Vector>(block: V) -> (u64, u64) {
    (block.special().mask(), block.mask())
}

/// Copies up to 32 bytes to `padded`, and returns their masks. Their end counts as special.
#[inline(always)]
fn read_tail(bytes: &[u8], padded: &mut [u8; 3 * V32::LEN]) -> (u64, u64) {
    if let Some(block) = bytes.first_chunk::<{ V32::LEN }>() {
        padded[..V32::LEN].copy_from_slice(block);
        let (special, non_ascii) = masks(V32::load(block));
        return (special | 1 << V32::LEN, non_ascii);
    }
    if bytes.len() <= 16 {
        let block = bytes.first_chunk().copied().unwrap_or_else(|| read_short(bytes).to_le_bytes());
        padded[..16].copy_from_slice(&block);
        let (special, non_ascii) = masks(V16::load(&block));
        return (special | 1 << bytes.len(), non_ascii);
    }
    let offset = bytes.len() - 16;
    let (first, last) = (&bytes[..16], &bytes[offset..]);
    padded[..16].copy_from_slice(first);
    padded[offset..bytes.len()].copy_from_slice(last);
    let (first, last) = (masks(V16::load(first)), masks(V16::load(last)));
    (first.0 | last.0 << offset | 1 << bytes.len(), first.1 | last.1 << offset)
}

/// Reads less than 16 bytes, with zeros after them.
#[inline(always)]
fn read_short(bytes: &[u8]) -> u128 {
    if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let tail = u128::from(u64::from_le_bytes(*tail)) << (8 * (bytes.len() - 8));
        u128::from(u64::from_le_bytes(*head)) | tail
    } else {
        u128::from(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}
