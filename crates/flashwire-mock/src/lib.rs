#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod activity;
mod answer;
mod builder;
mod connection;
mod endpoints;
mod failure;
mod mock;
mod playback;
mod rate;
mod received;
mod recording;
mod render;
mod reply;
mod schema;
mod service;
#[cfg(feature = "tls")]
mod tls;
mod upload;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use builder::Builder;
pub use failure::{Envelope, Failure};
pub use mock::Mock;
pub use received::Received;
pub use reply::Reply;

/// What the id of every message that the mock makes up starts with.
pub const ID_PREFIX: &str = "mock-";

/// Locks in spite of poison: a panic in a caller's function should fail one request, not all.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
