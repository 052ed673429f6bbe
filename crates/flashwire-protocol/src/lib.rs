#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod answer;
mod block;
mod check;
mod delta;
mod encoded;
mod error;
mod event;
mod extra;
#[doc(hidden)]
pub mod internal;
mod json;
mod media;
mod message;
mod raw_request;
mod replay;
mod request;
mod scrub;
mod settings;
mod turn;
mod usage;
mod wire;
mod writer;

pub use answer::{CutShort, StopReason};
pub use block::{
    Block, Citation, Document, IncompleteToolUse, RedactedThinking, Text, Thinking, ToolResult,
    ToolUse, Unknown,
};
pub use check::{InvalidRequest, ModelLimits};
pub use delta::{BlockDelta, CitationsDelta, Delta, Piece};
pub use encoded::{Chunks, Encoded};
pub use error::{ApiError, ErrorKind, ErrorReply};
pub use event::{BlockStart, BlockStop, Event, MessageChanges, MessageDelta, MessageStart};
pub use extra::Extra;
pub use json::{Json, JsonRef};
pub use media::{ContentSource, Data, Detail, FileSource, InlineSource, Media, Source, UrlSource};
pub use message::{BaseResp, Message};
pub use raw_request::RawRequest;
pub use request::Request;
pub use scrub::Place;
pub use settings::{
    CacheControl, Effort, Metadata, Number, OutputConfig, OutputFormat, ThinkingConfig,
    ThinkingMode, Tool, ToolChoice, ToolMode,
};
pub use turn::{Content, Role, Turn};
pub use usage::{OutputTokensDetails, Usage};
pub use wire::{MAX_DEPTH, ParseError};
pub use writer::{EventWriter, OutOfOrder};

/// The name of MiniMax-M3.1-Flash, for [`Request::new`].
pub const MINIMAX_M3_1_FLASH: &str = "MiniMax-M3.1-Flash";

/// The name of MiniMax-M3, for [`Request::new`].
pub const MINIMAX_M3: &str = "MiniMax-M3";
