//! Short quotations of what a server sent.

use flashwire_protocol::internal::safe_cut;

/// The start of `input`, at most `most` bytes of it, with an ellipsis if there is more.
pub(super) fn excerpt(input: &[u8], most: usize) -> String {
    if input.len() <= most {
        return String::from_utf8_lossy(input).into_owned();
    }
    let start = String::from_utf8_lossy(&input[..safe_cut(input, most)]);
    format!("{}…", start.trim_end_matches([' ', char::REPLACEMENT_CHARACTER]))
}
