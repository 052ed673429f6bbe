//! The usual inside of a string: plain text, and escapes of one letter.
#![allow(unsafe_code)]

use std::mem;

use super::escaped_by;
use crate::escape::push_start;
use crate::scan::utf8_error;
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
    let bytes = &bytes[..bytes.len().min(V32::LEN)];
    let (Some(first), Some(last)) = (bytes.first_chunk::<16>(), bytes.last_chunk::<16>()) else {
        // The zeros that fill the block are control characters.
        let block = read_short(bytes).to_le_bytes();
        padded[..16].copy_from_slice(&block);
        return masks(V16::load(&block));
    };
    let offset = bytes.len() - 16;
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
