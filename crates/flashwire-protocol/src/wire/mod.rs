//! "Known fields plus the rest", written once for every type.
//!
//! Reading always runs on serde_json's reader over a `&str`, in one pass, so raw values can be
//! borrowed. A type's public `Deserialize` first takes the text as a [`Json`](crate::Json), which
//! is the only place that meets other deserializers.

mod context;
pub(crate) mod lenient;
mod macros;
mod parse_error;
mod presence;
mod read;
mod write;

pub(crate) use context::{Context, Item};
pub(crate) use macros::{deserialize, json_text, names, object, read_field, record, tagged};
pub use parse_error::ParseError;
pub(crate) use presence::{FieldForm, FieldPresence, Requirement};
pub(crate) use read::{
    BorrowedStr, Object, Read, Tagged, parse, parse_owned, read_nullable, read_object, read_seq,
    read_tagged, read_vec, set_raw,
};
pub(crate) use write::{
    JsonWriter, MemberSink, Members, Write, is_plain, serialize_members, to_json,
};

/// Makes room for one more item. A long list grows by a quarter, since doubling could take twice
/// the memory that it needs.
pub(crate) fn reserve_gently<T>(items: &mut Vec<T>) {
    if items.len() == items.capacity() && items.len() >= 64 {
        items.reserve_exact(items.len() / 4);
    }
}

/// The deepest nesting of arrays and objects that is read.
pub const MAX_DEPTH: usize = 127;
