//! A pull reader.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use crate::cursor::{Cursor, MOST_LEVELS, Spaces};
use crate::escape::push_start;
use crate::scan::{plain_text_end, short_string_end};
use crate::utf8::{assume_utf8, is_utf8_between};
use crate::{Error, Fault, Unescaper};

/// Reads JSON one value at a time, as its caller asks for them, and checks all that it passes.
///
/// The caller follows the document's structure, and so bounds its own depth. Every method that
/// returns a `Result` fails on text that is not JSON, on bytes that are not UTF-8, and on a value
/// of another kind than it reads. The offset after a failure is unspecified.
///
/// ```
/// # use flashwire_json::Reader;
/// let mut reader = Reader::new(r#"{"tags": ["a", "b"], "model": "M\u0033"}"#);
/// let mut model = None;
/// reader.object(|reader, name| match &*name {
///     "model" => reader.string().map(|name| model = Some(name)),
///     _ => reader.skip().map(drop),
/// })?;
/// reader.end()?;
/// assert_eq!(model.as_deref(), Some("M3"));
/// # Ok::<_, flashwire_json::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader<'a> {
    cursor: Cursor<'a>,
    /// Strings are unescaped here, so that each can then be allocated at its exact size.
    scratch: String,
    has_replaced: bool,
}

impl<'a> Reader<'a> {
    /// A reader at the start of `json`, which may be text or bytes.
    #[inline]
    pub fn new(json: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        let cursor = Cursor { bytes: json.as_ref(), at: 0, has_surrogates: false };
        Self { cursor, scratch: String::new(), has_replaced: false }
    }

    /// How many bytes have been read.
    #[inline]
    pub fn offset(&self) -> usize {
        self.cursor.at
    }

    /// Goes back to an earlier [`offset`](Self::offset), or on to a later one.
    #[inline]
    pub fn seek(&mut self, offset: usize) {
        self.cursor.at = offset.min(self.cursor.bytes.len());
    }

