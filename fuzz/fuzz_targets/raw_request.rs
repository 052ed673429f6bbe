//! A raw request has serde_json's verdict and members, also after edits.
#![no_main]

#[path = "../../crates/flashwire-protocol/tests/it/raw_request/property.rs"]
mod property;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((body, edits)) = bytes.split_last_chunk::<4>() {
        property::agrees_with_serde_json(body, edits);
    }
});
