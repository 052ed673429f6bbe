//! A run in a task of its own.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, panic};

use tokio::task::JoinHandle;

use super::{Outcome, Run};
use crate::agent::{Control, Conversation, Tools};
use crate::{Client, Error};

impl Client {
    /// Starts a [`run`](Self::run) in a tokio task. Awaiting it gives the conversation back.
    ///
    /// ```no_run
    /// # async fn f(client: flashwire::Client, conversation: flashwire::Conversation, tools: flashwire::Tools) -> Result<(), flashwire::Error> {
    /// let run = client.spawn(conversation, &tools, |run| run.max_turns(500));
    /// run.control().steer("Keep it short.")?;
    /// let (conversation, outcome) = run.await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// Panics outside a tokio runtime.
    pub fn spawn(
        &self,
        mut conversation: Conversation,
        tools: &Tools,
        set_up: impl FnOnce(Run<'_>) -> Run<'_> + Send + 'static,
    ) -> SpawnedRun {
        let (client, tools, control) = (self.clone(), tools.clone(), Control::new());
        let shared = control.clone();
        let task = tokio::spawn(async move {
            let mut run = client.run(&mut conversation, &tools);
            run.state.sender.control = shared;
            let outcome = set_up(run).await;
            (conversation, outcome)
        });
        SpawnedRun { task, control }
    }
}

/// A run in a task of its own. Dropping this interrupts it, so that it spends nothing unwatched.
#[must_use = "dropping it interrupts the run"]
pub struct SpawnedRun {
    task: JoinHandle<(Conversation, Result<Outcome, Error>)>,
    control: Control,
}

impl SpawnedRun {
    /// A handle that interrupts and steers the run.
    pub fn control(&self) -> Control {
        self.control.clone()
    }
}

impl Future for SpawnedRun {
    type Output = (Conversation, Result<Outcome, Error>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match ready!(Pin::new(&mut self.task).poll(cx)).map_err(|error| error.try_into_panic()) {
            Ok(ended) => Poll::Ready(ended),
            Err(Ok(panic)) => panic::resume_unwind(panic),
            Err(Err(_)) => panic!("the runtime of a spawned run was shut down"),
        }
    }
}

impl Drop for SpawnedRun {
    fn drop(&mut self) {
        self.control.interrupt();
    }
}

impl fmt::Debug for SpawnedRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpawnedRun").field("is_finished", &self.task.is_finished()).finish()
    }
}
