//! Text, turned into a JSON string.
#![allow(unsafe_code)]

use std::mem;

use crate::scan::{is_special, plain_text_end};
use crate::utf8::assume_utf8;
use crate::vector::{V16, Vector, widest};

/// Appends `text` as a JSON string, with the escapes that serde_json would use.
///
/// ```
/// let mut json = String::new();
/// flashwire_json::write_string("say \"é\"\n", &mut json);
/// assert_eq!(json, r#""say \"é\"\n""#);
/// ```
#[inline]
pub fn write_string(text: &str, out: &mut String) {
    out.reserve(text.len() + 2);
    out.push('"');
    if needs_escapes(text) {
        write_escaped(text, out);
    } else {
        out.push_str(text);
    }
    out.push('"');
}

/// Whether `text` has a quote, a backslash or a control character.
#[inline]
pub fn needs_escapes(text: &str) -> bool {
    let bytes = text.as_bytes();
    match bytes.len() {
        ..16 => bytes.iter().any(|&byte| is_special(byte)),
        len @ 16..64 => {
            let last = V16::load(&bytes[len - 16..]).special();
            bytes.chunks_exact(16).fold(last, |all, it| all.or(V16::load(it).special())).mask() != 0
        }
        len => plain_text_end(bytes, 0).0 != len,
    }
}

widest! { fn write_escaped(text: &str, out: &mut String) -> () = escape_windows; }

#[inline(always)]
fn escape_windows<V: Vector>(text: &str, out: &mut String) {
    // While the bytes may end inside a character, `out` is empty, so even a panic cannot show them.
    let mut bytes = mem::take(out).into_bytes();
    let old_len = bytes.len();
    let mut rest = text.as_bytes();
    while let Some(source) = rest.first_chunk() {
        escape_window::<V>(source, &mut bytes);
        rest = &rest[64..];
    }
    // The spaces stand for themselves, and are dropped again.
    let mut padded = [b' '; 3 * 64];
    padded[..rest.len()].copy_from_slice(rest);
    for source in padded.windows(2 * 64).step_by(64).take(rest.len().div_ceil(64)) {
        escape_window::<V>(&source.as_chunks().0[0], &mut bytes);
    }
    bytes.truncate(bytes.len() - (rest.len().next_multiple_of(64) - rest.len()));
    // SAFETY: what was appended is all of `text`, but for ASCII bytes that became other ASCII bytes.
    *out = unsafe {
        assume_utf8(&bytes[old_len..]);
        String::from_utf8_unchecked(bytes)
    };
}

/// Escapes the first 64 bytes. The others are spare, so that each copy can have one fixed size.
#[inline(always)]
fn escape_window<V: Vector>(source: &[u8; 2 * 64], out: &mut Vec<u8>) {
    let mut special = V::load(source).special().mask();
    let mut from = 0;
    loop {
        let stop = special.trailing_zeros() as usize;
        push_start(out, &source[from..from + 64], stop - from);
        if special == 0 {
            return;
        }
        let escape = &ESCAPES[usize::from(source[stop] & 0x7f)];
        push_start(out, escape, usize::from(escape[7]));
        (from, special) = (stop + 1, special & (special - 1));
    }
}

/// Appends the first `len` bytes. Copying all of them is quicker when their number is a constant.
#[inline(always)]
pub(crate) fn push_start(out: &mut Vec<u8>, bytes: &[u8], len: usize) {
    let new_len = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(new_len);
}

/// The bytes that have an escape of one letter, and those letters.
pub(crate) const LETTERS: [(u8, u8); 7] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (0x08, b'b'),
    (0x0c, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

/// The escape of each ASCII byte, with its length in the last place.
static ESCAPES: [[u8; 8]; 128] = {
    let (mut table, mut at) = ([[0; 8]; 128], 0);
    while at < table.len() {
        let digits = b"0123456789abcdef";
        table[at] = [b'\\', b'u', b'0', b'0', digits[at / 16], digits[at % 16], 0, 6];
        at += 1;
    }
    at = 0;
    while at < LETTERS.len() {
        let (byte, letter) = LETTERS[at];
        table[byte as usize] = [b'\\', letter, 0, 0, 0, 0, 0, 2];
        at += 1;
    }
    table
};
