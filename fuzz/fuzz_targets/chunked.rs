//! The chunked reader gives what the grammar does, at any split of its input.
#![no_main]

#[path = "../../crates/flashwire-transport/tests/it/chunked.rs"]
mod property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((size, input)) = bytes.split_first() {
        property::reads_as_the_grammar_says(input, usize::from(*size));
    }
});
