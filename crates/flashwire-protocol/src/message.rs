//! The model's reply.

use crate::wire::lenient::{base_resp, counters, label, optional_label, status_code};
use crate::wire::{Item, Parser, Record, json_text, read_array, record};
use crate::{Block, CutShort, MessageDelta, ParseError, Role, StopReason, ToolUse, Turn, Usage};

record! {
    /// The model's reply.
    pub struct Message {
        /// The server's id for it.
        pub id: String = Lenient("id") by label,
        /// `message`.
        pub kind: String = Lenient("type"),
        /// The assistant.
        pub role: Role = Lenient("role"),
        /// The model that answered, which is not always the one that was asked for.
        pub model: String = Lenient("model") by label,
        /// Thinking, text and tool calls, in order.
        pub content: Vec<Block> = Lenient("content") by read_content,
        /// Why the model stopped.
        pub stop_reason: Option<StopReason> = Optional("stop_reason"),
        /// The stop sequence that it met.
        pub stop_sequence: Option<String> = Optional("stop_sequence") by optional_label,
        /// The tokens that it used.
        pub usage: Usage = Lenient("usage") by counters,
        /// MiniMax's status.
        pub base_resp: Option<BaseResp> = Optional("base_resp") by base_resp,
    }
}

impl Message {
    /// A reply with no content yet.
    pub fn new(id: impl Into<String>, model: impl Into<String>) -> Self {
        Self { id: id.into(), kind: "message".to_owned(), model: model.into(), ..Self::default() }
    }

    /// The text of a reply that answers. It is empty if the answer is a call.
    ///
    /// # Errors
    ///
    /// Fails, by the rule of [`CutShort::of`], if the reply was stopped early, has no stop reason,
    /// or has neither text nor a call. [`text`](Self::text) gives what came all the same.
    pub fn answer(&self) -> Result<String, CutShort> {
        self.cut_short().map_or_else(|| Ok(self.text()), Err)
    }

    /// Why [`answer`](Self::answer) would fail, if it would. This joins no text.
    pub fn cut_short(&self) -> Option<CutShort> {
        CutShort::of(self.stop_reason.as_ref(), &self.content)
    }

    /// All of the text, joined, whether or not the model finished.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    /// All of the reasoning, joined.
    pub fn thinking(&self) -> String {
        self.content.iter().filter_map(Block::as_thinking).collect()
    }

    /// The calls that the client can run. Go by these, not by the stop reason, which some servers
    /// get wrong.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    /// The reply as a turn of the history, or `None` if it holds nothing but thinking to send back.
    ///
    /// Thinking, signatures and unknown blocks are unchanged. What servers refuse is left out:
    /// blank text blocks, and thinking in which the reply was cut off. An incomplete call becomes a
    /// `tool_use` whose input is `{"incomplete_json": RAW}`. It is marked as a
    /// [stand-in](ToolUse::is_stand_in): answer it with [`Block::tool_error`], and never run it.
    pub fn to_turn(&self) -> Option<Turn> {
        let last_word =
            self.content.iter().rposition(|it| !it.is_thinking() && !it.is_blank_text())?;
        let end = if self.may_end_midway() { last_word + 1 } else { self.content.len() };
        let kept = self.content[..end].iter().filter(|block| !block.is_blank_text());
        let mut blocks: Vec<Block> = kept
            .map(|block| match block {
                Block::IncompleteToolUse(call) => Block::ToolUse(call.wrapped()),
                whole => whole.clone(),
            })
            .collect();
        blocks.iter_mut().for_each(Block::write_empty_fields);
        Some(Turn::assistant(blocks))
    }

    /// Whether the last block may be unfinished. A server pauses only between blocks.
    pub(crate) fn may_end_midway(&self) -> bool {
        let reason = self.stop_reason.as_ref().filter(|reason| !reason.is_blank());
        reason.is_none_or(|reason| reason.cuts_short() && !reason.is_pause())
    }

    /// Lays a `message_delta`'s fields, from inside its `delta` and from beside it, over the message.
    ///
    /// `null` erases nothing. The content and the usage, which have rules of their own, are left alone.
    ///
    /// # Errors
    ///
    /// Fails if a field of the message is given with the wrong type.
    pub fn overlay(&mut self, event: &MessageDelta) -> Result<(), ParseError> {
        let earlier_reason = self.stop_reason.clone();
        for (name, value) in event.extra.iter().chain(event.delta.extra.iter()) {
            if value.is_null() || matches!(name, "type" | "content") {
                continue;
            }
            let Some(slot) = Self::NAMES.iter().position(|field| *field == name) else {
                self.extra.put(name, value);
                continue;
            };
            let mut parser = Parser::new(value.as_str().as_bytes());
            self.read_field(slot, &mut parser).map_err(|error| error.in_member(name))?;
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

fn read_content(parser: &mut Parser<'_>) -> Result<Option<Vec<Block>>, ParseError> {
    if parser.json.null() { Ok(None) } else { read_array(parser, Item::ContentBlock).map(Some) }
}

record! {
    /// MiniMax's status, which can report a failure under HTTP 200.
    pub struct BaseResp {
        /// 0 for success.
        pub status_code: i64 = Lenient("status_code") by status_code,
        /// What went wrong.
        pub status_msg: String = Lenient("status_msg") by label,
    }
}
