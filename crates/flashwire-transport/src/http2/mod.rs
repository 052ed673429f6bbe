//! HTTP/2, on h2 itself: hyper hides the budget for small frames, and event streams are made of
//! them. Streams share a connection, so that runs in a task of its own.

mod connection;
mod read_on;
mod stream;

pub(crate) use self::connection::{Connection, Slot};
pub(crate) use self::stream::{Body, send};
