//! JSON text to typed values.

use std::borrow::Cow;
use std::sync::Arc;

use flashwire_json::{Kind, Reader};

use super::{Item, Parser, Result, reserve_gently};
use crate::Extra;

/// A value that can be read from JSON text that lives for `'a`.
pub(crate) trait Read<'a>: Sized {
    fn read(parser: &mut Parser<'a>) -> Result<Self>;

    /// Reads into a default value. A record does so in place, since it is large to move.
    #[inline(always)]
    fn read_into(&mut self, parser: &mut Parser<'a>) -> Result<()> {
        *self = Self::read(parser)?;
        Ok(())
    }
}

/// A value that is made from the members of an object.
pub(crate) trait Object<'a>: Sized {
    fn from_members(object: OpenObject<'_>, parser: &mut Parser<'a>) -> Result<Self>;
}

/// An object with known fields, each of which has a slot, and [`Extra`] for the rest.
pub(crate) trait Record<'a> {
    /// The fields' names on the wire, by slot.
    const NAMES: &'static [&'static str];

    /// Takes the next name and its colon if they are a field's, written as usual. Gives its slot.
    fn take_name(json: &mut Reader<'a>) -> Option<usize>;

    fn read_field(&mut self, slot: usize, parser: &mut Parser<'a>) -> Result<()>;

    fn extra_mut(&mut self) -> &mut Extra;

    fn mark_all_absent(&mut self);

    /// A required field that has not been read.
    fn missing(&self) -> Option<&'static str>;
}

/// An object that has been entered, and whose members are yet to be read.
#[derive(Clone, Copy)]
pub(crate) struct OpenObject<'t> {
    has_more: bool,
    /// Its `type`, if that has decided what it is read as.
    tag: Option<&'t str>,
    /// Where that member is, if it is still to be passed.
    tag_place: Option<Place>,
}

/// The offsets of a member's start and end.
type Place = (usize, usize);

impl OpenObject<'_> {
    /// Reads the members into the fields of `record`.
    #[inline(always)]
    pub(crate) fn fill<'a, R: Record<'a>>(
        mut self,
        record: &mut R,
        parser: &mut Parser<'a>,
    ) -> Result<()> {
        record.mark_all_absent();
        while self.has_more {
            let slot = match R::take_name(&mut parser.json) {
                Some(slot) => Some(slot),
                None => self.read_unless_named(R::NAMES, record.extra_mut(), parser)?,
            };
            if let Some(slot) = slot {
                record.read_field(slot, parser).map_err(|error| error.in_member(R::NAMES[slot]))?;
            }
            self.has_more = parser.json.next_member()?;
        }
        parser.leave();
        let missing = record.missing();
        missing.map_or(Ok(()), |name| Err(parser.invalid(format_args!("missing field `{name}`"))))
    }

    /// Reads the members into `extra`, but for the one called `name`, which `read` reads.
    #[inline(always)]
    pub(crate) fn fill_extra<'a>(
        mut self,
        name: Option<&str>,
        mut read: impl FnMut(&mut Parser<'a>) -> Result<()>,
        parser: &mut Parser<'a>,
    ) -> Result<Extra> {
        let mut extra = Extra::new();
        while self.has_more {
            if self.read_unless_named(name.as_slice(), &mut extra, parser)?.is_some() {
                read(parser).map_err(|error| error.in_member(name.unwrap_or_default()))?;
            }
            self.has_more = parser.json.next_member()?;
        }
        parser.leave();
        Ok(extra)
    }

    /// Reads a name, and gives its place in `names`. If it has none, this reads the value too.
    fn read_unless_named(
        self,
        names: &[&str],
        extra: &mut Extra,
        parser: &mut Parser<'_>,
    ) -> Result<Option<usize>> {
        if let Some((start, end)) = self.tag_place
            && start == parser.json.offset()
            && !names.contains(&"type")
        {
            parser.json.seek(end);
            return Ok(None);
        }
        let name = parser.json.name()?;
        let slot = names.iter().position(|known| *known == name);
        match (slot, self.tag) {
            (Some(_), _) => {}
            (None, Some(tag)) if name == "type" => {
                if read_type(parser)?.is_some_and(|again| again != tag) {
                    return Err(parser.invalid("duplicate field `type`"));
                }
            }
            (None, _) => {
                extra.read_member(&name, parser).map_err(|error| error.in_member(&name))?
            }
        }
        Ok(slot)
    }
}

#[inline(always)]
pub(crate) fn read_object<'a, T: Object<'a>>(parser: &mut Parser<'a>) -> Result<T> {
    T::from_members(open_object(parser)?, parser)
}

