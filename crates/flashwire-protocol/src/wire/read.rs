//! JSON text to typed values.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, ParseError};
use crate::json::Shape;

/// A value that can be read from JSON text that lives for `'a`.
pub(crate) trait Read<'a>: Sized {
    fn read<D: Deserializer<'a>>(de: D, cx: &mut Context) -> Result<Self, D::Error>;
}

/// A JSON object that is filled in member by member.
pub(crate) trait Object<'a>: Sized {
    /// The object with no member read yet.
    fn blank() -> Self;

    fn set<D: Deserializer<'a>>(
        &mut self,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error>;

    /// A required member that has not been read.
    fn missing(&self) -> Option<&'static str> {
        None
    }
}

/// An object whose `type` decides what its other members are.
pub(crate) trait Tagged<'a>: Object<'a> {
    fn of_type(tag: &str) -> Self;
}

/// What one read of a document shares.
#[derive(Debug, Default)]
pub(crate) struct Context {
    /// Counted here because serde_json's own count starts again at each deferred member.
    depth: usize,
    /// The way to the member that failed, innermost step first.
    trail: Vec<String>,
    /// The document is an event, so free-form values count their depth from its root. Elsewhere
    /// they count from their own, so that whatever was received can be stored in a history.
    pub(crate) in_event: bool,
    /// Delta text is left as it is written.
    pub(crate) keep_escapes: bool,
    /// The most items of typed arrays, each of which is far larger than its shortest text.
    most_items: Option<usize>,
    items: usize,
}

impl Context {
    pub(crate) fn within(most_items: usize) -> Self {
        Self { most_items: Some(most_items), ..Self::default() }
    }

    fn passed_limit(&self) -> Option<ParseError> {
        self.most_items.filter(|most| self.items > *most).map(ParseError::too_many)
    }

    /// How deep a free-form value may nest here.
    pub(crate) fn depth_left(&self) -> usize {
        if self.in_event { MAX_DEPTH - self.depth } else { MAX_DEPTH }
    }

    fn nested<T, E: Error>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(ParseError::too_deep()));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    #[cold]
    fn failed_in<E>(&mut self, step: fmt::Arguments<'_>, error: E) -> E {
        self.trail.push(step.to_string());
        error
    }

    pub(crate) fn explain(&self, error: &serde_json::Error) -> ParseError {
        let path: String = self.trail.iter().rev().map(String::as_str).collect();
        ParseError::new(path.trim_start_matches('.').to_owned(), error)
    }
}

/// Reads a whole document with `read`.
pub(crate) fn parse<'a, T>(
    text: &'a str,
    mut cx: Context,
    read: impl FnOnce(&mut Reader<'a>, &mut Context) -> serde_json::Result<T>,
) -> Result<T, ParseError> {
    let mut reader = Reader::from_str(text);
    let value = read(&mut reader, &mut cx).and_then(|value| reader.end().map(|()| value));
    value.map_err(|error| match Shape::of(text).depth {
        ..=MAX_DEPTH => cx.passed_limit().unwrap_or_else(|| cx.explain(&error)),
        _ => ParseError::too_deep(),
    })
}

type Reader<'a> = serde_json::Deserializer<serde_json::de::StrRead<'a>>;

pub(crate) fn read_object<'a, T: Object<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
) -> Result<T, D::Error> {
    struct Untagged<'c, T>(&'c mut Context, PhantomData<T>);

    impl<'a, T: Object<'a>> Visitor<'a> for Untagged<'_, T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<T, A::Error> {
            fill(T::blank(), map, self.0, None)
        }
    }

    cx.nested(|cx| de.deserialize_map(Untagged(cx, PhantomData)))
}

/// Reads a tagged object. One without a `type` is of the `fallback` type, or an error.
pub(crate) fn read_tagged<'a, T: Tagged<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
    fallback: Option<&str>,
) -> Result<T, D::Error> {
    struct ByType<'c, T>(&'c mut Context, Option<&'c str>, PhantomData<T>);

    impl<'a, T: Tagged<'a>> Visitor<'a> for ByType<'_, T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object with a `type`")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<T, A::Error> {
            let Self(cx, fallback, _) = self;
            // Members that come before the `type` wait as slices of the text, uncopied.
            let mut deferred = Vec::new();
            let mut tag = None;
            while let Some(name) = map.next_key_seed(BorrowedStr)? {
                if name != "type" {
                    deferred.push((name, map.next_value::<&RawValue>()?));
                    continue;
                }
                let read = map.next_value_seed(Nullable::<Cow<'a, str>>(cx, PhantomData));
                tag = read.map_err(|error| cx.failed_in(format_args!(".type"), error))?;
                break;
            }
            let tag = tag.as_deref().or(fallback).ok_or_else(|| Error::missing_field("type"))?;
            let mut object = T::of_type(tag);
            for (name, value) in deferred {
                set_raw(&mut object, &name, value.get(), cx).map_err(without_position)?;
            }
            fill(object, map, cx, Some(tag))
        }
    }

    cx.nested(|cx| de.deserialize_map(ByType(cx, fallback, PhantomData)))
}

/// Sets one member of `object` from its JSON text.
pub(crate) fn set_raw<'a>(
    object: &mut impl Object<'a>,
    name: &str,
    value: &'a str,
    cx: &mut Context,
) -> serde_json::Result<()> {
    let set = object.set(name, &mut Reader::from_str(value), cx);
    set.map_err(|error| cx.failed_in(format_args!(".{name}"), error))
}

