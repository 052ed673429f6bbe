//! Free-form JSON, kept as text.

mod borrowed;
mod peek;
mod surrogates;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use memchr::memchr;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::borrowed::JsonRef;
pub(crate) use self::peek::Peek;
pub use self::surrogates::replace_lone_surrogates;
use crate::wire::{Context, JsonWriter, Read, Write};
use crate::{MAX_DEPTH, ParseError};

/// Any JSON value, with its key order and its numbers exactly as they were written.
///
/// The text is always valid and compact. The default is `{}`. Two values are equal when their
/// text is.
///
/// ```
/// # use flashwire_protocol::Json;
/// let json: Json = r#"{ "b": 1.50, "a": 123456789012345678901234567890 }"#.parse()?;
/// assert_eq!(json.as_str(), r#"{"b":1.50,"a":123456789012345678901234567890}"#);
/// # Ok::<_, flashwire_protocol::ParseError>(())
/// ```
#[derive(Clone)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Serialises any value.
    ///
    /// # Errors
    ///
    /// Fails if the value has no JSON form, or nests deeper than [`MAX_DEPTH`].
    pub fn from_serialize(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        Self::compact(serde_json::value::to_raw_value(value)?, MAX_DEPTH).map_err(Error::custom)
    }

    /// Deserialises the value into a type of the caller's.
    ///
    /// # Errors
    ///
    /// Fails if the value does not fit `T`.
    pub fn deserialize_into<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Whether the value is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Whether the value is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    fn compact(raw: Box<RawValue>, max_depth: usize) -> Result<Self, ParseError> {
        let Some(compact) = without_spaces(raw.get(), max_depth)? else { return Ok(Self(raw)) };
        Ok(Self(RawValue::from_string(compact).expect("JSON is valid without its spaces")))
    }

    /// Drops the spaces first, so that good text is validated only once.
    fn parse(text: Cow<'_, str>) -> Result<Self, ParseError> {
        let Shape { depth, compact } = Shape::of(&text);
        // An error must give its position in the text as it came.
        let raw = match compact.map(RawValue::from_string) {
            Some(Ok(raw)) => raw,
            _ => RawValue::from_string(text.into_owned())
                .map_err(|error| ParseError::new(String::new(), &error))?,
        };
        if depth > MAX_DEPTH { Err(ParseError::too_deep()) } else { Ok(Self(raw)) }
    }
}

impl Default for Json {
    fn default() -> Self {
        Self(RawValue::from_string("{}".to_owned()).expect("an empty object is JSON"))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Json {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text.into())
    }
}

/// Takes JSON text, and copies it only if it has spaces to drop.
impl TryFrom<String> for Json {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        Self::parse(text.into())
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(serde_json::value::to_raw_value(&value).expect("a Value has a JSON form"))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(de: D) -> Result<Self, D::Error> {
        Self::compact(raw_value(de)?, MAX_DEPTH).map_err(Error::custom)
    }
}

impl<'a> Read<'a> for Json {
    fn read<D: Deserializer<'a>>(de: D, cx: &mut Context) -> Result<Self, D::Error> {
        Self::compact(Box::deserialize(de)?, cx.depth_left()).map_err(Error::custom)
    }
}

impl Write for Json {
    fn write(&self, out: &mut JsonWriter) {
        out.text.push_str(self.as_str());
    }
}

/// Valid JSON without its spaces, or `None` if it has none.
pub(crate) fn without_spaces(json: &str, max_depth: usize) -> Result<Option<String>, ParseError> {
    if !json.starts_with(['{', '[']) {
        return Ok(None);
    }
    let Shape { depth, compact } = Shape::of(json);
    if depth > max_depth { Err(ParseError::too_deep()) } else { Ok(compact) }
}

