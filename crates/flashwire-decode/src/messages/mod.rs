//! Everything that knows the Messages protocol.

pub(crate) mod accumulator;
pub(crate) mod anomaly;
pub(crate) mod decoder;
pub(crate) mod error;
mod head;
pub(crate) mod limits;
pub(crate) mod message_decoder;
pub(crate) mod meter;
mod piece;
mod progress;
mod repair;
#[cfg(feature = "stream")]
pub(crate) mod stream;
pub(crate) mod watcher;