    /// Moves to the next value, and tells its kind by its first byte.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<Kind, Error> {
        let first = self.cursor.peek(&mut ())?;
        Kind::by_first_byte(first).ok_or_else(|| self.cursor.error(Fault::ExpectedValue))
    }

    /// Moves to the next value, and returns whether it begins as one of this kind does.
    #[inline(always)]
    pub fn is_next(&mut self, kind: Kind) -> bool {
        self.cursor.peek(&mut ()).is_ok_and(|first| Kind::by_first_byte(first) == Some(kind))
    }

    /// Reads `null` if that is next, and returns whether it was.
    #[inline(always)]
    pub fn null(&mut self) -> bool {
        self.cursor.peek(&mut ()) == Ok(b'n') && self.take("null")
    }

    /// Reads a number if it is up to 19 digits and nothing else. Otherwise it reads no value.
    #[inline(always)]
    pub fn small_integer(&mut self) -> Option<u64> {
        let first = self.cursor.peek(&mut ()).ok()?;
        let rest = &self.cursor.bytes[self.cursor.at..];
        let (mut value, mut len) = (0_u64, 0);
        while let Some(digit) = rest.get(len).filter(|byte| byte.is_ascii_digit()) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            len += 1;
        }
        let most = if first == b'0' { 1 } else { 19 };
        if len == 0 || len > most || matches!(rest.get(len), Some(b'.' | b'e' | b'E')) {
            return None;
        }
        self.cursor.at += len;
        Some(value)
    }

    /// Reads a string, which is borrowed unless it has escapes. A lone surrogate becomes U+FFFD.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Cow<'a, str>, Error> {
        self.cursor.expect(b'"', Fault::WrongKind, &mut ())?;
        self.rest_of_string()
    }

    /// Reads an object. `member` is called with each name, and must read the value.
    #[inline]
    pub fn object<E: From<Error>>(
        &mut self,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut has_more = self.first_member()?;
        while has_more {
            let name = self.name()?;
            member(self, name)?;
            has_more = self.next_member()?;
        }
        Ok(())
    }

    /// Reads an array. `item` is called for each item, and must read it.
    #[inline]
    pub fn array<E: From<Error>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut has_more = self.first_item()?;
        while has_more {
            item(self)?;
            has_more = self.next_item()?;
        }
        Ok(())
    }

    /// Enters an object, and returns whether it has a member. If not, the object has been read.
    #[inline(always)]
    pub fn first_member(&mut self) -> Result<bool, Error> {
        self.cursor.expect(b'{', Fault::WrongKind, &mut ())?;
        self.cursor.has_first(b'}', &mut ())
    }

    /// After a member's value: returns whether another follows. If not, the object has been read.
    #[inline(always)]
    pub fn next_member(&mut self) -> Result<bool, Error> {
        let has_more = self.cursor.has_next(b'}', &mut ())?;
        if has_more {
            self.cursor.peek(&mut ())?;
        }
        Ok(has_more)
    }

    /// Reads a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Result<Cow<'a, str>, Error> {
        self.cursor.expect(b'"', Fault::ExpectedKey, &mut ())?;
        let name = self.rest_of_string()?;
        self.cursor.expect(b':', Fault::ExpectedColon, &mut ())?;
        Ok(name)
    }

    /// [`first_member`](Self::first_member) for an array.
    #[inline(always)]
    pub fn first_item(&mut self) -> Result<bool, Error> {
        self.cursor.expect(b'[', Fault::WrongKind, &mut ())?;
        self.cursor.has_first(b']', &mut ())
    }

    /// [`next_member`](Self::next_member) for an array.
    #[inline(always)]
    pub fn next_item(&mut self) -> Result<bool, Error> {
        self.cursor.has_next(b']', &mut ())
    }

    /// Moves past `tokens` if exactly those bytes come next, and returns whether they did.
    ///
    /// Where a member is to follow, the reader stands at its name. Comparing with a name that is
    /// expected, such as `"type":`, is quicker than reading one.
    #[inline(always)]
    pub fn take(&mut self, tokens: &str) -> bool {
        let is_next = self.cursor.bytes[self.cursor.at..].starts_with(tokens.as_bytes());
        if is_next {
            self.cursor.at += tokens.len();
        }
        is_next
    }

    /// Checks a value of any kind, and gives its text. It may nest twice [`MAX_DEPTH`](crate::MAX_DEPTH) deep.
    #[inline]
    pub fn skip(&mut self) -> Result<&'a str, Error> {
        self.cursor.peek(&mut ())?;
        let start = self.cursor.at;
        self.cursor.skip_value(MOST_LEVELS, &mut ())?;
        // SAFETY: the cursor has just passed over these bytes.
        Ok(unsafe { assume_utf8(&self.cursor.bytes[start..self.cursor.at]) })
    }

    /// Checks a value that may nest `max_depth` deep, and gives its text without white space.
    #[inline]
    pub fn compact(&mut self, max_depth: usize) -> Result<Cow<'a, str>, Error> {
        self.cursor.peek(&mut ())?;
        let mut compactor = Compactor { copied: self.cursor.at, kept: Vec::new() };
        self.cursor.skip_value(max_depth, &mut compactor)?;
        let Compactor { copied, mut kept } = compactor;
        let rest = &self.cursor.bytes[copied..self.cursor.at];
        // SAFETY: the cursor has just passed over these bytes, and only ASCII was left out.
        unsafe {
            if kept.is_empty() {
                return Ok(Cow::Borrowed(assume_utf8(rest)));
            }
            kept.extend_from_slice(rest);
            assume_utf8(&kept);
            Ok(Cow::Owned(String::from_utf8_unchecked(kept)))
        }
    }

    /// Checks that only white space is left.
    #[inline]
    pub fn end(&mut self) -> Result<(), Error> {
        if self.cursor.at == self.cursor.bytes.len() || self.cursor.peek(&mut ()).is_err() {
            return Ok(());
        }
        Err(self.cursor.error(Fault::ExpectedEnd))
    }

    /// Whether a lone surrogate has become U+FFFD in a string or a name.
    #[inline]
    pub fn has_replaced(&self) -> bool {
        self.has_replaced
    }

    /// Whether text that was skipped or compacted since the last call escapes a surrogate. Only
    /// then can [`replace_lone_surrogates`](crate::replace_lone_surrogates) find any in it.
    #[inline]
    pub fn take_has_surrogates(&mut self) -> bool {
        mem::take(&mut self.cursor.has_surrogates)
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Result<Cow<'a, str>, Error> {
        let Cursor { bytes, at, .. } = self.cursor;
        let Some(end) = short_string_end(bytes, at) else { return self.rest_of_long_string() };
        self.cursor.at = end + 1;
        // SAFETY: a short string is ASCII.
        Ok(Cow::Borrowed(unsafe { assume_utf8(&bytes[at..end]) }))
    }

    #[inline(never)]
    fn rest_of_long_string(&mut self) -> Result<Cow<'a, str>, Error> {
        /// A longer text takes the buffer with it, so that it is not in memory twice.
        const MOST_COPIED: usize = 64 << 10;

        let Cursor { bytes, at, .. } = self.cursor;
        let (end, is_ascii) = plain_text_end(bytes, at);
        if bytes.get(end) == Some(&b'"') && (is_ascii || is_utf8_between(bytes, at, end)) {
            self.cursor.at = end + 1;
            // SAFETY: the bytes were just checked.
            return Ok(Cow::Borrowed(unsafe { assume_utf8(&bytes[at..end]) }));
        }

        let mut unescaper = Unescaper::default();
        self.scratch.clear();
        self.scratch.reserve(256);
        let end = unescaper.run(bytes, at, &mut self.scratch)?;
        self.cursor.at = end.ok_or_else(|| Error::new(Fault::Incomplete, bytes.len()))? + 1;
        unescaper.flush(&mut self.scratch);
        self.has_replaced |= unescaper.has_replaced();
        if self.scratch.len() <= MOST_COPIED {
            return Ok(Cow::Owned(self.scratch.clone()));
        }
        self.scratch.shrink_to_fit();
        Ok(Cow::Owned(mem::take(&mut self.scratch)))
    }
}

