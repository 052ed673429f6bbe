#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod address;
mod agent;
mod attachment;
#[cfg(feature = "blocking")]
pub mod blocking;
mod builder;
pub mod bulk;
mod call;
mod client;
mod clock;
mod endpoints;
mod error;
mod exchange;
mod head;
mod key;
mod options;
mod owned;
mod pacer;
mod provider;
mod rate_limits;
mod reply;
mod retry;
mod service;
mod stream;
mod temporary;
mod trace;

pub use flashwire_decode as decode;
pub use flashwire_protocol as protocol;
#[doc(no_inline)]
pub use flashwire_protocol::{
    Block, Effort, ErrorKind, Event, MINIMAX_M3_1_FLASH, Message, Request, StopReason, ToolUse,
    Usage,
};
pub use flashwire_transport as transport;
/// The version of `http` whose header types the client takes and gives.
pub use http;
/// The version of `schemars` whose `JsonSchema` typed tools and answers implement.
#[cfg(feature = "schemars")]
pub use schemars;

#[cfg(feature = "schemars")]
pub use self::agent::Extract;
pub use self::agent::{Approval, Conversation, Outcome, Prices, Run, RunEvent, ToolOutput, Tools};
pub use self::attachment::Attachment;
pub use self::builder::ClientBuilder;
pub use self::client::Client;
pub use self::endpoints::{Balance, Credits, Model, Upload};
pub use self::error::Error;
pub use self::options::Options;
pub use self::owned::{EventStream, TextStream};
pub use self::pacer::Pacer;
pub use self::provider::{Auth, Provider};
pub use self::rate_limits::{RateLimit, RateLimits};
pub use self::reply::Reply;
pub use self::stream::MessageStream;
