use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserializer;

use crate::Json;
use crate::wire::{Context, Members, Object, Read, Sink, json_text, object, read_object};

/// The members of an object that have no field of their own.
///
/// They are written after the typed fields, sorted by name. A member is left out when a typed
/// field of the same name is written, so no key appears twice. Cloning is cheap, and an empty set
/// allocates nothing.
#[derive(Clone, Default)]
pub struct Extra(Option<Arc<BTreeMap<Box<str>, Json>>>);

impl Extra {
    /// No members.
    #[inline]
    pub const fn new() -> Self {
        Self(None)
    }

    /// Whether there are no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|members| members.is_empty())
    }

    /// The member called `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.as_ref()?.get(name)
    }

    /// Sets a member, and returns the value that it had.
    pub fn insert(&mut self, name: &str, value: impl Into<Json>) -> Option<Json> {
        Arc::make_mut(self.0.get_or_insert_default()).insert(name.into(), value.into())
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        Arc::make_mut(self.0.as_mut()?).remove(name)
    }

    /// The members, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().flat_map(|members| members.iter()).map(|(name, value)| (&**name, value))
    }

    /// Lays `newer`'s members over these. A `null` erases nothing.
    pub fn overlay(&mut self, newer: &Self) {
        for (name, value) in newer.iter() {
            if self.get(name).is_none_or(|old| !value.is_null() && old != value) {
                self.insert(name, value.clone());
            }
        }
    }

    pub(crate) fn members_except<S: Sink>(
        &self,
        sink: &mut S,
        written: impl Fn(&str) -> bool,
    ) -> Result<(), S::Error> {
        let mut rest = self.iter().filter(|(name, _)| !written(name));
        rest.try_for_each(|(name, value)| sink.member(name, value))
    }
}

impl PartialEq for Extra {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Extra {}

impl fmt::Debug for Extra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut members = f.debug_map();
        for (name, value) in self.iter() {
            match name {
                // It holds the servers' access tokens.
                "mcp_servers" => members.entry(&name, &format_args!("..")),
                _ => members.entry(&name, value),
            };
        }
        members.finish()
    }
}

impl<'a> Object<'a> for Extra {
    fn blank() -> Self {
        Self::new()
    }

    fn set<D: Deserializer<'a>>(
        &mut self,
        name: &str,
        value: D,
        cx: &mut Context,
    ) -> Result<(), D::Error> {
        self.insert(name, Json::read(value, cx)?);
        Ok(())
    }
}

impl Members for Extra {
    fn members<S: Sink>(&self, tagged: bool, sink: &mut S) -> Result<(), S::Error> {
        self.members_except(sink, |name| tagged && name == "type")
    }
}

object!(Extra, |de, cx| read_object(de, cx));
json_text!(Extra);
