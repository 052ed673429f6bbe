//! The properties that the decoder's tests run on seeded input, for the fuzz targets to share.

#[path = "../crates/flashwire-decode/tests/it/properties/mod.rs"]
mod properties;

pub use properties::{json, memory, messages, script, sse};
