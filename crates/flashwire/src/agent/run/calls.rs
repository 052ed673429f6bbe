//! Running the calls that are pending.

use flashwire_protocol::ToolUse;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::{Approval, Run, State};
use crate::Error;
use crate::agent::sender::interrupted;
use crate::agent::{RunEvent, ToolOutput};

impl Run<'_> {
    pub(super) async fn run_calls(&mut self) -> Result<(), Error> {
        let (calls, most_bytes) = (self.approved_calls().await?, self.most_result_bytes());
        let Self { state, tools, concurrency, tool_timeout, .. } = self;
        let (tools, timeout, control) = (&**tools, *tool_timeout, state.sender.control.clone());
        let (mut waiting, mut unstarted) = (calls.iter(), Vec::new());
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < *concurrency
                && !control.is_interrupted()
                && let Some(call) = waiting.next()
            {
                state.sender.listener.emit(RunEvent::CallStarted(call));
                let control = &control;
                running.push(async move {
                    if control.is_interrupted() {
                        return (call, None);
                    }
                    (call, Some(tools.call(call, timeout).await))
                });
            }
            // Nothing is awaited between a call's end and its commit, so no cancellation parts them.
            // One that has ended by the time of an interruption keeps its result.
            let next = control.unless_interrupted(running.next()).await;
            match next.unwrap_or_else(|_| running.next().now_or_never().flatten()) {
                Some((call, Some(output))) => commit(state, call, output.capped(most_bytes))?,
                Some((call, None)) => unstarted.push(&call.id),
                None => break,
            }
        }
        drop(running);
        for call in &calls[..calls.len() - waiting.len()] {
            if state.conversation.history.is_pending(&call.id) && !unstarted.contains(&&call.id) {
                commit(state, call, ToolOutput::error(INTERRUPTED))?;
            }
        }
        if control.is_interrupted() { Err(interrupted()) } else { Ok(()) }
    }

    async fn approved_calls(&mut self) -> Result<Vec<ToolUse>, Error> {
        let mut approved = Vec::new();
        for call in self.state.conversation.pending_calls().cloned().collect::<Vec<_>>() {
            let approval = match &mut self.approve {
                Some(approve) if self.tools.has(&call.name) => {
                    let asking = async { approve(call.clone()).await };
                    self.state.sender.control.unless_interrupted(asking).await?
                }
                _ => Approval::Allow,
            };
            match approval {
                Approval::Allow => approved.push(call),
                Approval::Refuse(reason) => {
                    let refusal = format!("This call was refused, and not run: {reason}");
                    commit(&mut self.state, &call, ToolOutput::error(refusal))?;
                }
            }
        }
        Ok(approved)
    }

    fn most_result_bytes(&self) -> usize {
        const DEFAULT: usize = 1 << 20;

        let State { sender, conversation, .. } = &self.state;
        let window = self.compactor.as_ref().and_then(|it| it.window(sender, conversation));
        // A token is about four bytes, so as many bytes as the window has tokens fill a quarter.
        let quarter = window.map_or(DEFAULT, |tokens| tokens.min(DEFAULT as u64) as usize);
        self.max_result_bytes.unwrap_or(quarter)
    }
}

fn commit(state: &mut State<'_>, call: &ToolUse, output: ToolOutput) -> Result<(), Error> {
    // Words that came while the call ran join the turn of its result.
    state.catch_up();
    let (client, model) = state.sender.routes.current(state.conversation);
    let output = output.sendable(client.provider().limits(model));
    state.conversation.push_result(&call.id, output.clone())?;
    state.committed(Some(RunEvent::CallFinished(call, &output)))
}

const INTERRUPTED: &str =
    "The user interrupted this call while it ran. It may or may not have taken effect.";
