//! The inputs and the decoding work that the comparison and the criterion benchmarks share.

pub mod inputs;
pub mod ours;
pub mod peers;
mod sink;

pub use sink::Sink;
