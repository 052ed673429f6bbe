//! The model's reply.

use std::fmt;

use crate::wire::{Context, Read, json_text, names, parse, record, set_raw};
use crate::{Block, MessageDelta, ParseError, Role, ToolUse, Turn, Usage};

record! {
    /// The model's reply.
    pub struct Message {
        /// The server's id for it.
        pub id: String = Lenient("id"),
        /// `message`.
        pub kind: String = Lenient("type"),
        /// The assistant.
        pub role: Role = Lenient("role"),
        /// The model that answered, which is not always the one that was asked for.
        pub model: String = Lenient("model"),
        /// Thinking, text and tool calls, in order.
        pub content: Vec<Block> = Lenient("content"),
        /// Why the model stopped.
        pub stop_reason: Option<StopReason> = Optional("stop_reason"),
        /// The stop sequence that it met.
        pub stop_sequence: Option<String> = Optional("stop_sequence"),
        /// The tokens that it used.
        pub usage: Usage = Lenient("usage"),
        /// MiniMax's status.
        pub base_resp: Option<BaseResp> = Optional("base_resp"),
    }
}

impl Message {
    /// A reply with no content yet.
    pub fn new(id: impl Into<String>, model: impl Into<String>) -> Self {
        Self { id: id.into(), kind: "message".to_owned(), model: model.into(), ..Self::default() }
    }

    /// As [`from_json`](Self::from_json), for text from a server that is not trusted.
    ///
    /// # Errors
    ///
    /// Also fails as soon as it has met more than `most_items` blocks and citations.
    pub fn from_json_within(text: &str, most_items: usize) -> Result<Self, ParseError> {
        parse(text, Context::within(most_items), |de, cx| Self::read(de, cx))
    }

    /// The text of a reply that the model finished.
    ///
    /// # Errors
    ///
    /// Fails if the budget, the context window, a refusal or the server cut the reply short.
    /// [`text`](Self::text) gives what came all the same.
    pub fn answer(&self) -> Result<String, CutShort> {
        self.cut_short().map_or_else(|| Ok(self.text()), Err)
    }

    /// Why [`answer`](Self::answer) would fail, if it would. This joins no text.
    pub fn cut_short(&self) -> Option<CutShort> {
        self.stop_reason.as_ref()?.check().err()
    }

    /// All of the text, joined, whether or not the model finished.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    /// All of the reasoning, joined.
    pub fn thinking(&self) -> String {
        let thoughts = self.content.iter().filter_map(|block| match block {
            Block::Thinking(thought) => Some(thought.thinking.as_str()),
            _ => None,
        });
        thoughts.collect()
    }

    /// The calls that the client can run. Go by these, not by the stop reason, which some servers
    /// get wrong.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    /// The reply as a turn of the history, or `None` if it holds nothing to send back.
    ///
    /// Thinking, signatures and unknown blocks are unchanged. Empty text blocks, which servers
    /// refuse, are left out. An incomplete call becomes a `tool_use` whose input is
    /// `{"incomplete_json": RAW}`: answer it with [`Block::tool_error`], and never run it.
    pub fn to_turn(&self) -> Option<Turn> {
        let kept = self.content.iter().filter(|block| block.as_text() != Some(""));
        let mut blocks: Vec<Block> = kept
            .map(|block| match block {
                Block::IncompleteToolUse(call) => Block::ToolUse(call.wrapped()),
                whole => whole.clone(),
            })
            .collect();
        blocks.iter_mut().for_each(Block::spell_out);
        (!blocks.is_empty()).then(|| Turn::assistant(blocks))
    }

    /// Has `content`, `usage`, `text`, `thinking` and `input` written as empty values where the
    /// server gave `null` or nothing. A decoder does this last.
    pub fn spell_out(&mut self) {
        self.spell_out_member("content");
        self.spell_out_member("usage");
        self.content.iter_mut().for_each(Block::spell_out);
    }

