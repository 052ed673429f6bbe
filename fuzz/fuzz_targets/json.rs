//! The reader, the escaper and the vector code under them, against serde_json and the standard library.
#![no_main]

#[path = "../../crates/flashwire-json/tests/it/properties.rs"]
mod properties;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| properties::agrees_with_serde_json(bytes));
