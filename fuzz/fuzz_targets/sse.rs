//! Any chunking gives the frames of the standard's algorithm, and loses no byte.
#![no_main]

use flashwire_fuzz::sse;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sse::matches_the_standard(bytes));
