//! No panic, one result by every route, and a message within its limits.
#![no_main]

use flashwire_fuzz::{messages, script};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| messages::accumulates_consistently(&script::body(
    bytes
)));
