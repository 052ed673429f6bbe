//! Checking UTF-8, many bytes at a time.
#![allow(unsafe_code)]

use crate::vector::{V16, V32, Vector, widest};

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
pub(crate) fn is_utf8(bytes: &[u8]) -> bool {
    if bytes.len() < WINDOW { str::from_utf8(bytes).is_ok() } else { is_long_utf8(bytes) }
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
    let mut has_fault = edges.into_iter().any(is_misplaced) | has_misplaced(last);
    let mut rest = bytes;
    while let Some(window) = rest.first_chunk::<WINDOW>() {
        if V::load(window).or(V::load(&window[3..])).mask() != 0 {
            has_fault |= has_misplaced(window);
        }
        rest = &rest[64..];
    }
    !has_fault
}

/// The loop has no branch, so the compiler turns it into vector code.
#[inline(always)]
fn has_misplaced(window: &[u8; WINDOW]) -> bool {
    let mut faults = 0;
    for at in 0..64 {
        let bytes = [window[at], window[at + 1], window[at + 2], window[at + 3]];
        faults |= u8::from(is_misplaced(bytes));
    }
    faults != 0
}

/// Whether `byte` cannot follow the three before it, by table 3-7 of the Unicode standard.
#[inline(always)]
fn is_misplaced([third, second, first, byte]: [u8; 4]) -> bool {
    let must_continue = (first >= 0xc0) | (second >= 0xe0) | (third >= 0xf0);
    let continues = byte & 0xc0 == 0x80;
    let is_overlong =
        (first & 0xfe == 0xc0) | (first == 0xe0) & (byte < 0xa0) | (first == 0xf0) & (byte < 0x90);
    let is_surrogate = (first == 0xed) & (byte >= 0xa0);
    let is_too_large = (first > 0xf4) | (first == 0xf4) & (byte >= 0x90);
    (must_continue != continues) | is_overlong | is_surrogate | is_too_large
}

/// 64 bytes, and the three before them.
const WINDOW: usize = 3 + 64;
