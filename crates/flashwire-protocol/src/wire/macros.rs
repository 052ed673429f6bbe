//! Declarations of the three shapes on the wire: records, tagged unions and names.

/// Declares a struct of known fields, plus an `extra` field for the rest.
///
/// Each field ends in its [`Requirement`](super::Requirement) and its name on the wire. A function
/// after `by` reads it in place of its type, and gives `None` for `null`.
macro_rules! record {
    (
        $(#[$meta:meta])*
        pub struct $name:ident $(<$lifetime:lifetime>)? {
            $(
                $(#[$field_meta:meta])*
                $vis:vis $field:ident: $type:ty = $requirement:ident($key:literal) $(by $read:path)?,
            )*
        }
        $(private $private:ident: $private_type:ty;)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Default, PartialEq)]
        pub struct $name $(<$lifetime>)? {
            $($(#[$field_meta])* $vis $field: $type,)*
            /// The members that have no field of their own.
            pub extra: $crate::Extra,
            pub(crate) presence: $crate::wire::FieldPresence,
            $(pub(crate) $private: $private_type,)?
        }

        const _: () = {
            use $crate::wire::{FieldForm, FieldPresence, MemberSink, Members, Requirement};
            use $crate::wire::{Object, OpenObject, Parser, Record};

            #[expect(non_camel_case_types)]
            enum Slot { $($field),* }

            impl $(<$lifetime>)? $name $(<$lifetime>)? {
                /// Lists the members, with `extra` standing in for the record's own.
                pub(crate) fn members_with<S: MemberSink>(
                    &self,
                    extra: &$crate::Extra,
                    tagged: bool,
                    sink: &mut S,
                ) -> Result<(), S::Error> {
                    $(
                        let $field =
                            self.presence.form(Slot::$field as u32, Requirement::$requirement, &self.$field);
                        match $field {
                            FieldForm::Value => sink.field($key, &self.$field)?,
                            FieldForm::Null if extra.get($key).is_none() => sink.member($key, &())?,
                            FieldForm::Null | FieldForm::Absent => {}
                        }
                    )*
                    extra.members_except(sink, |name| match name {
                        $($key if $field == FieldForm::Value => true,)*
                        _ => tagged && name == "type",
                    })
                }

                /// Has the member `name` written as its value, however empty that is.
                #[allow(dead_code, reason = "only the records of a reply need it")]
                pub(crate) fn mark_present(&mut self, name: &str) {
                    $(if name == $key { self.presence.mark_present(Slot::$field as u32) })*
                }

                /// Whether the member `name` was read as absent or `null`.
                #[allow(dead_code, reason = "only the events of a block need it")]
                #[inline]
                pub(crate) fn was_left_out(&self, name: &str) -> bool {
                    $(name == $key && !self.presence.has_value(Slot::$field as u32))||*
                }
            }

            impl<'a> Object<'a> for $name $(<$lifetime>)? {
                #[inline]
                fn from_members(object: OpenObject<'_>, parser: &mut Parser<'a>) -> $crate::wire::Result<Self> {
                    let mut record = Self::default();
                    object.fill(&mut record, parser)?;
                    Ok(record)
                }
            }

            impl<'a> Record<'a> for $name $(<$lifetime>)? {
                const NAMES: &'static [&'static str] = &[$($key),*];

                #[inline(always)]
                fn take_name(json: &mut flashwire_json::Reader<'a>) -> Option<usize> {
                    $(if json.take(concat!('"', $key, "\":")) { return Some(Slot::$field as usize) })*
                    None
                }

                #[inline(always)]
                fn read_field(&mut self, slot: usize, parser: &mut Parser<'a>) -> $crate::wire::Result<()> {
                    $(if slot == Slot::$field as usize {
                        $crate::wire::read_field!(self.$field, slot, parser, $requirement $(by $read)?);
                        return Ok(());
                    })*
                    unreachable!("a slot is that of a field")
                }

                fn extra_mut(&mut self) -> &mut $crate::Extra {
                    &mut self.extra
                }

                #[inline(always)]
                fn mark_all_absent(&mut self) {
                    self.presence = FieldPresence::ALL_ABSENT;
                }

                #[inline(always)]
                fn missing(&self) -> Option<&'static str> {
                    $(
                        if Requirement::$requirement == Requirement::Required
                            && self.presence.is_absent(Slot::$field as u32)
                        {
                            return Some($key);
                        }
                    )*
                    None
                }
            }

            impl $(<$lifetime>)? Members for $name $(<$lifetime>)? {
                fn members<S: MemberSink>(&self, tagged: bool, sink: &mut S) -> Result<(), S::Error> {
                    self.members_with(&self.extra, tagged, sink)
                }
            }

            impl $(<$lifetime>)? std::fmt::Debug for $name $(<$lifetime>)? {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    let mut fields = f.debug_struct(stringify!($name));
                    $(
                        let slot = Slot::$field as u32;
                        if self.presence.form(slot, Requirement::$requirement, &self.$field) == FieldForm::Value {
                            fields.field(stringify!($field), &self.$field);
                        }
                    )*
                    if !self.extra.is_empty() {
                        fields.field("extra", &self.extra);
                    }
                    fields.finish()
                }
            }
        };

        $crate::wire::object!($name $(<$lifetime>)?, |parser| $crate::wire::read_object(parser),
            #[inline]
            fn read_into(&mut self, parser: &mut $crate::wire::Parser<'a>) -> $crate::wire::Result<()> {
                $crate::wire::open_object(parser)?.fill(self, parser)
            }
        );
    };
}

