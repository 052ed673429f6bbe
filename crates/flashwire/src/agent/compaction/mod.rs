//! Keeping a conversation within its model's window.

mod plan;
mod size;
mod summary;

use flashwire_protocol::{ErrorKind, Turn};

use self::plan::FIRST_TASK;
use self::size::weight;
use super::sender::{Remedy, Sender};
use super::{Conversation, RunEvent};
use crate::{Client, Error};

/// How a history is made shorter, by [`Run::compact`](crate::Run::compact) or [`Client::compact`].
///
/// The system prompt, the first turn and the latest exchanges stay. Older tool results are cleared,
/// and if that does not about halve the history, the model summarises the older exchanges. So it
/// happens rarely, and the prompt cache hits in between.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, mut conversation: flashwire::Conversation, tools: flashwire::Tools) -> Result<(), flashwire::Error> {
/// use flashwire::Compaction;
///
/// client.run(&mut conversation, &tools).compact(Compaction::default().window(200_000)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Compaction {
    window: Option<u64>,
    instructions: Option<String>,
}

impl Compaction {
    /// The tokens that the conversation may take. A run compacts at four fifths of them.
    ///
    /// The default is the model's window, if the provider knows it. Without one, a run compacts
    /// only when a request is refused as too long.
    pub fn window(self, tokens: u64) -> Self {
        Self { window: Some(tokens), ..self }
    }

    /// The words that ask the model for the summary, in place of the usual ones.
    pub fn instructions(self, words: impl Into<String>) -> Self {
        Self { instructions: Some(words.into()), ..self }
    }
}

/// What was done to make a history shorter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// The tool results that were replaced by a note.
    pub cleared_results: usize,
    /// The turns that were replaced by a summary.
    pub summarised_turns: usize,
    /// An estimate of the conversation's tokens before.
    pub tokens_before: u64,
    /// An estimate of them now.
    pub tokens_after: u64,
}

impl Client {
    /// Makes a conversation shorter now, whatever its size. Gives `None` if it has no older
    /// exchanges to speak of.
    ///
    /// # Errors
    ///
    /// Fails if no summary comes. The ledger counts the requests, and nothing else changes.
    pub async fn compact(
        &self,
        conversation: &mut Conversation,
        compaction: &Compaction,
    ) -> Result<Option<Compacted>, Error> {
        let mut state = super::run::State::new(self, conversation);
        Compactor::new(compaction.clone()).compact(&mut state.sender, state.conversation).await
    }
}

pub(super) struct Compactor {
    settings: Compaction,
    /// After a summary has failed, the size at which to pay for another.
    next_try: u64,
}

impl Compactor {
    pub(super) fn new(settings: Compaction) -> Self {
        Self { settings, next_try: 0 }
    }

    pub(super) fn window(&self, sender: &Sender<'_>, conversation: &Conversation) -> Option<u64> {
        let provider = sender.routes.client_of(conversation).provider();
        let known = provider.limits(&conversation.request().model).context_tokens;
        self.settings.window.or(known)
    }

    /// Compacts near the window. There is still room then, so only an interruption is an error.
    pub(super) async fn compact_if_due(
        &mut self,
        sender: &mut Sender<'_>,
        conversation: &mut Conversation,
    ) -> Result<Option<Compacted>, Error> {
        let Some(window) = self.window(sender, conversation) else { return Ok(None) };
        let tokens = size::tokens(conversation);
        if tokens < share(window, DUE).max(self.next_try) {
            return Ok(None);
        }
        let compacted = self.compact(sender, conversation).await;
        self.next_try = if compacted.is_err() { tokens + share(window, PATIENCE) } else { 0 };
        match compacted {
            Err(error) if error.kind() != ErrorKind::Cancelled => {
                sender.listener.emit(RunEvent::CompactionFailed(&error));
                Ok(None)
            }
            compacted => compacted,
        }
    }

    pub(super) async fn compact(
        &self,
        sender: &mut Sender<'_>,
        conversation: &mut Conversation,
    ) -> Result<Option<Compacted>, Error> {
        let (turns, tokens) = (conversation.turns(), size::tokens(conversation).max(1));
        let fixed = size::settings_weight(conversation.request());
        // A conversation that has moved to a smaller window may be far past it.
        let room =
            self.window(sender, conversation).map_or(tokens, |it| share(it, DUE).min(tokens));
        let room_weight = share(fixed + weight(turns), room as f64 / tokens as f64);
        let cut = plan::cut(turns, share(room_weight, KEPT));
        let is_worth_it =
            |cut: &usize| weight(&turns[FIRST_TASK..*cut]) > share(room_weight, WORTH);
        let Some(cut) = cut.filter(is_worth_it) else { return Ok(None) };

        let mut shorter = turns.to_vec();
        let cleared = plan::clear_results(&mut shorter, FIRST_TASK..cut);
        if cleared > 0 && fixed + weight(&shorter) <= share(room_weight, ENOUGH) {
            return replace(conversation, shorter, cleared, 0).map(Some);
        }

        // The summary must fit in a reply, with room for thinking.
        let budget = conversation.request().max_tokens.map_or(u64::MAX, |tokens| tokens / 4);
        let usual = summary::instructions(share(room, SUMMARY).clamp(50, 2000).min(budget));
        let words = self.settings.instructions.as_ref().unwrap_or(&usual);
        let (mut source, mut end) = (turns, cut);
        let summary = loop {
            match summary::ask(sender, conversation, &source[..end], words).await {
                // That cost nothing. Show the model less: first no old results, then fewer turns.
                Err(error) if Remedy::of(&error) == Remedy::Shorten => {
                    if source[..end] == shorter[..end] {
                        end = plan::halfway(&shorter, end).ok_or(error)?;
                    }
                    source = &shorter;
                }
                summary => break summary::turn(&summary?),
            }
        };
        if weight(std::slice::from_ref(&summary)) >= weight(&turns[FIRST_TASK..end]) {
            return Err(summary::failure(ErrorKind::Malformed, "the summary was no shorter"));
        }
        let mut shorter = turns.to_vec();
        let cleared = plan::clear_results(&mut shorter, end..cut);
        shorter.splice(FIRST_TASK..end, [summary]);
        replace(conversation, shorter, cleared, end - FIRST_TASK).map(Some)
    }
}

/// Drops the largest results, if they are what makes a request too large.
pub(super) fn shed_results(conversation: &mut Conversation) -> Option<Compacted> {
    let mut turns = conversation.turns().to_vec();
    let shed = Some(plan::shed(&mut turns)).filter(|count| *count > 0)?;
    replace(conversation, turns, shed, 0).ok()
}

fn replace(
    conversation: &mut Conversation,
    turns: Vec<Turn>,
    cleared_results: usize,
    summarised_turns: usize,
) -> Result<Compacted, Error> {
    let tokens_before = size::tokens(conversation);
    conversation.edit(|old| *old = turns)?;
    let tokens_after = size::tokens(conversation);
    Ok(Compacted { cleared_results, summarised_turns, tokens_before, tokens_after })
}

fn share(whole: u64, part: f64) -> u64 {
    (whole as f64 * part) as u64
}

/// Shares of the window: where compaction is due, and the growth to wait for after it has failed.
const DUE: f64 = 0.8;
const PATIENCE: f64 = 0.05;
/// Shares of the size at which it is due: the latest exchanges, which stay; the least that the
/// older ones must weigh; what clearing must come down to; and the summary's words.
const KEPT: f64 = 0.25;
const WORTH: f64 = 0.1;
const ENOUGH: f64 = 0.5;
const SUMMARY: f64 = 0.05;
