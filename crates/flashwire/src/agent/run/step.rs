//! One turn of a run.

use std::mem;

use flashwire_protocol::{Block, CutShort, ErrorKind, Message, StopReason};

use super::{Outcome, Run, State};
use crate::agent::compaction::shed_results;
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
        let reply = self.ask().await?;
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
        let State { sender, conversation, spent, .. } = &self.state;
        for (client, model) in sender.routes.all(conversation) {
            conversation.check_provider(client.provider())?;
            self.max_cost.iter().try_for_each(|(_, prices)| prices.of(model).map(drop))?;
        }
        Ok(match &self.max_cost {
            _ if self.turns >= self.max_turns => Some(Outcome::TurnLimit),
            Some((limit, prices)) if spent.likely_cost(prices)? >= *limit => {
                Some(Outcome::CostLimit)
            }
            _ => None,
        })
    }

    /// Asks for a reply, and makes the history shorter if it has to.
    async fn ask(&mut self) -> Result<Reply, Error> {
        /// Each round halves the history at least, and may pay for a summary.
        const MOST_ROUNDS: u32 = 4;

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
        let mut rounds = 0;
        loop {
            let State { sender, conversation, .. } = &mut self.state;
            let error = match sender.ask(conversation, Some(&self.tools), Purpose::Turn).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if let (ErrorKind::Cancelled, Some(partial)) = (error.kind(), error.partial()) {
                self.take(partial);
                let history = &mut self.state.conversation.history;
                history.fail_pending("This call was not run: the user interrupted its reply.");
                self.state.committed(None)?;
            }
            rounds += 1;
            if Remedy::of(&error) != Remedy::Shorten
                || rounds > MOST_ROUNDS
                || !self.shorten(&error).await?
            {
                return Err(error);
            }
        }
    }

    /// Whether the history could be made shorter, after a request was refused as too long.
    async fn shorten(&mut self, refusal: &Error) -> Result<bool, Error> {
        let State { sender, conversation, .. } = &mut self.state;
        let is_too_many_bytes = refusal.kind() == ErrorKind::TooLarge;
        let mut compacted = is_too_many_bytes.then(|| shed_results(conversation)).flatten();
        if let (None, Some(compactor)) = (&compacted, &self.compactor) {
            compacted = compactor.compact(sender, conversation).await?;
            compacted = compacted.or_else(|| shed_results(conversation));
        }
        self.announce(compacted)
    }

    fn announce(&mut self, compacted: Option<Compacted>) -> Result<bool, Error> {
        let Some(compacted) = compacted else { return Ok(false) };
        self.state.committed(Some(RunEvent::Compacted(&compacted))).map(|()| true)
    }

    fn take(&mut self, reply: &Message) {
        let State { sender, conversation, .. } = &mut self.state;
        let is_scripted = sender.routes.client_of(conversation).provider().is_scripted();
        conversation.take(reply, is_scripted);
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
