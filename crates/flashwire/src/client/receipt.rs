use flashwire_protocol::{Message, StopReason, Usage};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::error::Error;

/// What a request that was [relayed](crate::Client::relay) or [sent raw](crate::Client::send_raw)
/// used, and how it ended.
///
/// It serialises as an object with `model`, `id`, `usage`, `final`, `content_bytes`, and either
/// `stop_reason` or `error`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The model that was asked.
    pub model: String,
    /// The message's id. It is empty if no message began.
    pub id: String,
    /// The tokens that were reported. Unless they are [final](Usage::is_final), more may be billed.
    /// A request that was refused used none, and that is final.
    pub usage: Usage,
    /// The bytes of text, thinking and tool input that came, to estimate from if the usage is not
    /// final.
    pub content_bytes: u64,
    /// Why a complete reply stopped.
    pub stop_reason: Option<StopReason>,
    /// Why there was no complete reply. It is `cancelled` if the caller hung up.
    pub error: Option<Error>,
}

impl Receipt {
    /// The receipt of a request for `model` that failed before any content.
    pub fn of_failure(model: &str, error: Error) -> Self {
        let mut receipt = Self::new(model);
        receipt.fail(error);
        receipt
    }

    pub(super) fn new(model: &str) -> Self {
        let (id, usage, content_bytes, stop_reason, error) = Default::default();
        Self { model: model.to_owned(), id, usage, content_bytes, stop_reason, error }
    }

    pub(super) fn complete(&mut self, message: &Message) {
        (self.id, self.usage) = (message.id.clone(), message.usage.clone());
        self.stop_reason.clone_from(&message.stop_reason);
    }

    pub(super) fn fail(&mut self, error: Error) {
        if let Some(partial) = error.partial().filter(|_| error.may_be_billed()) {
            (self.id, self.usage) = (partial.id.clone(), partial.usage.clone());
        }
        self.usage.set_final(!error.may_be_billed());
        self.error = Some(error);
    }
}

impl Serialize for Receipt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("model", &self.model)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("usage", &self.usage)?;
        map.serialize_entry("final", &self.usage.is_final())?;
        map.serialize_entry("content_bytes", &self.content_bytes)?;
        match &self.error {
            Some(error) => map.serialize_entry("error", error)?,
            None => map.serialize_entry("stop_reason", &self.stop_reason)?,
        }
        map.end()
    }
}
