//! A conversation, and its saved form.

mod atomic_file;
mod authors;
mod format;
mod history;
mod reply;
mod session;

use flashwire_protocol::{
    Block, Content, CutShort, Request, Role, StopReason, ToolUse, Turn, Usage,
};

use serde::{Deserialize, Serialize};

use self::history::{BLANK, History, invalid};
pub(super) use self::history::{admit, is_blank, spoken};
pub(super) use self::reply::{goes_on, is_paused};
pub use self::session::Session;
use super::{Ledger, Tally, ToolOutput};
use crate::{Error, ErrorKind, Prices, Provider};

/// A system prompt, tools, settings and turns, which always make a history that a server accepts.
///
/// Every call gets one result, results come first and in call order, and thinking and signatures
/// are kept exactly. Until you edit or compact it, each request begins with the bytes of the one
/// before it, so the server's prompt cache hits.
///
/// [`Client::run`](crate::Client::run) takes it through its turns. To do that yourself:
///
/// ```no_run
/// # use flashwire::{Client, Conversation, Error, MINIMAX_M3_1_FLASH, Request};
/// # async fn chat(client: Client) -> Result<(), Error> {
/// let mut conversation = Conversation::new(Request::new(MINIMAX_M3_1_FLASH).system("Be brief."))?;
/// conversation.push_user("Why is the sky blue?")?;
/// let reply = client.send(conversation.next_request(client.provider())?).await?;
/// conversation.commit(&reply, client.provider())?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    pub(crate) history: History,
    pub(crate) ledger: Ledger,
    /// Whether its replies are a mock's. `None` until the first.
    pub(crate) scripted: Option<bool>,
    pub(crate) finished: bool,
    /// The latest reply's.
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) measured: Option<Measured>,
    pub(crate) detour: Option<Detour>,
}

/// The server's count of the conversation's tokens, when it had this many turns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Measured {
    pub(crate) turns: usize,
    pub(crate) tokens: u64,
}

/// Where a conversation has failed over to. Its own settings stay those for the run's own client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Detour {
    /// The index in a run's fallbacks.
    pub(crate) fallback: usize,
    /// The model that is asked there.
    pub(crate) model: String,
}

impl Conversation {
    /// Takes over a request's settings and its turns, if it has any.
    ///
    /// Calls in a last turn of the model's become pending.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request` if the turns do not pass [`Request::check`], or if one of
    /// the user's is blank.
    pub fn new(request: Request) -> Result<Self, Error> {
        check_words(&request.messages)?;
        Ok(Self {
            history: History::new(request, Vec::new())?,
            ledger: Ledger::default(),
            scripted: None,
            finished: false,
            stop_reason: None,
            measured: None,
            detour: None,
        })
    }

    /// Changes the model, the system prompt or any other setting. `change` gets them as a request
    /// without turns. To have the other settings follow a new model, use [`move_to`](Self::move_to).
    ///
    /// ```
    /// # use flashwire::{Conversation, Effort, MINIMAX_M3_1_FLASH, Request};
    /// # let mut conversation = Conversation::new(Request::new(MINIMAX_M3_1_FLASH))?;
    /// conversation.configure(|settings| settings.effort(Effort::Low).max_tokens(4096))?;
    /// # Ok::<_, flashwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request`, and changes nothing, if `change` adds a turn.
    pub fn configure(&mut self, change: impl FnOnce(Request) -> Request) -> Result<(), Error> {
        let settings = change(self.history.settings());
        if !settings.messages.is_empty() {
            return Err(invalid("settings cannot hold turns: add those with `push_user`"));
        }
        self.detour.take_if(|_| settings.model != self.history.request().model);
        self.history.change_settings(|_| settings);
        Ok(())
    }

    /// Changes the model, and any setting that `provider` [would refuse](Provider::adapt) with it.
    ///
    /// However the model is changed, later requests leave out the thinking that other models
    /// wrote, and give their calls ids of `a-zA-Z0-9_-`. The turns themselves stay whole.
    pub fn move_to(&mut self, provider: &Provider, model: &str) {
        self.detour = None;
        self.history.change_settings(|settings| provider.adapt(settings, model));
    }

    /// Adds a turn of the user's: text, or blocks of text and media.
    ///
    /// Calls that are still pending are given up: each gets an error result, and is never run. To
    /// let them run, use [`steer`](Self::steer).
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request`, and changes nothing, if the turn is blank or holds a call or
    /// a result.
    pub fn push_user(&mut self, content: impl Into<Content>) -> Result<(), Error> {
        self.history.push(Turn::user(spoken(content.into())?));
        self.finished = false;
        Ok(())
    }

    /// As [`push_user`](Self::push_user), but pending calls stay pending, and the words follow
    /// their results.
    ///
    /// # Errors
    ///
    /// As for `push_user`.
    pub fn steer(&mut self, content: impl Into<Content>) -> Result<(), Error> {
        self.history.steer(spoken(content.into())?);
        self.finished = false;
        Ok(())
    }

    /// Answers one of the [pending calls](Self::pending_calls), in any order.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request`, and changes nothing, if no pending call has this `id`, or if
    /// the output holds a call or a result.
    pub fn push_result(&mut self, id: &str, output: impl Into<ToolOutput>) -> Result<(), Error> {
        self.history.answer(id, output.into().into_result(id)?)
    }

