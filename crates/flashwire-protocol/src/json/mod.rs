//! Free-form JSON, kept as text.

mod borrowed;
mod peek;
mod raw_value;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::de::{Deserialize, Error};
use serde::{Serialize, Serializer};
use serde_json::Value;

pub use self::borrowed::JsonRef;
pub(crate) use self::peek::Peek;
pub(crate) use self::raw_value::raw_value;
use crate::ParseError;
use crate::wire::{JsonWriter, Parser, Read, Write, deserialize, from_json};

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
#[derive(Clone, PartialEq, Eq)]
pub struct Json(Cow<'static, str>);

impl Json {
    /// Serialises any value.
    ///
    /// # Errors
    ///
    /// Fails if the value has no JSON form, or nests deeper than [`MAX_DEPTH`](crate::MAX_DEPTH).
    pub fn from_serialize(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Self> {
        Self::try_from(serde_json::to_string(value)?).map_err(Error::custom)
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
        &self.0
    }

    /// Whether the value is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Whether the value is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Takes text that is valid and compact.
    #[inline]
    fn new(json: Cow<'_, str>) -> Self {
        // Every streamed call starts with this input.
        if json == "{}" { Self::default() } else { Self(json.into_owned().into()) }
    }
}

impl Default for Json {
    #[inline]
    fn default() -> Self {
        Self("{}".into())
    }
}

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
        from_json(text)
    }
}

/// Takes JSON text, and copies it only if it has spaces to drop.
impl TryFrom<String> for Json {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        match Parser::new(text.as_bytes()).document(Parser::free_form)? {
            Cow::Borrowed(json) if json.len() == text.len() => Ok(Self(text.into())),
            json => Ok(Self::new(json)),
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(serde_json::to_string(&value).expect("a Value has a JSON form").into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        JsonRef(&self.0).serialize(serializer)
    }
}

deserialize!(Json);

impl Read<'_> for Json {
    #[inline]
    fn read(parser: &mut Parser<'_>) -> Result<Self, ParseError> {
        parser.free_form().map(Self::new)
    }
}

impl Write for Json {
    fn write(&self, out: &mut JsonWriter) {
        out.text.push_str(self.as_str());
    }
}
