use std::collections::HashSet;

use flashwire_protocol::{
    Block, Content, CutShort, Message, Request, Role, StopReason, ToolUse, Turn, Usage,
};

use super::ToolOutput;
use super::history::{History, admit, invalid, is_blank};
use crate::{Error, ErrorKind, Prices, Provider};

/// A system prompt, tools, settings and turns, which always make a history that a server accepts.
///
/// Every call gets one result, results come first and in call order, and thinking and signatures
/// are kept exactly. Turns are only ever added, so each request begins with the bytes of the one
/// before it and the server's prompt cache hits.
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
    pub(super) history: History,
    pub(super) usage: Usage,
    /// Whether its replies are a mock's. `None` until the first.
    pub(super) scripted: Option<bool>,
    pub(super) finished: bool,
    /// The latest reply's.
    pub(super) stop_reason: Option<StopReason>,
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
        let mut spoken = request.messages.iter().filter(|turn| turn.role == Role::User);
        if spoken.any(|turn| is_blank(&turn.content)) {
            return Err(invalid(BLANK));
        }
        let history = History::new(request, Vec::new())?;
        Ok(Self {
            history,
            usage: Usage::default(),
            scripted: None,
            finished: false,
            stop_reason: None,
        })
    }

    /// Changes the model, the system prompt or any other setting. `change` gets them as a request
    /// without turns.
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
        self.history.set_settings(settings);
        Ok(())
    }

    /// Adds a turn of the user's: text, or blocks of text and media.
    ///
    /// Calls that are still pending are given up. Each gets an error result, and is never run.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request`, and changes nothing, if the turn is blank or holds a call or
    /// a result.
    pub fn push_user(&mut self, content: impl Into<Content>) -> Result<(), Error> {
        let content = admit(content.into())?;
        if is_blank(&content) {
            return Err(invalid(BLANK));
        }
        self.history.push(Turn::user(content));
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

    /// The request that asks `provider` for the next reply. Nothing is copied.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request` while calls are pending or the conversation
    /// [is finished](Self::is_finished), and with `config` if the reply would mix a mock's turns
    /// with a model's.
    pub fn next_request(&self, provider: &Provider) -> Result<&Request, Error> {
        self.check_provider(provider)?;
        if let Some(call) = self.pending_calls().next() {
            return Err(invalid(format!("the call {:?} still waits for its result", call.id)));
        }
        if self.finished {
            return Err(invalid("the model has had the last word: add a turn of the user's first"));
        }
        Ok(self.request())
    }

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
        self.scripted = Some(provider.is_scripted());
        self.usage += &reply.usage;
        self.finished = !goes_on(reply) && reply.cut_short() != Some(CutShort::NoStopReason);
        self.stop_reason.clone_from(&reply.stop_reason);
        if self.finished {
            self.history.abandon_pending();
        }
        let mut turn = reply.to_turn().filter(|_| !is_void(reply));
        if let Some(Turn { content: Content::Blocks(blocks), .. }) = &mut turn {
            drop_stray_results(blocks);
        }
        let Some(turn) = turn.filter(|turn| !turn.content.blocks().is_empty()) else {
            if self.last_word().is_some() {
                // The reason is this reply's, and must not vouch for the turn before it.
                self.stop_reason.take_if(|reason| !reason.cuts_short());
            }
            return Ok(());
        };
        self.history.push(turn);
        self.history.fail_incomplete(&reply.content);
        if reply.stop_reason == Some(StopReason::Refusal) {
            self.history.fail_pending("This call was not run: its reply ended in a refusal.");
        }
        Ok(())
    }

    /// Keeps only the first `len` turns, to take back one that a server refuses as too large or
    /// as against its rules.
    ///
    /// A call that loses its result gets an error result, and is not run again. The usage stays.
    pub fn truncate(&mut self, len: usize) {
        if len < self.turns().len() {
            self.history.truncate(len);
            self.stop_reason = None;
            self.finished = self.last_word().is_some();
        }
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

    /// The text with which the model finished, as [`Message::answer`] gave it. It is saved too.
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
    pub(super) fn ends_midway(&self) -> bool {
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

    /// The tokens of all committed replies.
    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// What all committed replies cost at these prices.
    pub fn cost(&self, prices: &Prices) -> f64 {
        prices.cost(&self.usage)
    }

    pub(super) fn check_provider(&self, provider: &Provider) -> Result<(), Error> {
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

/// Whether the model expects to be asked again without a word from the user.
pub(super) fn goes_on(reply: &Message) -> bool {
    let is_call = |block: &Block| matches!(block, Block::ToolUse(_) | Block::IncompleteToolUse(_));
    let declined = reply.stop_reason == Some(StopReason::Refusal) || is_void(reply);
    // Some servers give the wrong stop reason for calls, so the blocks decide.
    !declined && (is_paused(reply) || reply.content.iter().any(is_call))
}

pub(super) fn is_paused(reply: &Message) -> bool {
    reply.stop_reason.as_ref().is_some_and(StopReason::is_pause)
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

const BLANK: &str = "the user's turn is blank";
