//! The fast path gives the general parser's events, at any chunking.
#![no_main]

use flashwire_fuzz::{messages, script};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| messages::fast_path_matches_general(&script::body(
    bytes
)));
