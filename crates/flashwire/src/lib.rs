#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Imports point one way: from these four, which use the client as any user could,
mod agent;
#[cfg(feature = "blocking")]
pub mod blocking;
pub mod bulk;
pub mod relay;

// to the client,
mod client;

// to one call,
mod call;

// to the error.
mod error;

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

#[cfg(feature = "jsonschema")]
pub use self::agent::Schema;
pub use self::agent::{
    Approval, Call, Compacted, Compaction, Control, Conversation, Ledger, Outcome, PriceList, Run,
    RunEvent, Session, SpawnedRun, Tally, ToolOutput, Tools, ToolsWithState,
};
#[cfg(feature = "schemars")]
pub use self::agent::{Extract, Extracted};
pub use self::call::{Attempt, Hook, Pacer, RateLimit, RateLimits, Recorder};
pub use self::client::{
    Attachment, Auth, Balance, Client, ClientBuilder, Credits, EventStream, MessageStream, Model,
    Options, Prices, Provider, RawStream, Receipt, Reply, TextStream, Upload,
};
pub use self::error::{Delivery, Error};
