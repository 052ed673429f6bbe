use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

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
