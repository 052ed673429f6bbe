//! The same work, done with other published crates.

pub mod borrowed;
pub mod derived;
mod framing;
pub mod json;
pub mod owned;
pub mod partial_json;

pub use framing::Framing;
pub use json::JsonCrate;
