//! Short quotations of what a server sent.

/// The start of `input`, at most `most` bytes of it, with an ellipsis if there is more.
///
/// The cut never falls inside a run of ASCII that could be a key or a URL. The caller can find and
/// hide a whole secret, but not half of one.
pub(super) fn excerpt(input: &[u8], most: usize) -> String {
    if input.len() <= most {
        return String::from_utf8_lossy(input).into_owned();
    }
    let is_in_token = |byte: &u8| byte.is_ascii_graphic() && !br#""<>"#.contains(byte);
    let last_break = input[..=most].iter().rposition(|byte| !is_in_token(byte)).unwrap_or(0);
    let start = String::from_utf8_lossy(&input[..last_break]);
    format!("{}…", start.trim_end_matches(char::REPLACEMENT_CHARACTER))
}