/// The types of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "JSON has no other types")]
pub enum Kind {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool,
    /// A number of any size.
    Number,
    /// A string.
    String,
    /// An array.
    Array,
    /// An object.
    Object,
}

impl Kind {
    /// The kind of a value that begins with `byte`.
    #[inline(always)]
    pub fn by_first_byte(byte: u8) -> Option<Self> {
        Some(match byte {
            b'"' => Self::String,
            b'{' => Self::Object,
            b'[' => Self::Array,
            b'-' | b'0'..=b'9' => Self::Number,
            b't' | b'f' => Self::Bool,
            b'n' => Self::Null,
            _ => return None,
        })
    }
}

/// Whether `json` is the start of a value, but not all of it. Nothing at all is such a start.
pub fn is_cut_short(json: &[u8]) -> bool {
    Reader::new(json).skip().is_err_and(|error| error.is_incomplete())
}

/// Copies a value's text but for its white space, once it has met any.
struct Compactor {
    /// The offset up to which the text has been dealt with.
    copied: usize,
    kept: Vec<u8>,
}

impl Spaces for Compactor {
    #[inline]
    fn found(&mut self, bytes: &[u8], spaces: Range<usize>) {
        let len = spaces.start - self.copied;
        if self.kept.is_empty() {
            self.kept.reserve(128);
        }
        match bytes[self.copied..].first_chunk::<32>() {
            Some(ahead) if len <= ahead.len() => push_start(&mut self.kept, ahead, len),
            _ => self.kept.extend_from_slice(&bytes[self.copied..spaces.start]),
        }
        self.copied = spaces.end;
    }
}
