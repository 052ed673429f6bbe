//! The tool loop.

mod calls;
mod outcome;
mod spawn;
mod state;
mod step;

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use flashwire_protocol::{Message, ToolUse};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub use self::outcome::Outcome;
pub use self::spawn::SpawnedRun;
pub(super) use self::state::State;
use super::compaction::Compactor;
use super::{Compaction, Control, Conversation, PriceList, RunEvent, Tools};
use crate::{Client, Error};

impl Client {
    /// Asks for replies and runs their calls until the model has finished. Await the [`Run`], or
    /// set it up first.
    ///
    /// `tools` take the place of those in the conversation, but for the ones that the server runs.
    pub fn run<'a>(&'a self, conversation: &'a mut Conversation, tools: &'a Tools) -> Run<'a> {
        Run {
            state: State::new(self, conversation),
            tools: Cow::Borrowed(tools),
            turns: 0,
            was_cut: false,
            wrong_answers: 0,
            max_turns: 50,
            repeats: 0,
            concurrency: 8,
            tool_timeout: Duration::from_secs(600),
            max_result_bytes: None,
            max_cost: None,
            compactor: None,
            approve: None,
            judge: None,
        }
    }
}

/// The tool loop. Await it to run it to its [`Outcome`], or call [`step`](Self::step).
///
/// A tool's error, panic or timeout, an unknown name, wrong arguments and an incomplete call each
/// go back to the model as an error result. Only a failed request or [hook](Self::on_commit) fails
/// the run.
///
/// Each reply and each result is committed to the conversation as it arrives. After a failure, or
/// if the run is dropped, another run goes on from there and repeats no call that finished.
#[must_use = "a run does nothing until it is awaited or stepped"]
pub struct Run<'a> {
    state: State<'a>,
    tools: Cow<'a, Tools>,
    turns: usize,
    /// The latest reply was cut short.
    was_cut: bool,
    wrong_answers: u32,
    max_turns: usize,
    /// How often in a row a broken reply is asked for again.
    repeats: u32,
    concurrency: usize,
    tool_timeout: Duration,
    max_result_bytes: Option<usize>,
    max_cost: Option<(f64, PriceList)>,
    compactor: Option<Compactor>,
    approve: Option<Approver<'a>>,
    judge: Option<Judge<'a>>,
}

impl<'a> Run<'a> {
    /// The most replies to ask for. The default is 50.
    pub fn max_turns(self, max_turns: usize) -> Self {
        Self { max_turns, ..self }
    }

    /// The most calls that run at once, and at least 1. They start in order. The default is 8.
    pub fn concurrency(self, calls: usize) -> Self {
        Self { concurrency: calls.max(1), ..self }
    }

    /// How long one call may run before it is dropped. The default is 600 s.
    pub fn tool_timeout(self, tool_timeout: Duration) -> Self {
        Self { tool_timeout, ..self }
    }

    /// Shows `listener` every event of each reply, the start and end of each call, and what the run
    /// does about failures.
    pub fn on_event(mut self, listener: impl FnMut(RunEvent<'_>) + Send + 'a) -> Self {
        self.state.sender.listener.0 = Some(Box::new(listener));
        self
    }

    /// Asks `approve` about each call of a known tool: one at a time, in order, and before any
    /// call of the turn starts. No timeout applies to it.
    pub fn approve<F>(self, mut approve: impl FnMut(ToolUse) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Approval> + Send + 'a,
    {
        Self { approve: Some(Box::new(move |call| approve(call).boxed())), ..self }
    }

    /// Calls `hook` after each reply and each result is committed, and after any other change to
    /// the conversation or its ledger. That is the moment to save.
    ///
    /// If it fails, the run stops with its error, and drops the calls that are running.
    pub fn on_commit(
        mut self,
        hook: impl FnMut(&Conversation) -> Result<(), Error> + Send + 'a,
    ) -> Self {
        self.state.on_commit = Some(Box::new(hook));
        self
    }

    /// Makes the history shorter whenever it nears the model's window, or a request overflows it.
    pub fn compact(self, compaction: Compaction) -> Self {
        Self { compactor: Some(Compactor::new(compaction)), ..self }
    }

    /// Adds a client and its model to the end of the list that the run may move to.
    ///
    /// It moves on when a request, with its retries, was never sent or was refused for a reason
    /// that another provider may not have, such as an overload or a lack of credit. The
    /// conversation then stays there, also in later runs with the same list, and its settings are
    /// [adapted](crate::Provider::adapt) for each request. After the last fallback comes the run's own client again.
    pub fn failover(mut self, client: &Client, model: &str) -> Self {
        self.state.sender.routes.fallbacks.push((client.clone(), model.to_owned()));
        self
    }

    /// Asks again, up to `times` in a row, when a reply breaks off or a request is lost. **Each
    /// attempt may be billed**, so the default is 0. Nothing of a broken reply is kept or run.
    pub fn repeat_broken(self, times: u32) -> Self {
        Self { repeats: times, ..self }
    }

    /// Takes no further turn once this run has cost `limit`, so it can pass that by one turn.
    ///
    /// A request whose usage is unknown counts as an average one. A model with no prices fails the
    /// run with `config` before anything is sent, and a server that reports no usage after one reply.
    pub fn max_cost(self, limit: f64, prices: impl Into<PriceList>) -> Self {
        Self { max_cost: Some((limit, prices.into())), ..self }
    }

    /// The most text of one result. The middle of a longer one is left out, and the model is told
    /// how much. The default is 1 MiB, or about a quarter of a window that
    /// [compaction](Self::compact) knows.
    pub fn max_result_bytes(self, bytes: usize) -> Self {
        Self { max_result_bytes: Some(bytes), ..self }
    }

    /// A handle that interrupts and steers this run.
    pub fn control(&self) -> Control {
        self.state.sender.control.clone()
    }

    /// The conversation, to read or change between steps.
    pub fn conversation(&mut self) -> &mut Conversation {
        self.state.catch_up();
        self.state.conversation
    }

    /// Offers one more tool, and lets `judge` say which reply ends the run.
    #[cfg(feature = "schemars")]
    pub(super) fn ending_in(mut self, tools: Tools, judge: Judge<'a>) -> Self {
        self.tools = Cow::Owned(self.tools.into_owned().merge(tools));
        Self { judge: Some(judge), ..self }
    }

    #[cfg(feature = "schemars")]
    pub(super) fn tools(&self) -> &Tools {
        &self.tools
    }

    pub(super) async fn finish(&mut self) -> Result<Outcome, Error> {
        loop {
            if let Some(outcome) = self.step().await? {
                return Ok(outcome);
            }
        }
    }
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move { self.finish().await })
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("tools", &self.tools)
            .field("turns", &self.turns)
            .field("max_turns", &self.max_turns)
            .field("concurrency", &self.concurrency)
            .field("tool_timeout", &self.tool_timeout)
            .finish_non_exhaustive()
    }
}

/// The answer to whether a call may run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run it.
    Allow,
    /// Do not run it, and give the model this reason.
    Refuse(String),
}

type Approver<'a> = Box<dyn FnMut(ToolUse) -> BoxFuture<'a, Approval> + Send + 'a>;

/// Finds the answer's JSON in a reply, or says what is wrong with it. It gives `None` for a reply
/// that is still at work.
type Judge<'a> = Box<dyn FnMut(&Message) -> Option<Result<String, String>> + Send + 'a>;