    /// Lays a `message_delta`'s fields, from inside its `delta` and from beside it, over the message.
    ///
    /// `null` erases nothing. The content and the usage, which have rules of their own, are left alone.
    ///
    /// # Errors
    ///
    /// Fails if a field of the message is given with the wrong type.
    pub fn overlay(&mut self, event: &MessageDelta) -> Result<(), ParseError> {
        let (mut cx, earlier_reason) = (Context::default(), self.stop_reason.clone());
        for (name, value) in event.extra.iter().chain(event.delta.extra.iter()) {
            if !value.is_null() && !matches!(name, "type" | "content") {
                set_raw(self, name, value.as_str(), &mut cx).map_err(|error| cx.explain(&error))?;
            }
        }
        self.stop_reason =
            event.stop_reason().or(earlier_reason).or(event.delta.stop_reason.clone());
        if event.delta.stop_sequence.is_some() {
            self.stop_sequence.clone_from(&event.delta.stop_sequence);
        }
        Ok(())
    }
}

json_text!(Message);

names! {
    /// Why the model stopped.
    pub enum StopReason {
        /// It finished.
        EndTurn = "end_turn",
        /// It used up `max_tokens`.
        MaxTokens = "max_tokens",
        /// It called tools, and waits for their results.
        ToolUse = "tool_use",
        /// It met one of the `stop_sequences`.
        StopSequence = "stop_sequence",
        /// The server paused a long turn. Send the reply back to go on.
        PauseTurn = "pause_turn",
        /// It declined.
        Refusal = "refusal",
        /// It filled the context window.
        ContextWindowExceeded = "model_context_window_exceeded",
        /// The server paused to summarise the history. Send the reply back to go on.
        Compaction = "compaction",
        /// The server's own time limit passed.
        ServerTimeout = "server_timeout",
        /// The reply left its schema. It is to be discarded, and its calls not run.
        SchemaEnforcementFailed = "schema_enforcement_failed",
    }
}

impl StopReason {
    /// Whether the server wants the reply sent back, so that it can go on.
    pub fn is_pause(&self) -> bool {
        matches!(self, Self::PauseTurn | Self::Compaction)
    }

    /// Checks that the model stopped of its own accord.
    ///
    /// # Errors
    ///
    /// Fails if the budget, the context window, a refusal or the server stopped it.
    pub fn check(&self) -> Result<(), CutShort> {
        self.why_cut_short().map_or(Ok(()), |_| Err(CutShort(self.clone())))
    }

    fn why_cut_short(&self) -> Option<&'static str> {
        const BUDGET: &str = "the token budget ran out; raise max_tokens or lower the effort";

        Some(match self {
            Self::MaxTokens => BUDGET,
            Self::Refusal => "the model declined to go on",
            Self::ContextWindowExceeded => "the context window is full; shorten the history",
            Self::ServerTimeout => "the server's time limit passed",
            Self::SchemaEnforcementFailed => "the server could not keep the reply to the schema",
            _ if self.is_pause() => "the server paused the turn; send the reply back to go on",
            // Gateways pass on the names that other protocols have for the same things.
            Self::Other(name) if name == "length" => BUDGET,
            Self::Other(name) if matches!(&**name, "content_filter" | "sensitive" | "error") => {
                "the server stopped the model"
            }
            _ => return None,
        })
    }
}

/// A reply that stopped before the model had finished its answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CutShort(StopReason);

impl CutShort {
    /// Why it stopped.
    pub fn reason(&self) -> &StopReason {
        &self.0
    }
}

impl fmt::Display for CutShort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = self.0.why_cut_short().unwrap_or_default();
        write!(f, "the answer was cut short ({}): {why}", self.0)
    }
}

impl std::error::Error for CutShort {}

record! {
    /// MiniMax's status, which can report a failure under HTTP 200.
    pub struct BaseResp {
        /// 0 for success.
        pub status_code: i64 = Lenient("status_code"),
        /// What went wrong.
        pub status_msg: String = Lenient("status_msg"),
    }
}
