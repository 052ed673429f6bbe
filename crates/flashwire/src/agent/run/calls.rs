//! Running the calls that are pending.

use flashwire_protocol::ToolUse;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Approval, Run, State};
use crate::Error;
use crate::agent::{RunEvent, ToolOutput};

impl Run<'_> {
    pub(super) async fn run_calls(&mut self) -> Result<(), Error> {
        let (calls, most_bytes) = (self.approved_calls().await?, self.most_result_bytes());
        let Self { state, tools, concurrency, tool_timeout, .. } = self;
        let (tools, timeout, control) = (&**tools, *tool_timeout, state.sender.control.clone());
        let mut waiting = calls.iter();
        let mut running = FuturesUnordered::new();
        let interruption = loop {
            while running.len() < *concurrency
                && !control.is_interrupted()
                && let Some(call) = waiting.next()
            {
                state.sender.listener.emit(RunEvent::CallStarted(call));
                running.push(async move { (call, tools.call(call, timeout).await) });
            }
            // Nothing is awaited between a call's end and its commit, so no cancellation parts them.
            match control.unless_interrupted(running.next()).await {
                Ok(Some((call, output))) => commit(state, call, output.capped(most_bytes))?,
                Ok(None) => return Ok(()),
                Err(interruption) => break interruption,
            }
        };
        drop(running);
        for call in &calls[..calls.len() - waiting.len()] {
            if state.conversation.history.is_pending(&call.id) {
                commit(state, call, ToolOutput::error(INTERRUPTED))?;
            }
        }
        Err(interruption)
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
    let provider = state.sender.routes.client_of(state.conversation).provider();
    let output = output.sendable(provider.limits(&state.conversation.request().model));
    state.conversation.push_result(&call.id, output.clone())?;
    state.committed(Some(RunEvent::CallFinished(call, &output)))
}

const INTERRUPTED: &str =
    "The user interrupted this call while it ran. It may or may not have taken effect.";
