//! Whatever parses is written as JSON that parses to the same value, and is then written the same.
#![no_main]

use flashwire_protocol::{Block, Event, Json, Message, Request};

macro_rules! round_trip {
    ($text:expr, $($type:ident),*) => {$(
        if let Ok(value) = $type::from_json($text) {
            let json = value.to_json();
            assert!(!json.contains(['\n', '\r']));
            let again = $type::from_json(&json).unwrap();
            assert_eq!(again.to_json(), json);
            assert_eq!(serde_json::to_string(&value).unwrap(), json);
            // An error's message may be its whole body, which is written without its spaces.
            if !format!("{value:?}").starts_with("Error(") {
                assert_eq!(again, value);
            }
        }
    )*};
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip!(text, Request, Message, Block, Event);
    let json = text.parse::<Json>();
    let is_valid = serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok();
    // Text that nests too deep is refused there, whether or not the rest of it is valid.
    if !json.as_ref().is_err_and(|error| error.is_past_limit()) {
        assert_eq!(json.is_ok(), is_valid);
    }
    if let Ok(json) = json {
        let value = |text| serde_json::from_str::<serde_json::Value>(text).ok();
        assert_eq!(value(json.as_str()), value(text));
    }
});
