//! The one mend that tool input gets, which does not change what it says.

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