/// Valid JSON with each name and string as `replace` gives it, or `None` if that changes none.
pub(crate) fn map_strings(json: &str, replace: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut out = JsonWriter::default();
    let (mut at, mut copied) = (0, 0);
    while let Some(start) = memchr(b'"', &json.as_bytes()[at..]).map(|found| at + found) {
        at = string_end(json.as_bytes(), start + 1);
        let string = &json[start..at];
        let replaced = if string.contains('\\') {
            let mended = replace_lone_surrogates(string);
            Peek::new(mended.as_deref().unwrap_or(string)).text().as_deref().and_then(replace)
        } else {
            replace(&string[1..string.len() - 1])
        };
        if let Some(replaced) = replaced {
            out.text.push_str(&json[copied..start]);
            replaced.write(&mut out);
            copied = at;
        }
    }
    (copied != 0).then(|| out.text + &json[copied..])
}

/// What a look at the brackets and spaces of JSON text shows.
pub(crate) struct Shape {
    pub(crate) depth: usize,
    /// The text without its spaces, if it has any. It is valid only if the text is.
    compact: Option<String>,
}

impl Shape {
    pub(crate) fn of(text: &str) -> Self {
        let bytes = text.as_bytes();
        let mut shape = Self { depth: 0, compact: None };
        let (mut at, mut kept, mut open) = (0, 0, 0_usize);
        while let Some(&byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'"' => at = string_end(bytes, at),
                b'{' | b'[' => {
                    open += 1;
                    shape.depth = shape.depth.max(open);
                }
                b'}' | b']' => open = open.saturating_sub(1),
                _ if is_space(byte) => {
                    let start = at - 1;
                    at += bytes[at..].iter().take_while(|&&byte| is_space(byte)).count();
                    // Dropping the space in `1 2` would make one valid token of two.
                    if is_edge(bytes[..start].last()) || is_edge(bytes.get(at)) {
                        let compact =
                            shape.compact.get_or_insert_with(|| String::with_capacity(text.len()));
                        compact.push_str(&text[kept..start]);
                        kept = at;
                    }
                }
                _ => {}
            }
        }
        if let Some(compact) = &mut shape.compact {
            compact.push_str(&text[kept..]);
        }
        shape
    }
}

/// The offset after the quote that closes the string whose inside starts at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = memchr(b'"', &bytes[at..]) {
        let before = bytes[at..at + found].iter().rev();
        at += found + 1;
        if before.take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
            return at;
        }
    }
    bytes.len()
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// Whether no token can run on across this neighbour of a space.
fn is_edge(neighbour: Option<&u8>) -> bool {
    neighbour.is_none_or(|byte| matches!(byte, b':' | b',' | b'[' | b']' | b'{' | b'}'))
}

/// Takes a value's text from any deserializer.
///
/// `RawValue` alone fails once serde has buffered the input, as it does for flattened and tagged
/// types. The buffer then answers with `visit_newtype_struct`, and the value goes through `Value`.
pub(crate) fn raw_value<'de, D: Deserializer<'de>>(de: D) -> Result<Box<RawValue>, D::Error> {
    struct MaybeBuffered<D>(D);

    impl<'de, D: Deserializer<'de>> Deserializer<'de> for MaybeBuffered<D> {
        type Error = D::Error;

        fn deserialize_newtype_struct<V: Visitor<'de>>(
            self,
            name: &'static str,
            visitor: V,
        ) -> Result<V::Value, D::Error> {
            self.0.deserialize_newtype_struct(name, EitherAnswer { name, visitor })
        }

        fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.0.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
        }
    }

    struct EitherAnswer<V> {
        name: &'static str,
        visitor: V,
    }

    impl<'de, V: Visitor<'de>> Visitor<'de> for EitherAnswer<V> {
        type Value = V::Value;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.visitor.expecting(f)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
            self.visitor.visit_map(map)
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, de: D) -> Result<V::Value, D::Error> {
            let value = Value::deserialize(de)?;
            value.deserialize_newtype_struct(self.name, self.visitor).map_err(Error::custom)
        }
    }

    Box::deserialize(MaybeBuffered(de))
}