    /// The request that asks `provider` for the next reply. Nothing is copied, unless other
    /// models wrote some of the turns.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request` while calls are pending or the conversation
    /// [is finished](Self::is_finished), and with `config` if the reply would mix a mock's turns
    /// with a model's.
    pub fn next_request(&self, provider: &Provider) -> Result<&Request, Error> {
        self.check_provider(provider)?;
        self.check_turn()?;
        Ok(self.history.outgoing())
    }

    /// Checks that it is the model's turn.
    pub(crate) fn check_turn(&self) -> Result<(), Error> {
        if let Some(call) = self.pending_calls().next() {
            return Err(invalid(format!("the call {:?} still waits for its result", call.id)));
        }
        if self.finished {
            return Err(invalid("the model has had the last word: add a turn of the user's first"));
        }
        Ok(())
    }

    /// Keeps only the first `len` turns, to take back one that a server refuses as too large or
    /// as against its rules.
    ///
    /// A call that loses its result gets an error result, and is not run again. The ledger stays.
    pub fn truncate(&mut self, len: usize) {
        if len < self.turns().len() {
            self.history.truncate(len);
            (self.stop_reason, self.measured) = (None, None);
            self.finished = self.last_word().is_some();
        }
    }

    /// Changes the turns in any way that leaves a valid history. The ledger stays.
    ///
    /// A call of the last turn that loses its result gets an error result, and is not run again.
    ///
    /// ```
    /// # use flashwire::{Conversation, Request};
    /// # let request = Request::new("m").user("a").assistant("b").user("c").assistant("d").user("e");
    /// # let mut conversation = Conversation::new(request)?;
    /// conversation.edit(|turns| drop(turns.drain(1..3)))?;
    /// # assert_eq!(conversation.turns().len(), 3);
    /// # Ok::<_, flashwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`new`](Self::new) does, and then changes nothing.
    pub fn edit(&mut self, change: impl FnOnce(&mut Vec<Turn>)) -> Result<(), Error> {
        let mut turns = self.turns().to_vec();
        change(&mut turns);
        check_words(&turns)?;
        let edited = self.history.with_turns(turns)?;
        let has_same_end = edited.request().messages.last() == self.turns().last();
        (self.history, self.measured) = (edited, None);
        if !has_same_end {
            self.stop_reason = None;
            self.finished = self.last_word().is_some() && self.pending_calls().next().is_none();
        }
        Ok(())
    }

    /// The settings and the turns. To send them, use [`next_request`](Self::next_request).
    pub fn request(&self) -> &Request {
        self.history.request()
    }

    /// The turns. A reply's results become one of them when the last has come.
    pub fn turns(&self) -> &[Turn] {
        &self.request().messages
    }

    /// The calls that wait for a result, in order. Each has an id of its own.
    pub fn pending_calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.history.pending_calls()
    }

    /// The text with which the model finished, as [`Message::answer`](crate::Message::answer) gave it. It is saved too.
    ///
    /// # Errors
    ///
    /// Fails if the last reply was no answer, and with `invalid_request` if the conversation
    /// [is not finished](Self::is_finished).
    pub fn answer(&self) -> Result<String, Error> {
        if !self.finished {
            return Err(invalid("the model has not finished: run the conversation first"));
        }
        let blocks = self.last_word().cloned().unwrap_or_default().into_blocks();
        match CutShort::of(self.stop_reason.as_ref(), &blocks) {
            Some(cut) => Err(cut.into()),
            None => Ok(blocks.iter().filter_map(Block::as_text).collect()),
        }
    }

    /// The last turn, if it is the model's.
    fn last_word(&self) -> Option<&Content> {
        self.turns().last().filter(|turn| turn.role == Role::Assistant).map(|turn| &turn.content)
    }

    /// Whether the last turn is a reply that broke off, and that nothing has followed.
    pub(crate) fn ends_midway(&self) -> bool {
        !self.finished
            && self.scripted.is_some()
            && self.stop_reason.is_none()
            && self.last_word().is_some()
            && self.pending_calls().next().is_none()
    }

    /// Whether the model has had the last word, so that only a turn of the user's can follow.
    /// That word may have been cut short: [`answer`](Self::answer) tells.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Whether its replies came from a [scripted](Provider::scripted) provider.
    pub fn is_scripted(&self) -> bool {
        self.scripted == Some(true)
    }

    /// Every request that was made for it, by model.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The tokens of the whole [`ledger`](Self::ledger).
    pub fn usage(&self) -> &Usage {
        &self.ledger.total().usage
    }

    /// What those tokens cost, if every model has these prices. [`Ledger::cost`] goes by model.
    pub fn cost(&self, prices: &Prices) -> f64 {
        prices.cost(self.usage())
    }

    /// Adds to the ledger a request that you sent yourself and that failed, unless you
    /// [`commit`](Self::commit) its partial message.
    pub fn count_failure(&mut self, error: &Error) {
        self.ledger.add(&self.history.request().model, &Tally::of_failure(error));
    }

    pub(crate) fn check_provider(&self, provider: &Provider) -> Result<(), Error> {
        let problem = match (self.scripted, provider.is_scripted()) {
            (Some(true), false) => {
                "this conversation holds a mock's scripted replies, so a real model cannot \
                 continue it; start a new one"
            }
            (Some(false), true) => {
                "this conversation holds a real model's replies, so a mock's scripted ones cannot \
                 be added to it; start a new one"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Config, problem))
    }
}

fn check_words(turns: &[Turn]) -> Result<(), Error> {
    if turns.iter().any(|turn| turn.role == Role::User && is_blank(&turn.content)) {
        return Err(invalid(BLANK));
    }
    Ok(())
}
