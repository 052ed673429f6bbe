//! Rewriting the strings around a reply's content, in which a server may have echoed a secret.

use std::sync::Arc;

use flashwire_json::{Reader, replace_strings};

use crate::wire::to_json;
use crate::{Block, Citation, Delta, Event, Extra, Message, Role, StopReason, Unknown, Usage};

impl Message {
    /// Calls `replace` on every string that is not the model's own content, and stores what it
    /// returns. Use it to hide a key that the server echoed.
    ///
    /// It sees the names and the unescaped strings of unknown members and unknown blocks too. It
    /// does not see text, thinking, signatures, a call's input, or a result's content.
    ///
    /// ```
    /// # use flashwire_protocol::Message;
    /// let mut reply = Message::from_json(r#"{"id":"m","debug":{"auth":"Bearer sk-123"}}"#)?;
    /// reply.scrub(|text, _| text.contains("sk-123").then(|| text.replace("sk-123", "***")));
    /// assert_eq!(reply.to_json(), r#"{"id":"m","debug":{"auth":"Bearer ***"}}"#);
    /// # Ok::<_, flashwire_protocol::ParseError>(())
    /// ```
    pub fn scrub(&mut self, replace: impl Fn(&str, Place) -> Option<String>) {
        self.scrub_with(&replace);
    }
}

impl Event<'_> {
    /// Does what [`Message::scrub`] does. A delta's own string is content, and is left alone.
    #[inline]
    pub fn scrub(&mut self, replace: impl Fn(&str, Place) -> Option<String>) {
        let is_plain_delta = matches!(self, Self::BlockDelta(event) if event.extra.is_empty()
            && event.delta.piece().is_some_and(|piece| piece.extra.is_empty()));
        if !is_plain_delta {
            self.scrub_with(&replace);
        }
    }
}

/// Where a string stands in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// In a field that programs act on, such as the model, a call's name or a citation's URL. To
    /// change it by mistake damages the reply.
    Field,
    /// In an unknown member, or in a server's own words.
    Other,
}

pub(crate) type Replace<'a> = &'a dyn Fn(&str, Place) -> Option<String>;

pub(crate) trait Scrub {
    fn scrub_with(&mut self, replace: Replace<'_>);
}

/// Scrubs each of the values that follow `replace`.
macro_rules! scrub {
    ($replace:ident: $($value:expr),+) => {{ $($value.scrub_with($replace);)+ }};
}

pub(crate) use scrub;

impl Scrub for Message {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        scrub!(replace: self.id, self.kind, self.role, self.model, self.content, self.extra);
        scrub!(replace: self.stop_reason, self.stop_sequence, self.usage);
        if let Some(base_resp) = &mut self.base_resp {
            base_resp.status_msg.scrub_with(&|words, _| replace(words, Place::Other));
            scrub!(replace: base_resp.extra);
        }
    }
}

impl Scrub for Event<'_> {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        match self {
            Self::MessageStart(event) => {
                let event = Arc::make_mut(event);
                scrub!(replace: event.message, event.extra);
            }
            Self::BlockStart(event) => {
                let event = Arc::make_mut(event);
                scrub!(replace: event.content_block, event.extra);
            }
            Self::MessageDelta(event) => {
                let event = Arc::make_mut(event);
                let delta = &mut event.delta;
                scrub!(replace: delta.stop_reason, delta.stop_sequence, delta.usage, delta.extra);
                scrub!(replace: event.usage, event.extra);
            }
            Self::BlockDelta(event) => scrub!(replace: event.delta, event.extra),
            Self::BlockStop(event) => scrub!(replace: event.extra),
            Self::MessageStop(extra) | Self::Ping(extra) => scrub!(replace: extra),
            Self::Error(error) => scrub!(replace: error),
            Self::Unknown(event) => scrub!(replace: Arc::make_mut(event)),
        }
    }
}

impl Scrub for Delta<'_> {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        match self {
            Self::Text(piece)
            | Self::Thinking(piece)
            | Self::InputJson(piece)
            | Self::Signature(piece) => scrub!(replace: piece.extra),
            Self::Citations(delta) => {
                let delta = Arc::make_mut(delta);
                scrub!(replace: delta.citation, delta.extra);
            }
            Self::Compaction(members) => scrub!(replace: members),
            Self::Unknown(delta) => scrub!(replace: Arc::make_mut(delta)),
        }
    }
}

impl Scrub for Block {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        match self {
            Self::Text(text) => scrub!(replace: text.citations),
            Self::ToolUse(call) | Self::ServerToolUse(call) => scrub!(replace: call.id, call.name),
            Self::IncompleteToolUse(call) => scrub!(replace: call.tool_use_id, call.name),
            Self::ToolResult(result) => scrub!(replace: result.tool_use_id),
            Self::Unknown(block) => scrub!(replace: block.kind),
            _ => {}
        }
        scrub!(replace: self.extra_mut());
    }
}

impl Scrub for Citation {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        scrub!(replace: self.kind, self.document_title, self.url, self.title, self.extra);
    }
}

impl Scrub for Usage {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        scrub!(replace: self.extra);
        if let Some(details) = &mut self.output_tokens_details {
            scrub!(replace: details.extra);
        }
    }
}

impl Scrub for Unknown {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        scrub!(replace: self.kind, self.extra);
    }
}

impl Scrub for Extra {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        let replace = |text: &str| replace(text, Place::Other);
        let replace_json = |json: &str| Some(to_json(&replace(&Reader::new(json).string().ok()?)?));
        // The members are copied only from the first one that changes.
        let mut changed: Option<Self> = None;
        for (position, (name, value)) in self.iter().enumerate() {
            let (new_name, new_value) =
                (replace(name), replace_strings(value.as_str(), replace_json));
            if changed.is_none() && (new_name.is_some() || new_value.is_some()) {
                let copy = changed.insert(Self::new());
                self.iter().take(position).for_each(|(name, value)| copy.put(name, value));
            }
            if let Some(changed) = &mut changed {
                let value = new_value.as_deref().map_or(value, crate::JsonRef);
                changed.put(new_name.as_deref().unwrap_or(name), value);
            }
        }
        if let Some(changed) = changed {
            *self = changed;
        }
    }
}

impl Scrub for Role {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        if let Self::Other(name) = self {
            scrub!(replace: name);
        }
    }
}

impl Scrub for StopReason {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        if let Self::Other(name) = self {
            scrub!(replace: name);
        }
    }
}

impl Scrub for String {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        if let Some(replaced) = replace(self, Place::Field) {
            *self = replaced;
        }
    }
}

impl<T: Scrub> Scrub for Option<T> {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        self.iter_mut().for_each(|value| value.scrub_with(replace));
    }
}

impl<T: Scrub> Scrub for Vec<T> {
    fn scrub_with(&mut self, replace: Replace<'_>) {
        self.iter_mut().for_each(|value| value.scrub_with(replace));
    }
}
