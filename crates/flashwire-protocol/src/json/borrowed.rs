use std::fmt;

use serde::{Deserialize, Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

use super::Json;
use crate::wire::{JsonWriter, Write};

/// A [`Json`] value that is borrowed, from an [`Extra`](crate::Extra) for example.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JsonRef<'a>(pub(crate) &'a str);

impl<'a> JsonRef<'a> {
    /// Deserialises the value into a type of the caller's.
    ///
    /// # Errors
    ///
    /// Fails if the value does not fit `T`.
    pub fn deserialize_into<T: Deserialize<'a>>(self) -> serde_json::Result<T> {
        serde_json::from_str(self.0)
    }

    /// The JSON text, which is valid and compact.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Whether the value is `null`.
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Whether the value is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }
}

impl From<JsonRef<'_>> for Json {
    fn from(value: JsonRef<'_>) -> Self {
        Self::new(value.0.into())
    }
}

impl fmt::Debug for JsonRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl fmt::Display for JsonRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Serialize for JsonRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.deserialize_into::<&RawValue>().map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl Write for JsonRef<'_> {
    fn write(&self, out: &mut JsonWriter) {
        out.text.push_str(self.0);
    }
}
