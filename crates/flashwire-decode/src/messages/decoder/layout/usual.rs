//! The layout that most servers use. It needs no learning, which a short reply would not repay.

use flashwire_json::{Reader, unescape_into};

use super::count_spaces;
use crate::messages::target::{DeltaTarget, Field};

/// Matches a delta as Anthropic and MiniMax write it, at the start of `bytes`. Returns its length,
/// leaving its string in `text`.
#[inline]
pub(super) fn match_usual(bytes: &[u8], text: &mut String) -> Option<(usize, DeltaTarget)> {
    const HEAD: &[u8; 71] =
        b"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":";

    let rest = bytes.strip_prefix(HEAD).filter(|rest| rest.first().is_some_and(u8::is_ascii_digit));
    let mut json = Reader::new(rest?);
    let index = json.small_integer().filter(|_| json.take(r#","delta":{"type":""#))?;
    let field = if json.take(r#"text_delta","text":""#) {
        Field::Text
    } else if json.take(r#"input_json_delta","partial_json":""#) {
        Field::Input
    } else if json.take(r#"thinking_delta","thinking":""#) {
        Field::Thinking
    } else {
        return None;
    };
    let quote = unescape_into(bytes, HEAD.len() + json.offset(), text)?;
    let spaces_at = bytes.len() - bytes[quote..].strip_prefix(b"\"}")?.len();
    let rest = bytes[spaces_at + count_spaces(bytes, spaces_at)..].strip_prefix(b"}\n\n")?;
    Some((bytes.len() - rest.len(), DeltaTarget { index, field }))
}