/// Reads a field of a [`record`].
macro_rules! read_field {
    ($record:ident.$field:ident, $slot:ident, $parser:ident, Required) => {
        if !$record.presence.is_absent($slot as u32) {
            $record.$field = Default::default();
        }
        $crate::wire::Read::read_into(&mut $record.$field, $parser)?;
        $record.presence.mark_present($slot as u32);
    };
    ($record:ident.$field:ident, $slot:ident, $parser:ident, $requirement:ident) => {
        $record.$field =
            $record.presence.record($slot as u32, $crate::wire::read_nullable($parser)?);
    };
    ($record:ident.$field:ident, $slot:ident, $parser:ident, $requirement:ident by $read:path) => {
        $record.$field = $record.presence.record($slot as u32, $read($parser)?);
    };
}

/// Declares an enum of records that their `type` tells apart, plus `Unknown` for other types.
///
/// A function after `via` gives the record to write in place of the variant's own.
macro_rules! tagged {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident($record:ty) = $tag:literal $(via $via:path)?,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant($record),)*
            /// One of another type, with all of its members.
            Unknown($crate::Unknown),
        }

        const _: () = {
            use $crate::wire::{MemberSink, Members};

            impl $name {
                /// Its `type` on the wire.
                pub fn kind(&self) -> &str {
                    match self {
                        $(Self::$variant(_) => $tag,)*
                        Self::Unknown(unknown) => &unknown.kind,
                    }
                }

                /// The members that have no field of their own.
                pub fn extra(&self) -> &$crate::Extra {
                    match self {
                        $(Self::$variant(known) => &known.extra,)*
                        Self::Unknown(unknown) => &unknown.extra,
                    }
                }

                /// The members that have no field of their own, to change.
                pub fn extra_mut(&mut self) -> &mut $crate::Extra {
                    match self {
                        $(Self::$variant(known) => &mut known.extra,)*
                        Self::Unknown(unknown) => &mut unknown.extra,
                    }
                }
            }

            impl Members for $name {
                fn members<S: MemberSink>(&self, _: bool, sink: &mut S) -> Result<(), S::Error> {
                    sink.field("type", self.kind())?;
                    match self {
                        $(Self::$variant(known) => {
                            $(let known = $via(known);)?
                            known.members(true, sink)
                        })*
                        Self::Unknown(unknown) => unknown.extra.members(true, sink),
                    }
                }
            }
        };

        $crate::wire::object!($name, |parser| {
            $crate::wire::read_tagged(parser, || None, |tag, object, parser| match tag {
                $($tag => $crate::wire::Object::from_members(object, parser).map($name::$variant),)*
                _ => $crate::Unknown::read(tag, object, parser).map($name::Unknown),
            })
        });
    };
}

/// Declares an open enum of strings.
macro_rules! names {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
            /// Any other value. Make one with `From<&str>`, which knows the named ones.
            Other(String),
        }

        impl $name {
            /// Its name on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    _ => Self::Other(text.to_owned()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl<'a> $crate::wire::Read<'a> for $name {
            fn read(parser: &mut $crate::wire::Parser<'a>) -> $crate::wire::Result<Self> {
                std::borrow::Cow::read(parser).map(|text| Self::from(&*text))
            }
        }

        impl $crate::wire::Write for $name {
            fn write(&self, out: &mut $crate::wire::JsonWriter) {
                self.as_str().write(out);
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        $crate::wire::deserialize!($name);
    };
}

/// Makes a value of a type that has `Members`, given how to read it.
macro_rules! object {
    ($name:ident $(<$lifetime:lifetime>)?, |$parser:ident| $read:expr $(, $($more:tt)*)?) => {
        impl<'a> $crate::wire::Read<'a> for $name $(<$lifetime>)? {
            #[inline]
            fn read($parser: &mut $crate::wire::Parser<'a>) -> $crate::wire::Result<Self> {
                $read
            }
            $($($more)*)?
        }

        impl $(<$lifetime>)? $crate::wire::Write for $name $(<$lifetime>)? {
            fn write(&self, out: &mut $crate::wire::JsonWriter) {
                out.object(|out| $crate::wire::Members::members(self, false, out));
            }
        }

        impl $(<$lifetime>)? serde::Serialize for $name $(<$lifetime>)? {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::wire::serialize_members(self, serializer)
            }
        }

        $crate::wire::deserialize!($name $(<$lifetime>)?);
    };
}

/// Implements `Deserialize` by way of the value's text. A type that borrows gives its owned form.
macro_rules! deserialize {
    ($name:ident) => {
        $crate::wire::deserialize!($name, $name, std::convert::identity);
    };
    ($name:ident <$lifetime:lifetime>) => {
        $crate::wire::deserialize!($name<'_>, $name, $name::into_owned);
    };
    ($type:ty, $name:ident, $own:path) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(de: D) -> Result<Self, D::Error> {
                let raw = $crate::json::raw_value(de)?;
                let value = $crate::wire::from_json::<$name>(raw.get()).map($own);
                value.map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Gives types the direct way to and from JSON text.
macro_rules! json_text {
    ($($name:ident),*) => {$(
        impl $name {
            /// Reads JSON text. Half of a surrogate pair in a text becomes U+FFFD.
            ///
            /// # Errors
            ///
            /// Fails on invalid JSON, and names a field that is missing or of the wrong type.
            pub fn from_json(text: &str) -> Result<Self, $crate::ParseError> {
                $crate::wire::from_json(text)
            }

            /// Writes compact JSON text, on one line.
            pub fn to_json(&self) -> String {
                $crate::wire::to_json(self)
            }
        }
    )*};
}

pub(crate) use {deserialize, json_text, names, object, read_field, record, tagged};
