//! Tests of the decoder, through its public API.

mod bodies;
mod building;
mod endings;
mod limits;
mod live;
mod memory;
#[cfg(feature = "http-body")]
mod metered_body;
mod oddities;
mod partial_json;
mod properties;
mod seeded;
mod sse;
#[cfg(feature = "stream")]
mod stream;
mod wire;
mod work;
mod writer;
