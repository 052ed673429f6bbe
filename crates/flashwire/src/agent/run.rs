//! The tool loop.

use std::time::Duration;
use std::{fmt, mem};

use flashwire_protocol::{Event, Request, StopReason, ToolUse};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::conversation::goes_on;
use super::{Conversation, Outcome, ToolOutput, Tools};
use crate::{Client, Error, Reply};

impl Client {
    /// Asks for replies and runs their calls until the model has finished. Await the [`Run`], or
    /// set it up first.
    ///
    /// `tools` take the place of those in the conversation, but for the ones that the server runs.
    pub fn run<'a>(&'a self, conversation: &'a mut Conversation, tools: &'a Tools) -> Run<'a> {
        Run {
            client: self,
            conversation,
            tools,
            turns: 0,
            was_cut: false,
            max_turns: 50,
            concurrency: 8,
            tool_timeout: Duration::from_secs(600),
            on_event: None,
            approve: None,
            on_commit: None,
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
    client: &'a Client,
    conversation: &'a mut Conversation,
    tools: &'a Tools,
    turns: usize,
    /// The latest reply ran out of tokens.
    was_cut: bool,
    max_turns: usize,
    concurrency: usize,
    tool_timeout: Duration,
    on_event: Option<Listener<'a>>,
    approve: Option<Approver<'a>>,
    on_commit: Option<CommitHook<'a>>,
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

    /// Shows `listener` every event of each reply, and the start and end of each call.
    pub fn on_event(self, listener: impl FnMut(RunEvent<'_>) + Send + 'a) -> Self {
        Self { on_event: Some(Box::new(listener)), ..self }
    }

    /// Asks `approve` about each call of a known tool: one at a time, in order, and before any
    /// call of the turn starts. No timeout applies to it.
    pub fn approve<F>(self, mut approve: impl FnMut(ToolUse) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Approval> + Send + 'a,
    {
        Self { approve: Some(Box::new(move |call| approve(call).boxed())), ..self }
    }

    /// Calls `hook` after each reply and each result is committed, which is the moment to save.
    ///
    /// If it fails, the run stops with its error, and drops the calls that are running.
    pub fn on_commit(
        self,
        hook: impl FnMut(&Conversation) -> Result<(), Error> + Send + 'a,
    ) -> Self {
        Self { on_commit: Some(Box::new(hook)), ..self }
    }

    /// Takes one turn: runs the pending calls, then asks for a reply and commits it. Gives `None`
    /// if there is more to do, and the new reply's calls are then pending.
    ///
    /// Cancel safe, but for the request or the calls in flight, which the next step starts again.
    ///
    /// # Errors
    ///
    /// Fails if the request or the commit hook does, or as [`Conversation::next_request`] does.
    pub async fn step(&mut self) -> Result<Option<Outcome>, Error> {
        self.conversation.check_provider(self.client.provider())?;
        if self.turns >= self.max_turns {
            return Ok(Some(Outcome::TurnLimit));
        }
        let approved = self.approved_calls().await?;
        self.run_calls(&approved).await?;
        let reply = self.ask().await?;
        self.turns += 1;
        self.committed(RunEvent::Reply(&reply))?;
        let is_cut = reply.stop_reason == Some(StopReason::MaxTokens);
        // Asking on would pay for a whole budget each turn, and get no further.
        let is_stuck = (mem::replace(&mut self.was_cut, is_cut) && is_cut)
            || reply.stop_reason == Some(StopReason::ContextWindowExceeded);
        Ok((is_stuck || !goes_on(&reply)).then(|| Outcome::of(reply)))
    }

    /// The conversation, to read or change between steps.
    pub fn conversation(&mut self) -> &mut Conversation {
        self.conversation
    }

    async fn approved_calls(&mut self) -> Result<Vec<ToolUse>, Error> {
        let mut approved = Vec::new();
        for call in self.conversation.pending_calls().cloned().collect::<Vec<_>>() {
            let approval = match &mut self.approve {
                Some(approve) if self.tools.has(&call.name) => approve(call.clone()).await,
                _ => Approval::Allow,
            };
            match approval {
                Approval::Allow => approved.push(call),
                Approval::Refuse(reason) => {
                    let refusal = format!("This call was refused, and not run: {reason}");
                    self.commit_result(&call, ToolOutput::error(refusal))?;
                }
            }
        }
        Ok(approved)
    }

    async fn run_calls(&mut self, calls: &[ToolUse]) -> Result<(), Error> {
        let (tools, timeout) = (self.tools, self.tool_timeout);
        let mut waiting = calls.iter();
        let mut running = FuturesUnordered::new();
        loop {
            for call in waiting.by_ref().take(self.concurrency - running.len()) {
                self.emit(RunEvent::CallStarted(call));
                running.push(async move { (call, tools.call(call, timeout).await) });
            }
            // Nothing is awaited between a call's end and its commit, so no cancellation parts them.
            let Some((call, output)) = running.next().await else { return Ok(()) };
            self.commit_result(call, output)?;
        }
    }

    async fn ask(&mut self) -> Result<Reply, Error> {
        let provider = self.client.provider();
        if self.conversation.ends_midway() {
            // A server would take that turn as the start of its reply, and give only the rest.
            self.conversation.push_user("Your reply was cut off. Give it again, whole.")?;
        }
        let mut offer = Offer::new(self.conversation, self.tools);
        let request = offer.conversation.next_request(provider)?;
        let reply = match &mut self.on_event {
            None => self.client.send(request).await?,
            Some(listener) => {
                let mut stream = self.client.stream(request).await?;
                while let Some(event) = stream.next().await? {
                    listener(RunEvent::Stream(event));
                }
                stream.finish().await?
            }
        };
        offer.conversation.commit(&reply, provider)?;
        offer.undo = None;
        Ok(reply)
    }

    fn commit_result(&mut self, call: &ToolUse, output: ToolOutput) -> Result<(), Error> {
        let limits = self.client.provider().limits(&self.conversation.request().model);
        let output = output.sendable(limits);
        self.conversation.push_result(&call.id, output.clone())?;
        self.committed(RunEvent::CallFinished(call, &output))
    }

    fn committed(&mut self, event: RunEvent<'_>) -> Result<(), Error> {
        let hooked = self.on_commit.as_mut().map_or(Ok(()), |hook| hook(self.conversation));
        self.emit(event);
        hooked
    }

    fn emit(&mut self, event: RunEvent<'_>) {
        if let Some(listener) = &mut self.on_event {
            listener(event);
        }
    }
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            loop {
                if let Some(outcome) = self.step().await? {
                    return Ok(outcome);
                }
            }
        })
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("tools", self.tools)
            .field("turns", &self.turns)
            .field("max_turns", &self.max_turns)
            .field("concurrency", &self.concurrency)
            .field("tool_timeout", &self.tool_timeout)
            .finish_non_exhaustive()
    }
}

