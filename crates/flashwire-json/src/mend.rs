//! Edits of the strings in JSON text, which need not be valid.

use crate::scan::plain_text_end;
use crate::unescape::{code_unit, split_unicode_escape};

/// Writes each escape of a lone surrogate as that of U+FFFD, which is as long. `None` if there is none.
///
/// Languages whose strings are UTF-16 write one when they cut an emoji in two.
pub fn replace_lone_surrogates(json: &str) -> Option<String> {
    let (mut mended, mut at) = (None::<String>, 0);
    while let Some(found) = json[at..].find('\\') {
        at += found;
        let escape = &json.as_bytes()[at..];
        if let Some((_, rest)) = split_unicode_escape(escape) {
            at = json.len() - rest.len();
        } else if code_unit(escape).is_some() {
            mended.get_or_insert_with(|| json.to_owned()).replace_range(at..at + 6, r"\ufffd");
            at += 6;
        } else {
            at += if escape.starts_with(br"\\") { 2 } else { 1 };
        }
    }
    mended
}

/// Puts what `replace` gives in place of each name and string. `None` if it gives nothing.
///
/// Both are JSON text, quotes included. A string that is not closed is left alone.
pub fn replace_strings(
    json: &str,
    mut replace: impl FnMut(&str) -> Option<String>,
) -> Option<String> {
    let mut out = String::new();
    let (mut at, mut copied) = (0, 0);
    while let Some(start) = json[at..].find('"').map(|found| at + found)
        && let Some(end) = closing_quote(json.as_bytes(), start + 1)
    {
        at = end + 1;
        if let Some(replaced) = replace(&json[start..at]) {
            out.extend([&json[copied..start], &replaced]);
            copied = at;
        }
    }
    (copied != 0).then(|| out + &json[copied..])
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = plain_text_end(bytes, at.min(bytes.len())).0;
        match bytes.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}