#[inline(always)]
pub(crate) fn open_object(parser: &mut Parser<'_>) -> Result<OpenObject<'static>> {
    parser.enter(Kind::Object, "an object")?;
    Ok(OpenObject { has_more: parser.json.first_member()?, tag: None, tag_place: None })
}

/// Reads an object whose `type` decides what `read` makes of it. One without a `type` is of the
/// `fallback` type, or an error.
#[inline(always)]
pub(crate) fn read_tagged<'a, T>(
    parser: &mut Parser<'a>,
    fallback: impl FnOnce() -> Option<Cow<'a, str>>,
    read: impl FnOnce(&str, OpenObject<'_>, &mut Parser<'a>) -> Result<T>,
) -> Result<T> {
    parser.count(Item::TaggedObject)?;
    parser.enter(Kind::Object, "an object with a `type`")?;
    let mut has_more = parser.json.first_member()?;
    let (mut tag, mut tag_place) = (None, None);
    if has_more && parser.json.take(r#""type":"#) {
        tag = read_type(parser)?;
        has_more = parser.json.next_member()?;
    } else if has_more {
        (tag, tag_place) = look_ahead_for_type(parser)?.unzip();
    }
    let tag = tag.or_else(fallback).ok_or_else(|| parser.invalid("missing field `type`"))?;
    read(&tag, OpenObject { has_more, tag: Some(&tag), tag_place }, parser)
}

/// Skips members up to the `type`, and comes back. That is quicker than keeping them.
fn look_ahead_for_type<'a>(parser: &mut Parser<'a>) -> Result<Option<(Cow<'a, str>, Place)>> {
    let start = parser.json.offset();
    let tag = loop {
        let member = parser.json.offset();
        let name = parser.json.name()?;
        if name == "type" {
            break read_type(parser)?.map(|tag| (tag, (member, parser.json.offset())));
        }
        parser.json.skip().map_err(|error| super::ParseError::from(error).in_member(&name))?;
        if !parser.json.next_member()? {
            break None;
        }
    };
    parser.json.seek(start);
    Ok(tag)
}

#[inline(always)]
fn read_type<'a>(parser: &mut Parser<'a>) -> Result<Option<Cow<'a, str>>> {
    read_nullable(parser).map_err(|error| error.in_member("type"))
}

/// Reads a value, or `None` for `null`.
#[inline(always)]
pub(crate) fn read_nullable<'a, T: Read<'a>>(parser: &mut Parser<'a>) -> Result<Option<T>> {
    if parser.json.null() { Ok(None) } else { T::read(parser).map(Some) }
}

/// Reads an array, and counts each element as an `item`.
pub(crate) fn read_array<'a, T: Read<'a>>(parser: &mut Parser<'a>, item: Item) -> Result<Vec<T>> {
    parser.enter(Kind::Array, "an array")?;
    let mut items = Vec::new();
    let mut has_more = parser.json.first_item()?;
    while has_more {
        parser.count(item)?;
        reserve_gently(&mut items);
        items.push(T::read(parser).map_err(|error| error.in_item(items.len()))?);
        has_more = parser.json.next_item()?;
    }
    parser.leave();
    Ok(items)
}

impl<'a, T: Read<'a>> Read<'a> for Vec<T> {
    fn read(parser: &mut Parser<'a>) -> Result<Self> {
        read_array(parser, Item::Other)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    #[inline(always)]
    fn read(parser: &mut Parser<'a>) -> Result<Self> {
        T::read(parser).map(Some)
    }
}

impl<'a> Read<'a> for Cow<'a, str> {
    #[inline(always)]
    fn read(parser: &mut Parser<'a>) -> Result<Self> {
        parser.expect(Kind::String, "a string")?;
        Ok(parser.json.string()?)
    }
}

impl Read<'_> for String {
    #[inline]
    fn read(parser: &mut Parser<'_>) -> Result<Self> {
        Cow::read(parser).map(Cow::into_owned)
    }
}

impl Read<'_> for bool {
    fn read(parser: &mut Parser<'_>) -> Result<Self> {
        parser.expect(Kind::Bool, "true or false")?;
        Ok(parser.json.skip()? == "true")
    }
}

impl Read<'_> for u64 {
    #[inline]
    fn read(parser: &mut Parser<'_>) -> Result<Self> {
        let integer = parser.json.small_integer();
        integer.map_or_else(
            || read_number(parser, "a whole number, 0 or more", |it| it.parse().ok()),
            Ok,
        )
    }
}

/// Reads a number that `parse` takes the text of.
pub(crate) fn read_number<T>(
    parser: &mut Parser<'_>,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T> {
    let start = parser.json.offset();
    parse(parser.json.skip()?).ok_or_else(|| {
        parser.json.seek(start);
        parser.wrong_type(expected)
    })
}

impl<'a, T: Record<'a> + Default> Object<'a> for Arc<T> {
    fn from_members(object: OpenObject<'_>, parser: &mut Parser<'a>) -> Result<Self> {
        let mut record = Self::default();
        object.fill(Self::get_mut(&mut record).expect("it is not shared yet"), parser)?;
        Ok(record)
    }
}

impl<'a, T: Object<'a>> Object<'a> for Box<T> {
    #[inline(always)]
    fn from_members(object: OpenObject<'_>, parser: &mut Parser<'a>) -> Result<Self> {
        T::from_members(object, parser).map(Self::new)
    }
}
