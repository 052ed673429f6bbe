//! Typed values to JSON text, and to any serde serializer.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::{Display, Write as _};
use std::sync::Arc;

use memchr::memchr2;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Data;

/// A value that can write the same JSON as its `Serialize` does, directly.
///
/// Writing directly escapes strings a word at a time, and lets media stay out of the text.
pub(crate) trait Write: Serialize {
    fn write(&self, out: &mut JsonWriter);
}

/// A JSON object, as a list of members.
pub(crate) trait Members {
    /// Lists the members. If `tagged`, the `type` has been written and must not come again.
    fn members<S: MemberSink>(&self, tagged: bool, sink: &mut S) -> Result<(), S::Error>;
}

/// Takes the members of an object.
pub(crate) trait MemberSink {
    type Error;

    fn member<T: Write + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Self::Error>;
}

pub(crate) fn to_json(value: &impl Write) -> String {
    let mut out = JsonWriter::default();
    value.write(&mut out);
    out.text
}

pub(crate) fn serialize_members<S: Serializer>(
    object: &impl Members,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    struct Entries<M>(M);

    impl<M: SerializeMap> MemberSink for Entries<M> {
        type Error = M::Error;

        fn member<T: Write + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), M::Error> {
            self.0.serialize_entry(name, value)
        }
    }

    let mut entries = Entries(serializer.serialize_map(None)?);
    object.members(false, &mut entries)?;
    entries.0.end()
}

/// Compact JSON text in the making.
#[derive(Default)]
pub(crate) struct JsonWriter {
    pub(crate) text: String,
    /// When set, large media is listed here with its offset in `text`, and is not written.
    pub(crate) held_media: Option<Vec<(usize, Data)>>,
}

impl JsonWriter {
    pub(crate) fn object(&mut self, members: impl FnOnce(&mut Self) -> Result<(), Infallible>) {
        self.text.push('{');
        let Ok(()) = members(self);
        self.close('}');
    }

    pub(crate) fn display(&mut self, value: impl Display) {
        write!(self.text, "{value}").expect("a String takes any text");
    }

    /// Every item is followed by a comma, and the last one's gives way to the bracket.
    fn close(&mut self, bracket: char) {
        if self.text.ends_with(',') {
            self.text.pop();
        }
        self.text.push(bracket);
    }
}

impl MemberSink for JsonWriter {
    type Error = Infallible;

    fn member<T: Write + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Infallible> {
        name.write(self);
        self.text.push(':');
        value.write(self);
        self.text.push(',');
        Ok(())
    }
}

impl Write for str {
    fn write(&self, out: &mut JsonWriter) {
        out.text.reserve(self.len() + 2);
        out.text.push('"');
        let mut rest = self;
        loop {
            let (plain, special) = rest.split_at(plain_len(rest.as_bytes()));
            out.text.push_str(plain);
            let letter = match special.as_bytes().first() {
                None => return out.text.push('"'),
                Some(b'\n') => 'n',
                Some(b'"') => '"',
                Some(b'\\') => '\\',
                Some(b'\t') => 't',
                Some(b'\r') => 'r',
                Some(0x08) => 'b',
                Some(0x0c) => 'f',
                Some(_) => 'u',
            };
            out.text.push('\\');
            out.text.push(letter);
            if letter == 'u' {
                out.display(format_args!("{:04x}", special.as_bytes()[0]));
            }
            rest = &special[1..];
        }
    }
}

/// Whether a long text needs no escape.
pub(crate) fn is_plain(text: &str) -> bool {
    // A block stays in the cache for both looks, and both use vector instructions.
    text.as_bytes().chunks(8192).all(|block| {
        memchr2(b'"', b'\\', block).is_none()
            && block.iter().fold(u8::MAX, |a, &b| a.min(b)) >= 0x20
    })
}

/// How many bytes come before the first quote, backslash or control character.
#[inline]
fn plain_len(bytes: &[u8]) -> usize {
    const fn each(byte: u8) -> u64 {
        u64::from_le_bytes([byte; 8])
    }

    let (words, rest) = bytes.as_chunks::<8>();
    for (at, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A subtraction borrows, and so sets a byte's top bit, first at the lowest byte that matches.
        let control = word.wrapping_sub(each(0x20));
        let quote = (word ^ each(b'"')).wrapping_sub(each(1));
        let backslash = (word ^ each(b'\\')).wrapping_sub(each(1));
        let found = (control | quote | backslash) & !word & each(0x80);
        if found != 0 {
            return at * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    let plain = rest.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count();
    words.len() * 8 + plain
}

impl Write for String {
    fn write(&self, out: &mut JsonWriter) {
        self.as_str().write(out);
    }
}

impl Write for Cow<'_, str> {
    fn write(&self, out: &mut JsonWriter) {
        str::write(self, out);
    }
}

impl Write for () {
    fn write(&self, out: &mut JsonWriter) {
        out.text.push_str("null");
    }
}

impl<T: Write> Write for Option<T> {
    fn write(&self, out: &mut JsonWriter) {
        match self {
            Some(value) => value.write(out),
            None => ().write(out),
        }
    }
}

impl<T: Write> Write for Vec<T> {
    fn write(&self, out: &mut JsonWriter) {
        out.text.push('[');
        for item in self {
            item.write(out);
            out.text.push(',');
        }
        out.close(']');
    }
}

impl<T: Members> Members for Arc<T> {
    fn members<S: MemberSink>(&self, tagged: bool, sink: &mut S) -> Result<(), S::Error> {
        T::members(self, tagged, sink)
    }
}

macro_rules! write_by_display {
    ($($leaf:ty),*) => {$(
        impl Write for $leaf {
            fn write(&self, out: &mut JsonWriter) {
                out.display(self);
            }
        }
    )*};
}

write_by_display!(bool, u64, i64);