/// Something that happened in a [`Run`].
#[derive(Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// An event of the reply that is arriving.
    Stream(Event<'a>),
    /// A reply is complete and committed.
    Reply(&'a Reply),
    /// A call starts.
    CallStarted(&'a ToolUse),
    /// A call has ended or was refused, and its result is committed.
    CallFinished(&'a ToolUse, &'a ToolOutput),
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

/// A conversation with a run's tools put in, which are taken out again unless a reply comes.
struct Offer<'a> {
    conversation: &'a mut Conversation,
    undo: Option<Request>,
}

impl<'a> Offer<'a> {
    fn new(conversation: &'a mut Conversation, tools: &Tools) -> Self {
        let before = conversation.history.settings();
        let mut settings = before.clone();
        let mut offered = settings.tools.take().unwrap_or_default();
        offered.retain(|tool| {
            tool.kind.as_ref().is_some_and(|kind| kind != "custom") && !tools.has(&tool.name)
        });
        offered.extend(tools.definitions().cloned());
        settings.tools = Some(offered).filter(|offered| !offered.is_empty());
        conversation.history.set_settings(settings);
        Self { conversation, undo: Some(before) }
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        if let Some(settings) = self.undo.take() {
            self.conversation.history.set_settings(settings);
        }
    }
}

type Listener<'a> = Box<dyn FnMut(RunEvent<'_>) + Send + 'a>;
type Approver<'a> = Box<dyn FnMut(ToolUse) -> BoxFuture<'a, Approval> + Send + 'a>;
type CommitHook<'a> = Box<dyn FnMut(&Conversation) -> Result<(), Error> + Send + 'a>;
