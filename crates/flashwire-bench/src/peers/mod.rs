//! The same work, done with other published crates.

pub mod borrowed;
mod framing;
pub mod owned;
pub mod partial_json;

pub use framing::Framing;
