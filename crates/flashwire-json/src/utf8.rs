//! Checking UTF-8, many bytes at a time.
#![allow(unsafe_code)]

use crate::vector::{V16, V32, Vector, bits_below, widest};

/// Does what `str::from_utf8` does, but faster, and without saying where the fault is.
#[inline(always)]
pub fn to_str(bytes: &[u8]) -> Option<&str> {
    let is_ascii = match bytes.len() {
        ..16 => bytes.is_ascii(),
        16..32 => is_ascii_by::<V16>(bytes),
        32..=256 => is_ascii_by::<V32>(bytes),
        _ => false,
    };
    // SAFETY: the bytes were just checked.
    (is_ascii || is_utf8(bytes)).then(|| unsafe { assume_utf8(bytes) })
}

/// # Safety
///
/// The bytes must be UTF-8.
#[inline(always)]
pub(crate) unsafe fn assume_utf8(bytes: &[u8]) -> &str {
    debug_assert!(str::from_utf8(bytes).is_ok());
    // SAFETY: the caller says so.
    unsafe { str::from_utf8_unchecked(bytes) }
}

#[inline]
fn is_utf8(bytes: &[u8]) -> bool {
    if bytes.len() < WINDOW { str::from_utf8(bytes).is_ok() } else { is_long_utf8(bytes) }
}

/// Whether `bytes[start..end]` is UTF-8. With the bytes around it, short text too fills a vector.
#[inline(never)]
pub(crate) fn is_utf8_between(bytes: &[u8], start: usize, end: usize) -> bool {
    let from = start.saturating_sub(3).min(bytes.len().saturating_sub(WINDOW));
    if let Some(window) = bytes[from..].first_chunk::<WINDOW>()
        && end < from + WINDOW
        && let Some(&[a, b, c]) = bytes[..start].last_chunk()
        && (a | b | c | bytes[end]).is_ascii()
    {
        // The byte at `end` shows whether the last character is whole.
        let faults = misplaced_in(window) >> (start - 3 - from);
        return faults & bits_below(end + 1 - start) == 0;
    }
    is_utf8(&bytes[start..end])
}

/// Whether all bytes are ASCII. There must be a vector's worth.
#[inline(always)]
fn is_ascii_by<V: Vector>(bytes: &[u8]) -> bool {
    let last = V::load(&bytes[bytes.len() - V::LEN..]);
    bytes.chunks_exact(V::LEN).fold(last, |all, block| all.or(V::load(block))).mask() == 0
}

widest! { fn is_long_utf8(bytes: &[u8]) -> bool = check_windows; }

#[inline(always)]
fn check_windows<V: Vector>(bytes: &[u8]) -> bool {
    let (Some(&[a, b, c]), Some(last)) = (bytes.first_chunk(), bytes.last_chunk::<WINDOW>()) else {
        return false;
    };
    let [.., x, y, z] = *last;
    // The text is read as if ASCII stood around it.
    let edges = [[0, 0, 0, a], [0, 0, a, b], [0, a, b, c], [x, y, z, 0]];
    let mut faults = misplaced_bytes::<V>(last);
    let mut rest = bytes;
    while let Some(window) = rest.first_chunk::<WINDOW>() {
        if V::load(window).or(V::load(&window[3..])).mask() != 0 {
            faults = faults.or(misplaced_bytes(window));
        }
        rest = &rest[64..];
    }
    faults.mask() == 0 && edges.map(mark_misplaced).is_ascii()
}

widest! { fn misplaced_in(window: &[u8; WINDOW]) -> u64 = misplaced_mask; }

#[inline(always)]
fn misplaced_mask<V: Vector>(window: &[u8; WINDOW]) -> u64 {
    misplaced_bytes::<V>(window).mask()
}

/// The loop has no branch, so the compiler turns it into vector code.
#[inline(always)]
fn misplaced_bytes<V: Vector>(window: &[u8; WINDOW]) -> V {
    let mut marks = [0; 64];
    for (at, mark) in marks.iter_mut().enumerate() {
        *mark = mark_misplaced([window[at], window[at + 1], window[at + 2], window[at + 3]]);
    }
    V::load(&marks)
}

/// Sets the top bit if `byte` cannot follow the three before it, by table 3-7 of the Unicode
/// standard. The other bits mean nothing.
#[inline(always)]
fn mark_misplaced([third, second, first, byte]: [u8; 4]) -> u8 {
    let at_least = |byte: u8, least: u8| byte.saturating_sub(least - 0x80);
    let must_continue = at_least(first, 0xc0) | at_least(second, 0xe0) | at_least(third, 0xf0);
    let continues = byte & !(byte << 1);
    // These leads would make it an overlong form, a surrogate, or more than U+10FFFF.
    let is_barred = (first & 0xfe == 0xc0)
        | (first == if byte < 0xa0 { 0xe0 } else { 0xed })
        | (first == if byte < 0x90 { 0xf0 } else { 0xf4 });
    (must_continue ^ continues) | at_least(first, 0xf5) | u8::from(is_barred).wrapping_neg()
}

/// 64 bytes, and the three before them.
const WINDOW: usize = 3 + 64;
