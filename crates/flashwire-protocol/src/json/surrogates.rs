use std::sync::LazyLock;

use memchr::{memchr, memmem::Finder};

/// Writes each escape of a lone surrogate as that of U+FFFD, which is as long. `None` if there is none.
pub fn replace_lone_surrogates(json: &str) -> Option<String> {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u"));
    const LEN: usize = r"\ufffd".len();

    let bytes = json.as_bytes();
    let unit_at = |at: usize| {
        let digits = json.get(at..at + LEN)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended: Option<String> = None;
    // Most events have no escape at all, and one byte is quicker to look for than two.
    let mut from = memchr(b'\\', bytes)?;
    while let Some(found) = ESCAPE.find(&bytes[from..]) {
        let at = from + found;
        let backslashes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        from = match unit_at(at).filter(|_| backslashes % 2 == 0) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + LEN), Some(0xdc00..0xe000)) => {
                at + 2 * LEN
            }
            Some(0xd800..0xe000) => {
                let mended = mended.get_or_insert_with(|| json.to_owned());
                mended.replace_range(at..at + LEN, r"\ufffd");
                at + LEN
            }
            _ => at + 2,
        };
    }
    mended
}
