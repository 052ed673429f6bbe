//! The protocol types, through their public API.

mod check;
mod classify;
mod encode;
mod events;
mod extra;
mod history;
mod lossless;
mod raw_request;
mod round_trip;
mod scrub;

fn value(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}
