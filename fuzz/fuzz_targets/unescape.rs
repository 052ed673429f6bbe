//! The unescaper and the `unsafe` code under it, against serde_json and the standard library.
#![no_main]

use flashwire_fuzz::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| json::unescapes_as_serde_json(bytes));
