//! Verdict and value are serde_json's, and previews only grow.
#![no_main]

use flashwire_fuzz::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| json::matches_serde_json(bytes));
