//! The mock, as a client sees it.

mod answers;
mod endpoints;
mod faults;
mod server;
mod support;
#[cfg(feature = "tls")]
mod tls;
