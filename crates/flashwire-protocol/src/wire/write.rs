//! Typed values to JSON text, and to any serde serializer.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::{Display, Write as _};
use std::sync::Arc;

use flashwire_json::write_string;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::Data;

/// A value that can write the same JSON as its `Serialize` does, directly.
///
/// Writing directly escapes strings with vector instructions, and lets media stay out of the text.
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

    /// [`member`](Self::member) for a name that needs no escape.
    #[inline(always)]
    fn field<T: Write + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Self::Error> {
        self.member(name, value)
    }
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

    #[inline(always)]
    fn field<T: Write + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Infallible> {
        self.text.reserve(name.len() + 3);
        self.text.push('"');
        self.text.push_str(name);
        self.text.push_str("\":");
        value.write(self);
        self.text.push(',');
        Ok(())
    }
}

impl Write for str {
    fn write(&self, out: &mut JsonWriter) {
        write_string(self, &mut out.text);
    }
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