/// Drops a position that counts from a deferred member, so that the document's reader gives its own.
fn without_position<E: Error>(error: serde_json::Error) -> E {
    let text = error.to_string();
    E::custom(text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem))
}

fn fill<'a, T: Object<'a>, A: MapAccess<'a>>(
    mut object: T,
    mut map: A,
    cx: &mut Context,
    tag: Option<&str>,
) -> Result<T, A::Error> {
    struct Member<'c, T>(&'c mut T, &'c str, &'c mut Context);

    impl<'a, T: Object<'a>> DeserializeSeed<'a> for Member<'_, T> {
        type Value = ();

        fn deserialize<D: Deserializer<'a>>(self, de: D) -> Result<(), D::Error> {
            self.0.set(self.1, de, self.2)
        }
    }

    while let Some(name) = map.next_key_seed(BorrowedStr)? {
        if let Some(tag) = tag
            && name == "type"
        {
            if map.next_value_seed(BorrowedStr)? != tag {
                return Err(Error::duplicate_field("type"));
            }
            continue;
        }
        let set = map.next_value_seed(Member(&mut object, &name, cx));
        set.map_err(|error| cx.failed_in(format_args!(".{name}"), error))?;
    }
    object.missing().map_or(Ok(object), |name| Err(Error::missing_field(name)))
}

pub(crate) fn read_seq<'a, T: Read<'a>, A: SeqAccess<'a>>(
    mut seq: A,
    cx: &mut Context,
) -> Result<Vec<T>, A::Error> {
    struct Item<'c, T>(&'c mut Context, PhantomData<T>);

    impl<'a, T: Read<'a>> DeserializeSeed<'a> for Item<'_, T> {
        type Value = T;

        fn deserialize<D: Deserializer<'a>>(self, de: D) -> Result<T, D::Error> {
            self.0.items += 1;
            self.0
                .passed_limit()
                .map_or_else(|| T::read(de, self.0), |limit| Err(Error::custom(limit)))
        }
    }

    cx.nested(|cx| {
        let mut items = Vec::new();
        loop {
            match seq.next_element_seed(Item(cx, PhantomData)) {
                Ok(Some(item)) => items.push(item),
                Ok(None) => return Ok(items),
                Err(error) => return Err(cx.failed_in(format_args!("[{}]", items.len()), error)),
            }
        }
    })
}

pub(crate) fn read_nullable<'a, T: Read<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
) -> Result<Option<T>, D::Error> {
    Nullable(cx, PhantomData).deserialize(de)
}

struct Nullable<'c, T>(&'c mut Context, PhantomData<T>);

impl<'a, T: Read<'a>> DeserializeSeed<'a> for Nullable<'_, T> {
    type Value = Option<T>;

    fn deserialize<D: Deserializer<'a>>(self, de: D) -> Result<Option<T>, D::Error> {
        de.deserialize_option(self)
    }
}

impl<'a, T: Read<'a>> Visitor<'a> for Nullable<'_, T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'a>>(self, de: D) -> Result<Option<T>, D::Error> {
        T::read(de, self.0).map(Some)
    }
}

/// A string that is borrowed unless it has escapes.
pub(crate) struct BorrowedStr;

impl<'a> DeserializeSeed<'a> for BorrowedStr {
    type Value = Cow<'a, str>;

    fn deserialize<D: Deserializer<'a>>(self, de: D) -> Result<Self::Value, D::Error> {
        de.deserialize_str(self)
    }
}

impl<'a> Visitor<'a> for BorrowedStr {
    type Value = Cow<'a, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(text.to_owned()))
    }
}

impl<'a> Read<'a> for Cow<'a, str> {
    fn read<D: Deserializer<'a>>(de: D, _: &mut Context) -> Result<Self, D::Error> {
        BorrowedStr.deserialize(de)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    fn read<D: Deserializer<'a>>(de: D, cx: &mut Context) -> Result<Self, D::Error> {
        T::read(de, cx).map(Some)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Vec<T> {
    fn read<D: Deserializer<'a>>(de: D, cx: &mut Context) -> Result<Self, D::Error> {
        struct Items<'c, T>(&'c mut Context, PhantomData<T>);

        impl<'a, T: Read<'a>> Visitor<'a> for Items<'_, T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'a>>(self, seq: A) -> Result<Vec<T>, A::Error> {
                read_seq(seq, self.0)
            }
        }

        de.deserialize_seq(Items(cx, PhantomData))
    }
}

impl<'a, T: Object<'a> + Clone> Object<'a> for Arc<T> {
    fn blank() -> Self {
        Self::new(T::blank())
    }

    fn set<D: Deserializer<'a>>(
        &mut self,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error> {
        Self::make_mut(self).set(name, value, cx)
    }

    fn missing(&self) -> Option<&'static str> {
        T::missing(self)
    }
}

macro_rules! read_by_serde {
    ($($leaf:ty),*) => {$(
        impl<'a> Read<'a> for $leaf {
            fn read<D: Deserializer<'a>>(de: D, _: &mut Context) -> Result<Self, D::Error> {
                Self::deserialize(de)
            }
        }
    )*};
}

read_by_serde!(String, bool, u64, i64);
