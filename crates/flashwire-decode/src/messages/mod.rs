//! Everything that knows the Messages protocol.

pub(crate) mod accumulator;
pub(crate) mod anomaly;
pub(crate) mod decoder;
pub(crate) mod error;
mod excerpt;
mod header;
pub(crate) mod limits;
pub(crate) mod message_decoder;
pub(crate) mod meter;
#[cfg(feature = "http-body")]
pub(crate) mod metered_body;
pub(crate) mod reading;
mod state;
#[cfg(feature = "stream")]
pub(crate) mod stream;
mod target;
pub(crate) mod watcher;
