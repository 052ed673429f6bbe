//! Readers for the fields around a reply's content, whose oddities must not lose the reply.
//!
//! Each gives `None` for `null`, and for a value that it cannot use.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::read::fill;
use super::{Context, Object};
use crate::json::Peek;

/// A count of tokens, which may be written as `5.0` or `"5"`.
pub(crate) fn counter<'a, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
) -> Result<Option<Option<u64>>, D::Error> {
    let json = <&RawValue>::deserialize(de)?.get();
    let count = json.parse().ok().or_else(|| {
        cx.met_odd_counter |= json != "null";
        Peek::new(json).counter()
    });
    Ok(count.map(Some))
}

pub(crate) fn flag<'a, D: Deserializer<'a>>(
    de: D,
    _: &mut Context,
) -> Result<Option<Option<bool>>, D::Error> {
    Ok(<&RawValue>::deserialize(de)?.get().parse().ok().map(Some))
}

/// MiniMax's status, which may be written as a string. One that is unreadable may be a failure.
pub(crate) fn status_code<'a, D: Deserializer<'a>>(
    de: D,
    _: &mut Context,
) -> Result<Option<i64>, D::Error> {
    let json = Peek::new(<&RawValue>::deserialize(de)?.get());
    match json.as_str().trim_matches('"').parse() {
        Ok(code) => Ok(Some(code)),
        Err(_) if json.says_nothing() || json.counter() == Some(0) => Ok(None),
        Err(_) => Err(Error::custom("invalid type, expected a status code")),
    }
}

/// An object of counters.
pub(crate) fn counters<'a, T: Object<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
) -> Result<Option<T>, D::Error> {
    cx.nested(|cx| de.deserialize_any(Counters(cx, PhantomData)))
}

/// [`counters`] for a field that is an `Option`.
pub(crate) fn optional_counters<'a, T: Object<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
) -> Result<Option<Option<T>>, D::Error> {
    counters(de, cx).map(|object| object.map(Some))
}

struct Counters<'c, T>(&'c mut Context, PhantomData<T>);

impl<T> Counters<'_, T> {
    fn unknown<E>(self) -> Result<Option<T>, E> {
        self.0.met_odd_counter = true;
        Ok(None)
    }
}

impl<'a, T: Object<'a>> Visitor<'a> for Counters<'_, T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<Option<T>, A::Error> {
        fill(T::blank(), map, self.0, None).map(Some)
    }

    fn visit_unit<E>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, seq: A) -> Result<Option<T>, A::Error> {
        IgnoredAny.visit_seq(seq)?;
        self.unknown()
    }

    fn visit_bool<E>(self, _: bool) -> Result<Option<T>, E> {
        self.unknown()
    }

    fn visit_i64<E>(self, _: i64) -> Result<Option<T>, E> {
        self.unknown()
    }

    fn visit_u64<E>(self, _: u64) -> Result<Option<T>, E> {
        self.unknown()
    }

    fn visit_f64<E>(self, _: f64) -> Result<Option<T>, E> {
        self.unknown()
    }

    fn visit_str<E>(self, _: &str) -> Result<Option<T>, E> {
        self.unknown()
    }
}
