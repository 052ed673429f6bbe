//! How a reply becomes a turn.

use std::collections::HashSet;

use flashwire_protocol::{Block, Content, CutShort, Message, StopReason, Turn, Usage};

use super::{Conversation, Measured};
use crate::agent::Tally;
use crate::{Error, Provider};

impl Conversation {
    /// Adds a reply that came from `provider`, and counts its usage. Its calls become pending.
    ///
    /// The turn is [`Message::to_turn`]'s. Beyond that:
    ///
    /// - An incomplete call, and every call of a refusal, gets its error result at once.
    /// - A call that repeats an id of the same reply gets a suffix to its id.
    /// - A reply that is empty or only thinking, or that stopped at `schema_enforcement_failed`,
    ///   adds no turn.
    /// - A [partial](Error::partial) message keeps its text, and does not finish the conversation.
    ///
    /// # Errors
    ///
    /// Fails with `config`, and changes nothing, if it would mix a mock's turns with a model's.
    pub fn commit(&mut self, reply: &Message, provider: &Provider) -> Result<(), Error> {
        self.check_provider(provider)?;
        let count = if reply.usage.is_final() { Tally::of_reply } else { Tally::of_partial };
        self.ledger.add(&self.history.request().model, &count(&reply.usage));
        self.take(reply, provider.is_scripted());
        Ok(())
    }

    /// Commits a reply that the ledger has already.
    pub(crate) fn take(&mut self, reply: &Message, is_scripted: bool) {
        self.scripted = Some(is_scripted);
        self.finished = !goes_on(reply) && reply.cut_short() != Some(CutShort::NoStopReason);
        self.stop_reason.clone_from(&reply.stop_reason);
        if self.finished {
            self.history.abandon_pending();
        }
        let mut turn = reply.to_turn().filter(|_| !is_void(reply));
        if let Some(Turn { content: Content::Blocks(blocks), .. }) = &mut turn {
            drop_stray_results(blocks);
            // A server refuses one of its own calls that has no result, unless it paused there.
            let is_cut = reply.cut_short().is_some() && !is_paused(reply);
            while blocks.pop_if(|it| is_cut && matches!(it, Block::ServerToolUse(_))).is_some() {}
        }
        let Some(turn) = turn.filter(|turn| !turn.content.blocks().is_empty()) else {
            if self.last_word().is_some() {
                // The reason is this reply's, and must not vouch for the turn before it.
                self.stop_reason.take_if(|reason| !reason.cuts_short());
            }
            return;
        };
        self.history.push(turn);
        if let Some(tokens) = context_tokens(&reply.usage) {
            self.measured = Some(Measured { turns: self.turns().len(), tokens });
        }
        self.history.fail_incomplete(&reply.content);
        if is_refused(reply) {
            self.history.fail_pending("This call was not run: its reply ended in a refusal.");
        }
    }

    /// Tells the model what is wrong with the answer in its last reply.
    pub(crate) fn reject_answer(&mut self, problem: &str) -> Result<(), Error> {
        let complaint =
            format!("That is not a valid answer: {problem}. Answer again, by the schema.");
        if self.pending_calls().next().is_none() {
            return self.push_user(complaint);
        }
        self.history.fail_pending(&complaint);
        Ok(())
    }
}

/// Whether the model expects to be asked again without a word from the user.
pub(crate) fn goes_on(reply: &Message) -> bool {
    let is_call = |block: &Block| matches!(block, Block::ToolUse(_) | Block::IncompleteToolUse(_));
    let declined = is_refused(reply) || is_void(reply);
    // Some servers give the wrong stop reason for calls, so the blocks decide.
    !declined && (is_paused(reply) || reply.content.iter().any(is_call))
}

pub(crate) fn is_paused(reply: &Message) -> bool {
    reply.stop_reason.as_ref().is_some_and(StopReason::is_pause)
}

fn is_refused(reply: &Message) -> bool {
    reply.stop_reason.as_ref().is_some_and(StopReason::is_refusal)
}

/// The tokens of the prompt and the reply. Earlier passes are no part of the context.
fn context_tokens(usage: &Usage) -> Option<u64> {
    let prompt =
        [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens];
    let prompt = prompt.into_iter().flatten().fold(0, u64::saturating_add);
    (usage.is_final() && prompt > 0)
        .then(|| prompt.saturating_add(usage.output_tokens.unwrap_or(0)))
}

/// The server asks for such a reply to be discarded.
fn is_void(reply: &Message) -> bool {
    reply.stop_reason == Some(StopReason::SchemaEnforcementFailed)
}

/// A reply may hold the results of calls that its server ran. No other result can be sent back.
fn drop_stray_results(blocks: &mut Vec<Block>) {
    let mut ran = HashSet::new();
    blocks.retain(|block| match block {
        Block::ServerToolUse(call) => {
            ran.insert(call.id.clone());
            true
        }
        Block::ToolResult(result) => ran.contains(&result.tool_use_id),
        _ => true,
    });
}
