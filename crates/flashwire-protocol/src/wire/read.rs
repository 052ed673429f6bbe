//! JSON text to typed values.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_json::value::RawValue;

use super::{Context, Item, MAX_DEPTH, ParseError, reserve_gently};
use crate::json::{Shape, replace_lone_surrogates};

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

/// Reads a whole document with `read`.
pub(crate) fn parse<'a, T>(
    text: &'a str,
    cx: &mut Context,
    read: impl FnOnce(&mut JsonDeserializer<'a>, &mut Context) -> serde_json::Result<T>,
) -> Result<T, ParseError> {
    let mut de = JsonDeserializer::from_str(text);
    let value = read(&mut de, cx).and_then(|value| de.end().map(|()| value));
    value.map_err(|error| match Shape::of(text).depth {
        ..=MAX_DEPTH => cx.explain(&error),
        _ => ParseError::too_deep(),
    })
}

/// [`parse`] for a value that borrows nothing, and so can come from a mended copy of the text.
///
/// Languages whose strings are UTF-16 write half of a surrogate pair when they cut an emoji in two.
pub(crate) fn parse_owned<T>(
    text: &str,
    read: impl Fn(&mut JsonDeserializer<'_>, &mut Context) -> serde_json::Result<T>,
) -> Result<T, ParseError> {
    parse(text, &mut Context::default(), &read).or_else(|error| {
        parse(&replace_lone_surrogates(text).ok_or(error)?, &mut Context::default(), &read)
    })
}

type JsonDeserializer<'a> = serde_json::Deserializer<serde_json::de::StrRead<'a>>;

/// Refuses a string without quoting it. serde would quote all of it, at up to six times its size.
macro_rules! refuse_strings {
    () => {
        fn visit_str<E: Error>(self, _: &str) -> Result<Self::Value, E> {
            Err(E::invalid_type(Unexpected::Other("string"), &self))
        }
    };
}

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

        refuse_strings!();

        fn visit_map<A: MapAccess<'a>>(self, map: A) -> Result<T, A::Error> {
            fill(T::blank(), map, self.0, None)
        }
    }

    cx.nested(|cx| de.deserialize_any(Untagged(cx, PhantomData)))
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

        refuse_strings!();

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<T, A::Error> {
            let Self(cx, fallback, _) = self;
            // Members that come before the `type` wait as slices of the text, uncopied.
            let mut deferred = Vec::new();
            let mut tag = None;
            while let Some(name) = map.next_key_seed(BorrowedStr)? {
                if name != "type" {
                    if deferred.len() >= 64 {
                        cx.count(Item::Other)?;
                    }
                    deferred.push((name, map.next_value::<&RawValue>()?));
                    continue;
                }
                let read = map.next_value_seed(Nullable::<Cow<'a, str>>(cx, PhantomData));
                tag = read.map_err(|error| cx.failed_in_member("type", error))?;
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

    cx.count(Item::TaggedObject)?;
    cx.nested(|cx| de.deserialize_any(ByType(cx, fallback, PhantomData)))
}

/// Sets one member of `object` from its JSON text.
pub(crate) fn set_raw<'a>(
    object: &mut impl Object<'a>,
    name: &str,
    value: &'a str,
    cx: &mut Context,
) -> serde_json::Result<()> {
    let set = object.set(name, &mut JsonDeserializer::from_str(value), cx);
    set.map_err(|error| cx.failed_in_member(name, error))
}

/// Drops a position that counts from a deferred member, so that the document's reader gives its own.
fn without_position<E: Error>(error: serde_json::Error) -> E {
    let text = error.to_string();
    E::custom(text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem))
}

pub(super) fn fill<'a, T: Object<'a>, A: MapAccess<'a>>(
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
        set.map_err(|error| cx.failed_in_member(&name, error))?;
    }
    object.missing().map_or(Ok(object), |name| Err(Error::missing_field(name)))
}

pub(crate) fn read_seq<'a, T: Read<'a>, A: SeqAccess<'a>>(
    mut seq: A,
    cx: &mut Context,
    item: Item,
) -> Result<Vec<T>, A::Error> {
    struct Element<'c, T>(&'c mut Context, Item, PhantomData<T>);

    impl<'a, T: Read<'a>> DeserializeSeed<'a> for Element<'_, T> {
        type Value = T;

        fn deserialize<D: Deserializer<'a>>(self, de: D) -> Result<T, D::Error> {
            self.0.count(self.1)?;
            T::read(de, self.0)
        }
    }

    cx.nested(|cx| {
        let mut items = Vec::new();
        loop {
            match seq.next_element_seed(Element(cx, item, PhantomData)) {
                Ok(Some(item)) => {
                    reserve_gently(&mut items);
                    items.push(item);
                }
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
        let items = read_vec(de, cx, Item::Other)?;
        items.ok_or_else(|| Error::invalid_type(Unexpected::Unit, &"an array"))
    }
}

/// Reads an array, or `null`.
pub(crate) fn read_vec<'a, T: Read<'a>, D: Deserializer<'a>>(
    de: D,
    cx: &mut Context,
    item: Item,
) -> Result<Option<Vec<T>>, D::Error> {
    struct Items<'c, T>(&'c mut Context, Item, PhantomData<T>);

    impl<'a, T: Read<'a>> Visitor<'a> for Items<'_, T> {
        type Value = Option<Vec<T>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        refuse_strings!();

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_seq<A: SeqAccess<'a>>(self, seq: A) -> Result<Self::Value, A::Error> {
            read_seq(seq, self.0, self.1).map(Some)
        }
    }

    de.deserialize_any(Items(cx, item, PhantomData))
}

macro_rules! object_behind_pointer {
    ($($pointer:ident: $get_mut:path),*) => {$(
        impl<'a, T: Object<'a> + Clone> Object<'a> for $pointer<T> {
            fn blank() -> Self {
                Self::new(T::blank())
            }

            fn set<D: Deserializer<'a>>(
                &mut self,
                name: &str,
                value: D,
                cx: &mut Context,
            ) -> Result<(), D::Error> {
                T::set($get_mut(self), name, value, cx)
            }

            fn missing(&self) -> Option<&'static str> {
                T::missing(self)
            }
        }
    )*};
}

object_behind_pointer!(Arc: Arc::make_mut, Box: AsMut::as_mut);

impl<'a> Read<'a> for String {
    fn read<D: Deserializer<'a>>(de: D, _: &mut Context) -> Result<Self, D::Error> {
        Self::deserialize(de)
    }
}

impl<'a> Read<'a> for bool {
    fn read<D: Deserializer<'a>>(de: D, _: &mut Context) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(de)?.get();
        json.parse().map_err(|_| Error::custom("invalid type, expected true or false"))
    }
}

impl<'a> Read<'a> for u64 {
    fn read<D: Deserializer<'a>>(de: D, _: &mut Context) -> Result<Self, D::Error> {
        struct Whole;

        impl Visitor<'_> for Whole {
            type Value = u64;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number, 0 or more")
            }

            refuse_strings!();

            fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
                Ok(number)
            }
        }

        de.deserialize_any(Whole)
    }
}
