#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod answer;
mod builder;
mod connection;
mod endpoints;
mod failure;
mod link;
mod mock;
mod playback;
mod rate;
mod received;
mod render;
mod reply;
mod schema;
mod service;
#[cfg(feature = "tls")]
mod tls;
mod upload;

pub use builder::Builder;
pub use failure::{Envelope, Failure};
pub use mock::Mock;
pub use received::Received;
pub use reply::Reply;

/// What the id of every message that the mock makes up starts with.
pub const ID_PREFIX: &str = "mock-";
