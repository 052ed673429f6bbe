//! Why a reply stopped, and the one rule for whether it answers.

use std::fmt;

use crate::Block;
use crate::wire::names;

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

    /// Whether the model declined to go on, or a filter stopped it. Run no call of such a reply.
    pub fn is_refusal(&self) -> bool {
        const NAMES: [&str; 7] = [
            "refusal",
            "content_filter",
            "content_filtered",
            "guardrail_intervened",
            "recitation",
            "safety",
            "sensitive",
        ];
        NAMES.iter().any(|name| self.as_str().eq_ignore_ascii_case(name))
    }

    /// Whether the reason fails to show that the model finished: the budget, the context window, a
    /// refusal or the server stopped it, the server [paused](Self::is_pause) it, or the name is unknown.
    pub fn cuts_short(&self) -> bool {
        /// Gateways pass on the names that other protocols have for the same things.
        const FINISHED: [&str; 12] = [
            "end_turn",
            "tool_use",
            "stop_sequence",
            "stop",
            "tool_calls",
            "tool_call",
            "function_call",
            "complete",
            "completed",
            "finished",
            "eos",
            "eos_token",
        ];
        !matches!(self, Self::EndTurn | Self::ToolUse)
            && !FINISHED.iter().any(|name| self.as_str().eq_ignore_ascii_case(name))
    }

    /// Whether it is only a way of writing `null`.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Other(name)
            if ["", "null", "none", "undefined"].iter().any(|it| name.eq_ignore_ascii_case(it)))
    }

    /// What to do about a reason that cuts a reply short.
    fn advice(&self) -> &'static str {
        const BUDGET: &str = "the token budget ran out; raise max_tokens or lower the effort";

        match self {
            Self::MaxTokens => BUDGET,
            Self::Refusal => "the model declined to go on; reword the request",
            Self::ContextWindowExceeded => "the context window is full; shorten the history",
            Self::ServerTimeout => "the server's time limit passed; ask for less at once",
            Self::SchemaEnforcementFailed => {
                "the server could not keep the reply to the schema; ask again, or simplify it"
            }
            Self::PauseTurn | Self::Compaction => {
                "the server paused the turn; send the reply back to go on"
            }
            _ if self.is_refusal() => "the server's filter stopped the model; reword the request",
            _ => match &*self.as_str().to_ascii_lowercase() {
                "length" | "max_tokens" | "max_output_tokens" | "model_length" => BUDGET,
                _ => "that reason does not show that the model finished; ask again",
            },
        }
    }
}

/// Why a reply is no answer. It displays as the cause, and what to do about it.
///
/// ```
/// # use flashwire_protocol::{Block, CutShort, StopReason};
/// let blocks = [Block::thinking("Hm.", None), Block::text("\n")];
/// assert_eq!(CutShort::of(Some(&StopReason::EndTurn), &blocks), Some(CutShort::OnlyThinking));
/// assert_eq!(CutShort::of(Some(&StopReason::EndTurn), &["Yes.".into()]), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CutShort {
    /// It stopped for a reason that [cuts a reply short](StopReason::cuts_short).
    Stopped(StopReason),
    /// The server never said why it stopped, so it may have broken off. Every partial message is so.
    NoStopReason,
    /// It has no text, and the call that it began or promised did not come whole.
    MissingCall,
    /// It has thinking, but neither text nor a call.
    OnlyThinking,
    /// It has no thinking, no text other than white space, and no call.
    Empty,
}

impl CutShort {
    /// Why a reply with this stop reason and these blocks is no answer, or `None` if it is one.
    ///
    /// It answers if the model stopped of its own accord, and gave text or a call that can be run.
    pub fn of(stop_reason: Option<&StopReason>, blocks: &[Block]) -> Option<Self> {
        let Some(reason) = stop_reason.filter(|reason| !reason.is_blank()) else {
            return Some(Self::NoStopReason);
        };
        let has = |test: fn(&Block) -> bool| blocks.iter().any(test);
        if reason.cuts_short() {
            Some(Self::Stopped(reason.clone()))
        } else if has(|block| match block {
            Block::ToolUse(call) => call.input.is_object(),
            other => matches!(other, Block::Text(_)) && !other.is_blank_text(),
        }) {
            None
        } else if *reason == StopReason::ToolUse
            || has(|block| matches!(block, Block::IncompleteToolUse(_)))
        {
            Some(Self::MissingCall)
        } else if has(Block::is_thinking) {
            Some(Self::OnlyThinking)
        } else {
            Some(Self::Empty)
        }
    }

    /// The stop reason, if that is the cause.
    pub fn reason(&self) -> Option<&StopReason> {
        match self {
            Self::Stopped(reason) => Some(reason),
            _ => None,
        }
    }
}

impl fmt::Display for CutShort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stopped(reason) => {
                let advice = reason.advice();
                return write!(f, "the answer was cut short ({reason}): {advice}");
            }
            Self::NoStopReason => {
                "the answer may be cut short: the server gave no stop reason; ask again"
            }
            Self::MissingCall => {
                "the reply is no answer: the model meant to call a tool, but no whole call came; ask again"
            }
            Self::OnlyThinking => {
                "the reply is no answer: it has only thinking; ask again, or lower the effort"
            }
            Self::Empty => "the reply is no answer: it is empty; ask again, or reword the request",
        })
    }
}

impl std::error::Error for CutShort {}
