use flashwire_protocol::{StopReason, Usage};

use super::error::Error;

/// What a [`Meter`](crate::Meter) has read.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The message's id. It is empty if no message began.
    pub id: String,
    /// The model that answered. It is empty if no message began.
    pub model: String,
    /// Why it stopped. A reply that failed, or was cut or dropped, has none.
    pub stop_reason: Option<StopReason>,
    /// The tokens that it used. Ask [`Usage::is_final`] before billing them as all.
    pub usage: Usage,
    /// How the reply ended.
    pub ending: Ending,
    /// The bytes of text, thinking and tool input that came. When the usage is not final, this is
    /// what there is to estimate the output from.
    pub content_bytes: u64,
    /// Whether the model is known to have worked: see [`Error::shows_work`].
    pub shows_work: bool,
}

/// How a reply ended.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// It has not ended yet.
    #[default]
    Open,
    /// It is complete.
    Complete,
    /// The server reported a failure, or the reply broke the protocol or a limit.
    Failed(Error),
    /// The body ended or broke before the reply was complete.
    Cut,
    /// The body was dropped before the reply was complete, as when a caller hangs up.
    Dropped,
}
