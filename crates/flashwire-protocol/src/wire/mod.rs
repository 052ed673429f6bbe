//! "Known fields plus the rest", written once for every type.
//!
//! Reading always runs on serde_json's reader over a `&str`, in one pass, so raw values can be
//! borrowed. A type's public `Deserialize` first takes the text as a [`Json`](crate::Json), which
//! is the only place that meets other deserializers.

mod macros;
mod parse_error;
mod read;
mod spelling;
mod write;

pub(crate) use macros::{deserialize, json_text, names, object, record, tagged};
pub use parse_error::ParseError;
pub(crate) use read::{
    BorrowedStr, Context, Object, Read, Tagged, parse, read_nullable, read_object, read_seq,
    read_tagged, set_raw,
};
pub(crate) use spelling::{Form, Presence, Spelling};
pub(crate) use write::{Members, Sink, Write, Writer, is_plain, serialize_members, to_json};

/// The deepest nesting of arrays and objects that is read.
pub const MAX_DEPTH: usize = 127;
