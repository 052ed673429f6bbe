//! No input takes more than ten times its size, however often a part of it is repeated.
#![no_main]

use flashwire_fuzz::{memory, script};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let wire = memory::flood(&script::body(bytes), 1 << 20);
    memory::stays_within_ten_times(&wire);
});
