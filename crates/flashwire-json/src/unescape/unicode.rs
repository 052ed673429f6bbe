//! Text from an encoder that writes all but ASCII as `\u` escapes, which then come in long runs.
#![allow(unsafe_code)]

use super::{code_unit, escaped_by, split_unicode_escape};
use crate::scan::is_special;
use crate::utf8::assume_utf8;

/// Appends whole characters from `at` on, for as long as they are escapes, or single ASCII bytes
/// between escapes. Returns where it stopped.
#[inline(always)]
pub(super) fn push_unicode_escapes(input: &[u8], at: usize, out: &mut String) -> usize {
    const BATCH: usize = 124;

    let (mut rest, mut batch) = (&input[at..], [0; BATCH + 4]);
    loop {
        let mut len = 0;
        while len < BATCH {
            let place = &mut batch[len..len + 4];
            // Each script keeps to one arm, which is therefore well predicted.
            let (encoded, encoded_len) = match code_unit(rest).map(u32::from) {
                Some(unit @ (0x800..0xd800 | 0xe000..)) => {
                    (0x80_80e0 | unit >> 12 | (unit << 2 & 0x3f00) | (unit << 16 & 0x3f_0000), 3)
                }
                Some(unit @ 0x80..0x800) => (0x80c0 | unit >> 6 | (unit << 8 & 0x3f00), 2),
                _ => {
                    let Some((char, after)) = split_other(rest) else { break };
                    (len, rest) = (len + char.encode_utf8(place).len(), after);
                    continue;
                }
            };
            place.copy_from_slice(&encoded.to_le_bytes());
            (len, rest) = (len + encoded_len, &rest[6..]);
        }
        // SAFETY: these are whole characters, each encoded above. None is a surrogate.
        out.push_str(unsafe { assume_utf8(&batch[..len]) });
        if len < BATCH {
            return input.len() - rest.len();
        }
    }
}

#[inline(always)]
fn split_other(bytes: &[u8]) -> Option<(char, &[u8])> {
    match *bytes {
        [b'\\', b'u', ..] => split_unicode_escape(bytes),
        [b'\\', letter, ..] => Some((escaped_by(letter)?.into(), &bytes[2..])),
        [byte, b'\\', ..] if byte.is_ascii() && !is_special(byte) => {
            Some((byte.into(), &bytes[1..]))
        }
        _ => None,
    }
}
