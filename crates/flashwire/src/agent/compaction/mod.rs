//! Keeping a conversation within its model's window.

mod plan;
mod size;
mod summary;

use flashwire_protocol::{Content, ErrorKind, Turn};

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
    /// The tokens that the conversation may take. A run compacts at four fifths of what the system
    /// prompt, the tools and the first turn leave of them.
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
    /// The last summary came whole, and was of no use. Another of the same turns would be no better.
    was_useless: bool,
}

impl Compactor {
    pub(super) fn new(settings: Compaction) -> Self {
        Self { settings, next_try: 0, was_useless: false }
    }

    pub(super) fn window(&self, sender: &Sender<'_>, conversation: &Conversation) -> Option<u64> {
        let (client, model) = sender.routes.current(conversation);
        self.settings.window.or(client.provider().limits(model).context_tokens)
    }

    /// Compacts near the window. There is still room then, so only an interruption is an error.
    pub(super) async fn compact_if_due(
        &mut self,
        sender: &mut Sender<'_>,
        conversation: &mut Conversation,
    ) -> Result<Option<Compacted>, Error> {
        let Some(window) = self.window(sender, conversation) else { return Ok(None) };
        let tokens = size::tokens(conversation);
        // The first test is the cheap one, and the second can only be stricter.
        if tokens < share(window, DUE).max(self.next_try) || tokens < due(conversation, window).1 {
            return Ok(None);
        }
        match self.compact(sender, conversation).await {
            Err(error) if error.kind() != ErrorKind::Cancelled => {
                self.next_try = tokens + share(window, PATIENCE);
                sender.listener.emit(RunEvent::CompactionFailed(&error));
                Ok(None)
            }
            compacted => compacted,
        }
    }

    /// Shortens a history that was refused as too long. If no summary helps, results have to go.
    pub(super) async fn make_room(
        &mut self,
        sender: &mut Sender<'_>,
        conversation: &mut Conversation,
    ) -> Result<Option<Compacted>, Error> {
        let has_just_failed = self.was_useless && size::tokens(conversation) < self.next_try;
        if !has_just_failed {
            match self.compact(sender, conversation).await {
                Ok(None) => {}
                Err(error) if self.was_useless => {
                    self.next_try = size::tokens(conversation).saturating_add(1);
                    sender.listener.emit(RunEvent::CompactionFailed(&error));
                }
                compacted => return compacted,
            }
        }
        // Where something else fills the window, dropping results would only lose them.
        let least_share = if self.was_useless { 0.25 } else { 0.1 };
        Ok(shed(conversation, size::content_weight, least_share))
    }

    async fn compact(
        &mut self,
        sender: &mut Sender<'_>,
        conversation: &mut Conversation,
    ) -> Result<Option<Compacted>, Error> {
        (self.next_try, self.was_useless) = (0, false);
        let (turns, tokens) = (conversation.turns(), size::tokens(conversation));
        // A conversation that has moved to a smaller window may be far past it.
        let (fixed, due) = due(conversation, self.window(sender, conversation).unwrap_or(u64::MAX));
        let room = due.min(tokens).saturating_sub(fixed);
        let room_weight = size::scaled(room, size::whole_weight(conversation), tokens);
        let cut = plan::cut(turns, share(room_weight, KEPT));
        let is_worth_it =
            |cut: &usize| weight(&turns[FIRST_TASK..*cut]) > share(room_weight, WORTH);
        let Some(cut) = cut.filter(is_worth_it) else { return Ok(None) };

        let mut shorter = turns.to_vec();
        let cleared = plan::clear_results(&mut shorter, FIRST_TASK..cut);
        if cleared > 0 && weight(&shorter[FIRST_TASK..cut]) <= share(room_weight, KEPT) {
            return replace(conversation, shorter, cleared, 0).map(Some);
        }

        // The summary must fit in a reply, with room for thinking.
        let budget = conversation.request().max_tokens.map_or(u64::MAX, |tokens| tokens / 4);
        let usual = summary::instructions(share(room, SUMMARY).min(budget).clamp(30, 2000));
        let words = self.settings.instructions.as_ref().unwrap_or(&usual);
        let (mut source, mut end) = (turns, cut);
        let reply = loop {
            match summary::ask(sender, conversation, &source[..end], words).await {
                // That cost nothing. Show the model less: first no old results, then fewer turns.
                Err(error) if Remedy::of(&error) == Remedy::Shorten => {
                    if source[..end] == shorter[..end] {
                        let Some(half) = plan::halfway(&shorter, end) else {
                            self.was_useless = true;
                            return Err(error);
                        };
                        end = half;
                    }
                    source = &shorter;
                }
                reply => break reply?,
            }
        };
        let summary = summary::turn(&reply, &turns[FIRST_TASK..end]);
        self.was_useless = summary.is_err();
        let mut shorter = turns.to_vec();
        let cleared = plan::clear_results(&mut shorter, end..cut);
        shorter.splice(FIRST_TASK..end, [summary?]);
        replace(conversation, shorter, cleared, end - FIRST_TASK).map(Some)
    }
}

/// The tokens that no compaction can remove, and the size at which one is due.
fn due(conversation: &Conversation, window: u64) -> (u64, u64) {
    let whole = size::whole_weight(conversation);
    let fixed = whole - weight(conversation.turns().get(FIRST_TASK..).unwrap_or_default());
    let fixed = size::scaled(size::tokens(conversation), fixed, whole);
    // A window that was set to save money may be smaller than the first turn.
    let room = window.saturating_sub(fixed).max(window / 5);
    (fixed, fixed.saturating_add(share(room, DUE)))
}

/// Drops the largest results, if they are what gives a request too many bytes.
pub(super) fn shed_large_results(conversation: &mut Conversation) -> Option<Compacted> {
    shed(conversation, size::bytes, 0.5)
}

fn shed(
    conversation: &mut Conversation,
    size: fn(&Content) -> u64,
    least_share: f64,
) -> Option<Compacted> {
    let mut turns = conversation.turns().to_vec();
    let shed = Some(plan::shed(&mut turns, size, least_share)).filter(|count| *count > 0)?;
    replace(conversation, turns, shed, 0).ok()
}

fn replace(
    conversation: &mut Conversation,
    turns: Vec<Turn>,
    cleared_results: usize,
    summarised_turns: usize,
) -> Result<Compacted, Error> {
    let (tokens_before, before) = (size::tokens(conversation), size::whole_weight(conversation));
    conversation.edit(|old| *old = turns)?;
    let tokens_after = size::scaled(tokens_before, size::whole_weight(conversation), before);
    Ok(Compacted { cleared_results, summarised_turns, tokens_before, tokens_after })
}

fn share(whole: u64, part: f64) -> u64 {
    (whole as f64 * part) as u64
}

/// The share of the window to wait for after a summary has failed.
const PATIENCE: f64 = 0.05;
/// Where compaction is due, as a share of what the settings and the first turn leave of the window.
const DUE: f64 = 0.8;
/// Shares of that room: the latest exchanges, which stay, and also what clearing must bring the
/// older ones down to; the least that those must weigh; and the summary's words.
const KEPT: f64 = 0.25;
const WORTH: f64 = 0.2;
const SUMMARY: f64 = 0.05;
