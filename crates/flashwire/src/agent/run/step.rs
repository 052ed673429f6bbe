//! One turn of a run.

use std::mem;

use flashwire_protocol::{Block, CutShort, ErrorKind, Message, StopReason, Turn};

use super::{Outcome, Run, State};
use crate::agent::compaction::shed_large_results;
use crate::agent::conversation::{goes_on, is_paused};
use crate::agent::sender::{Purpose, Remedy};
use crate::agent::{Compacted, RunEvent};
use crate::{Delivery, Error, Reply};

impl Run<'_> {
    /// Takes one turn: runs the pending calls, then asks for a reply and commits it. Gives `None`
    /// if there is more to do, and the new reply's calls are then pending.
    ///
    /// Cancel safe, but for the request or the calls in flight, which the next step starts again.
    ///
    /// # Errors
    ///
    /// Fails if the request or the commit hook does, or as
    /// [`Conversation::next_request`](crate::Conversation::next_request) does.
    pub async fn step(&mut self) -> Result<Option<Outcome>, Error> {
        let control = self.control();
        control.open();
        let mut taken = match self.take_turn().await {
            Err(error) if error.kind() == ErrorKind::Cancelled && control.is_interrupted() => {
                Ok(Some(Outcome::Interrupted))
            }
            taken => taken,
        };
        // A model that has finished must still hear what the user said meanwhile.
        let is_finished = matches!(taken, Ok(Some(Outcome::Finished(_))));
        let has_more_to_hear = is_finished && !self.state.conversation.is_finished();
        if has_more_to_hear || (!matches!(taken, Ok(None)) && !control.close(is_finished)) {
            taken = Ok(None);
        }
        let saved = self.state.save();
        taken.and_then(|outcome| saved.map(|()| outcome))
    }

    async fn take_turn(&mut self) -> Result<Option<Outcome>, Error> {
        self.state.catch_up();
        if let Some(limit) = self.limit_reached()? {
            return Ok(Some(limit));
        }
        self.run_calls().await?;
        let Some(reply) = self.ask().await? else { return Ok(Some(Outcome::CostLimit)) };
        self.turns += 1;
        let is_cut = !is_paused(&reply)
            && matches!(reply.cut_short(), Some(CutShort::Stopped(_) | CutShort::NoStopReason));
        // Asking on would pay for a whole reply each turn, and get no further.
        let is_stuck = (mem::replace(&mut self.was_cut, is_cut) && is_cut)
            || (reply.stop_reason == Some(StopReason::ContextWindowExceeded)
                && self.compactor.is_none());

        let judge = self.judge.as_mut().filter(|_| !is_cut && !is_paused(&reply));
        let verdict = judge.and_then(|judge| judge(&reply));
        let goes_on = verdict.as_ref().map_or(!is_stuck && goes_on(&reply), Result::is_err);
        match &verdict {
            Some(Ok(json)) => self.take(&answered_with(&reply, json)),
            Some(Err(problem)) => {
                self.take(&reply);
                self.state.conversation.reject_answer(problem)?;
                self.wrong_answers += 1;
            }
            None => self.take(&reply),
        }
        self.state.committed(Some(RunEvent::Reply(&reply)))?;
        match verdict {
            Some(Err(problem)) if self.wrong_answers >= MOST_WRONG_ANSWERS => {
                let problem = format!(
                    "the model gave no valid answer in {MOST_WRONG_ANSWERS} attempts: {problem}"
                );
                Err(Error::new(ErrorKind::Malformed, problem).with_delivery(Delivery::Worked))
            }
            _ => Ok((!goes_on).then(|| Outcome::of(reply))),
        }
    }

    fn limit_reached(&self) -> Result<Option<Outcome>, Error> {
        let State { sender, conversation, .. } = &self.state;
        for (client, model) in sender.routes.all(conversation) {
            conversation.check_provider(client.provider())?;
            self.max_cost.iter().try_for_each(|(_, prices)| prices.of(model).map(drop))?;
        }
        if self.turns >= self.max_turns {
            return Ok(Some(Outcome::TurnLimit));
        }
        Ok(self.has_reached_its_cost()?.then_some(Outcome::CostLimit))
    }

    fn has_reached_its_cost(&self) -> Result<bool, Error> {
        let Some((limit, prices)) = &self.max_cost else { return Ok(false) };
        Ok(self.state.spent.likely_cost(prices)? >= *limit)
    }

    /// Asks for a reply, or gives `None` if the cost limit is reached before one comes. It makes
    /// the history shorter, or repeats a broken request, if it has to and may.
    async fn ask(&mut self) -> Result<Option<Reply>, Error> {
        self.state.catch_up();
        if self.state.conversation.ends_midway() {
            // A server would take that turn as the start of its reply, and give only the rest.
            self.state.conversation.push_user("Your reply was cut off. Give it again, whole.")?;
        }
        let State { sender, conversation, .. } = &mut self.state;
        conversation.check_turn()?;
        if let Some(compactor) = &mut self.compactor {
            let compacted = compactor.compact_if_due(sender, conversation).await?;
            self.announce(compacted)?;
        }
        let (mut repeats, mut delivery, mut undo) = (0, Delivery::NotSent, None);
        loop {
            let State { sender, conversation, .. } = &mut self.state;
            let error = match sender.ask(conversation, Some(&self.tools), Purpose::Turn).await {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) => error,
            };
            if let (ErrorKind::Cancelled, Some(partial)) = (error.kind(), error.partial()) {
                self.take(partial);
                let history = &mut self.state.conversation.history;
                history.fail_pending("This call was not run: the user interrupted its reply.");
                self.state.committed(None)?;
            }
            // Each round drops a result or shrinks some turns by a quarter, so they come to an end.
            if let Err(error) = self.shorten_after(error, &mut undo).await {
                delivery = delivery.max(error.delivery());
                if Remedy::of(&error) != Remedy::Repeat || repeats == self.repeats {
                    return Err(error.with_delivery(delivery));
                }
                self.prepare_repeat(&error, repeats).await?;
                repeats += 1;
            }
            if self.has_reached_its_cost()? {
                return Ok(None);
            }
        }
    }

    /// Makes the history shorter if that is the remedy for `error`, and otherwise fails.
    ///
    /// `undo` has the turns from before results were dropped, in case that does not help.
    async fn shorten_after(
        &mut self,
        error: Error,
        undo: &mut Option<Vec<Turn>>,
    ) -> Result<(), Error> {
        if Remedy::of(&error) != Remedy::Shorten {
            return Err(error);
        }
        let State { sender, conversation, .. } = &mut self.state;
        let before = undo.take().unwrap_or_else(|| conversation.turns().to_vec());
        let is_too_many_bytes = error.kind() == ErrorKind::TooLarge;
        let shed = is_too_many_bytes.then(|| shed_large_results(conversation)).flatten();
        let compacted = match &mut self.compactor {
            Some(compactor) if shed.is_none() => compactor.make_room(sender, conversation).await,
            _ => Ok(shed),
        };
        match compacted.and_then(|compacted| compacted.ok_or(error)) {
            Ok(compacted) => {
                *undo = Some(before).filter(|_| compacted.summarised_turns == 0);
                self.announce(Some(compacted))
            }
            Err(error) => {
                // The run's own client may have the larger window, so the next request begins there.
                conversation.detour = None;
                if !conversation.turns().starts_with(&before) {
                    conversation.edit(|turns| drop(turns.splice(..before.len(), before)))?;
                    self.state.committed(None)?;
                }
                Err(error)
            }
        }
    }

    async fn prepare_repeat(&mut self, error: &Error, repeats: u32) -> Result<(), Error> {
        self.state.committed(Some(RunEvent::Repeating(error)))?;
        // One broken reply says nothing of the server's state, but several in a row do.
        let Some(waits) = repeats.checked_sub(1) else { return Ok(()) };
        let State { sender, conversation, .. } = &self.state;
        let wait = sender.routes.current(conversation).0.backoff(waits);
        self.control().unless_interrupted(tokio::time::sleep(wait)).await
    }

    fn announce(&mut self, compacted: Option<Compacted>) -> Result<(), Error> {
        let Some(compacted) = compacted else { return Ok(()) };
        self.state.committed(Some(RunEvent::Compacted(&compacted)))
    }

    fn take(&mut self, reply: &Message) {
        self.state.sender.commit(self.state.conversation, reply);
    }
}

/// The reply as if its text had been the answer alone, which finishes the conversation.
fn answered_with(reply: &Message, json: &str) -> Message {
    let mut message = reply.clone();
    message.content.retain(|it| matches!(it, Block::Thinking(_) | Block::RedactedThinking(_)));
    message.content.push(Block::text(json));
    message.stop_reason = Some(StopReason::EndTurn);
    message
}

const MOST_WRONG_ANSWERS: u32 = 3;
