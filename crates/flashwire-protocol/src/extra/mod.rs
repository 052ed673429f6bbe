mod table;

use std::fmt;
use std::sync::Arc;

use self::table::Table;
use crate::json::Peek;
use crate::wire::{
    self, Item, MemberSink, Members, Object, OpenObject, Parser, json_text, object, read_object,
};
use crate::{Json, JsonRef};

/// The members of an object that have no field of their own.
///
/// They are written after the typed fields, sorted by name. A member is left out when a typed
/// field of the same name is written, so no key appears twice. Cloning is cheap, and an empty set
/// allocates nothing.
///
/// ```
/// # use flashwire_protocol::Extra;
/// let mut extra = Extra::new();
/// extra.insert("seed", serde_json::json!(7));
/// assert_eq!(extra.get("seed").unwrap().deserialize_into::<u64>()?, 7);
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Extra(Option<Arc<Table>>);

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
    pub fn get(&self, name: &str) -> Option<JsonRef<'_>> {
        self.0.as_ref()?.get(name).map(JsonRef)
    }

    /// Sets a member, and returns the value that it had.
    ///
    /// # Panics
    ///
    /// Panics if the members would take more than 4 GiB.
    pub fn insert(&mut self, name: &str, value: impl Into<Json>) -> Option<Json> {
        let replaced = self.get(name).map(Json::from);
        self.put(name, JsonRef(value.into().as_str()));
        replaced
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let removed = self.get(name)?.into();
        self.table().remove(name);
        Some(removed)
    }

    /// The members, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, JsonRef<'_>)> {
        let members = self.0.iter().flat_map(|members| members.iter());
        members.map(|(name, value)| (name, JsonRef(value)))
    }

    /// Lays `newer`'s members over these. A `null` erases nothing.
    pub fn overlay(&mut self, newer: &Self) {
        if self.is_empty() {
            return self.clone_from(newer);
        }
        for (name, value) in newer.iter() {
            if self.get(name).is_none_or(|old| !value.is_null() && old != value) {
                self.put(name, value);
            }
        }
    }

    pub(crate) fn put(&mut self, name: &str, value: JsonRef<'_>) {
        self.table().insert(name, value.as_str()).expect(TOO_LARGE);
    }

    #[inline]
    pub(crate) fn peek(&self, name: &str) -> Peek<'_> {
        Peek::new(self.get(name).map_or("", JsonRef::as_str))
    }

    /// Reads the value of the member `name`.
    pub(crate) fn read_member(&mut self, name: &str, parser: &mut Parser<'_>) -> wire::Result<()> {
        let json = parser.free_form()?;
        let len = name.len() + json.len() + r#""":,"#.len();
        parser.count(Item::UnknownMember { is_first: self.0.is_none(), len })?;
        self.table().insert(name, &json).ok_or_else(|| parser.invalid(TOO_LARGE))
    }

    fn table(&mut self) -> &mut Table {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    pub(crate) fn members_except<S: MemberSink>(
        &self,
        sink: &mut S,
        written: impl Fn(&str) -> bool,
    ) -> Result<(), S::Error> {
        let mut rest = self.iter().filter(|(name, _)| !written(name));
        rest.try_for_each(|(name, value)| sink.member(name, &value))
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
                _ => members.entry(&name, &value),
            };
        }
        members.finish()
    }
}

impl Object<'_> for Extra {
    #[inline]
    fn from_members(object: OpenObject<'_>, parser: &mut Parser<'_>) -> wire::Result<Self> {
        object.fill_extra(None, |_| Ok(()), parser)
    }
}

impl Members for Extra {
    fn members<S: MemberSink>(&self, tagged: bool, sink: &mut S) -> Result<(), S::Error> {
        self.members_except(sink, |name| tagged && name == "type")
    }
}

object!(Extra, |parser| read_object(parser));
json_text!(Extra);

const TOO_LARGE: &str = "unknown members cannot take more than 4 GiB";
