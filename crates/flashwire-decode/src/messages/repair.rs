//! The two mends that JSON text gets, neither of which changes what it says.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::unescape::Unit;

/// Spells each lone surrogate escape as U+FFFD. `None` if there is none.
pub(super) fn replace_lone_surrogates(json: &str) -> Option<String> {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u"));
    let bytes = json.as_bytes();
    let unit_at = |at: usize| Unit::read(&bytes[at..], false).ok().flatten();
    let mut mended: Option<String> = None;
    let mut from = 0;
    while let Some(found) = ESCAPE.find(&bytes[from..]) {
        let at = from + found;
        let backslashes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        from = match unit_at(at).filter(|_| backslashes % 2 == 0) {
            Some((Unit::High(_), len)) if matches!(unit_at(at + len), Some((Unit::Low(_), _))) => {
                at + 2 * len
            }
            Some((Unit::High(_) | Unit::Low(_), len)) => {
                let mended = mended.get_or_insert_with(|| json.to_owned());
                mended.replace_range(at..at + len, r"\ufffd");
                at + len
            }
            _ => at + 2,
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
