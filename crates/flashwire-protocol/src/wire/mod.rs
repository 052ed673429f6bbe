//! "Known fields plus the rest", written once for every type.
//!
//! Reading always runs on the JSON core's reader. A type's public `Deserialize` first takes the
//! value's text, which is the only place that meets a deserializer.

mod budget;
pub(crate) mod lenient;
mod macros;
mod parse_error;
mod parser;
mod presence;
mod read;
mod write;

pub(crate) use budget::{Item, MemoryBudget};
pub use flashwire_json::MAX_DEPTH;
pub(crate) use macros::{deserialize, json_text, names, object, read_field, record, tagged};
pub use parse_error::ParseError;
pub(crate) use parser::{Parser, Result, from_json};
pub(crate) use presence::{FieldForm, FieldPresence, Requirement};
pub(crate) use read::{
    Object, OpenObject, Read, Record, open_object, read_array, read_nullable, read_number,
    read_object, read_tagged,
};
pub(crate) use write::{JsonWriter, MemberSink, Members, Write, serialize_members, to_json};

/// Makes room for one more item. A long list grows by a quarter, since doubling could take twice
/// the memory that it needs.
pub(crate) fn reserve_gently<T>(items: &mut Vec<T>) {
    if items.len() == items.capacity() && items.len() >= 64 {
        items.reserve_exact(items.len() / 4);
    }
}
