#![cfg_attr(feature = "messages", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "messages"), doc = "Server-sent events and partial JSON, with no I/O.")]
#![forbid(unsafe_code)]

#[cfg(feature = "messages")]
mod messages;
pub mod partial_json;
pub mod sse;

#[cfg(feature = "http-body")]
pub use messages::metered_body::MeteredBody;
#[cfg(feature = "stream")]
pub use messages::stream::{EventStream, StreamError};
#[cfg(feature = "messages")]
pub use messages::{
    accumulator::{Accumulator, Decoded},
    anomaly::Anomaly,
    decoder::Decoder,
    error::Error,
    limits::Limits,
    message_decoder::MessageDecoder,
    meter::Meter,
    reading::{Ending, Reading},
    watcher::{LiveCall, ToolWatcher},
};

const BOM: &[u8] = "\u{feff}".as_bytes();
