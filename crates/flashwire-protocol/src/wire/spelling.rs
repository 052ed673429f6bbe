//! How a record's empty fields were written, so that they are written the same way again.

use serde::Deserializer;

use super::{Context, Read, read_nullable};

/// What a record accepts in place of a field's value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// Nothing.
    Required,
    /// `null` or no member, read as the empty value.
    Lenient,
    /// `null` or no member, read as `None`.
    Optional,
}

/// How a field is to be written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Value,
    Null,
    Absent,
}

/// One bit for each field of a record.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spelling {
    absent: u32,
    null: u32,
}

impl Spelling {
    pub(crate) const ALL_ABSENT: Self = Self { absent: u32::MAX, null: 0 };

    pub(crate) fn read<'a, T: Read<'a> + Default, D: Deserializer<'a>>(
        &mut self,
        slot: u32,
        presence: Presence,
        de: D,
        cx: &mut Context,
    ) -> Result<T, D::Error> {
        self.spell_out(slot);
        if presence == Presence::Required {
            return T::read(de, cx);
        }
        let value = read_nullable(de, cx)?;
        self.null |= u32::from(value.is_none()) << slot;
        Ok(value.unwrap_or_default())
    }

    pub(crate) fn spell_out(&mut self, slot: u32) {
        self.absent &= !(1 << slot);
        self.null &= !(1 << slot);
    }

    pub(crate) fn is_absent(self, slot: u32) -> bool {
        self.absent >> slot & 1 == 1
    }

    #[inline]
    pub(crate) fn form<T: Default + PartialEq>(
        self,
        slot: u32,
        presence: Presence,
        value: &T,
    ) -> Form {
        let when_empty = match presence {
            _ if self.null >> slot & 1 == 1 => Form::Null,
            Presence::Optional => Form::Absent,
            Presence::Lenient if self.is_absent(slot) => Form::Absent,
            Presence::Lenient | Presence::Required => return Form::Value,
        };
        if *value == T::default() { when_empty } else { Form::Value }
    }
}

/// Values that differ only in their spelling are equal.
impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
