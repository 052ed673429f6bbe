//! The two mends that JSON text gets, neither of which changes what it says.

use memchr::memchr;

use crate::unescape::Unit;

/// Spells each lone surrogate escape as U+FFFD. `None` if there is none.
pub(super) fn replace_lone_surrogates(json: &str) -> Option<String> {
    let unit_at = |at: usize| Unit::read(&json.as_bytes()[at..], false).ok().flatten();
    let mut mended: Option<String> = None;
    let mut at = 0;
    while let Some(found) = json.as_bytes().get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += found;
        if !matches!(json.as_bytes()[at..], [_, b'u', b'd' | b'D', ..]) {
            at += 2;
            continue;
        }
        at += match unit_at(at) {
            Some((Unit::High(_), len)) if matches!(unit_at(at + len), Some((Unit::Low(_), _))) => {
                2 * len
            }
            Some((Unit::High(_) | Unit::Low(_), len)) => {
                let mended = mended.get_or_insert_with(|| json.to_owned());
                mended.replace_range(at..at + len, r"\ufffd");
                len
            }
            _ => 2,
        };
    }
    mended
}

/// Escapes the raw line breaks and tabs inside strings. `None` if there are none.
pub(super) fn escape_raw_whitespace(json: &str) -> Option<String> {
    let mut mended = String::new();
    let (mut copied, mut in_string, mut escaped) = (0, false, false);
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'\n' | b'\r' | b'\t' if in_string => {
                mended.push_str(&json[copied..at]);
                mended.extend(char::from(byte).escape_default());
                copied = at + 1;
            }
            _ => {}
        }
    }
    (copied != 0).then(|| mended + &json[copied..])
}
