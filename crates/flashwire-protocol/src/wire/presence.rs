//! How a record's empty fields were written, so that they are written the same way again.

/// What a record accepts in place of a field's value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Requirement {
    /// Nothing.
    Required,
    /// `null` or no member, read as the empty value.
    Lenient,
    /// `null` or no member, read as `None`.
    Optional,
}

/// How a field is to be written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldForm {
    Value,
    Null,
    Absent,
}

/// Which fields of a record were absent, and which were `null`, with one bit for each.
#[derive(Clone, Copy, Default)]
pub(crate) struct FieldPresence {
    absent: u32,
    null: u32,
}

impl FieldPresence {
    pub(crate) const ALL_ABSENT: Self = Self { absent: u32::MAX, null: 0 };

    /// Notes that a field was read. `None` is `null`, which gives the empty value.
    #[inline]
    pub(crate) fn record<T: Default>(&mut self, slot: u32, value: Option<T>) -> T {
        self.mark_present(slot);
        self.null |= u32::from(value.is_none()) << slot;
        value.unwrap_or_default()
    }

    pub(crate) fn mark_present(&mut self, slot: u32) {
        self.absent &= !(1 << slot);
        self.null &= !(1 << slot);
    }

    pub(crate) fn is_absent(self, slot: u32) -> bool {
        self.absent >> slot & 1 == 1
    }

    pub(crate) fn has_value(self, slot: u32) -> bool {
        (self.absent | self.null) >> slot & 1 == 0
    }

    #[inline]
    pub(crate) fn form<T: Default + PartialEq>(
        self,
        slot: u32,
        requirement: Requirement,
        value: &T,
    ) -> FieldForm {
        let when_empty = match requirement {
            _ if self.null >> slot & 1 == 1 => FieldForm::Null,
            Requirement::Optional => FieldForm::Absent,
            Requirement::Lenient if self.is_absent(slot) => FieldForm::Absent,
            Requirement::Lenient | Requirement::Required => return FieldForm::Value,
        };
        if *value == T::default() { when_empty } else { FieldForm::Value }
    }
}

/// Values that differ only in how their empty fields were written are equal.
impl PartialEq for FieldPresence {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
