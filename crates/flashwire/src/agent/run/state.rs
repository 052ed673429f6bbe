//! A run's conversation, and what has yet to reach it.

use crate::agent::sender::Sender;
use crate::agent::{Conversation, Ledger, RunEvent};
use crate::{Client, Error};

/// Requests end and users speak at any time, even while a run is being dropped. This brings both
/// into the conversation, however the run ends.
pub(crate) struct State<'a> {
    pub(crate) conversation: &'a mut Conversation,
    pub(crate) sender: Sender<'a>,
    /// This run's part of the ledger.
    pub(crate) spent: Ledger,
    pub(crate) on_commit: Option<CommitHook<'a>>,
    /// The conversation has changed since the hook last saw it.
    is_unsaved: bool,
}

type CommitHook<'a> = Box<dyn FnMut(&Conversation) -> Result<(), Error> + Send + 'a>;

impl<'a> State<'a> {
    pub(crate) fn new(client: &'a Client, conversation: &'a mut Conversation) -> Self {
        let (sender, spent) = (Sender::new(client), Ledger::default());
        Self { conversation, sender, spent, on_commit: None, is_unsaved: false }
    }

    pub(crate) fn catch_up(&mut self) {
        let (ledger, said) = (self.sender.take_ledger(), self.sender.control.take_said());
        self.is_unsaved |= ledger.models().next().is_some() || !said.is_empty();
        self.conversation.ledger.extend(&ledger);
        self.spent.extend(&ledger);
        for content in said {
            self.conversation.steer(content).expect("the control has checked the words");
        }
    }

    /// Shows a change to the hook, and then its `event` to the listener.
    pub(crate) fn committed(&mut self, event: Option<RunEvent<'_>>) -> Result<(), Error> {
        self.is_unsaved = true;
        let saved = self.save();
        event.into_iter().for_each(|event| self.sender.listener.emit(event));
        saved
    }

    /// Catches up, and calls the hook if anything has changed.
    pub(crate) fn save(&mut self) -> Result<(), Error> {
        self.catch_up();
        match (std::mem::take(&mut self.is_unsaved), &mut self.on_commit) {
            (true, Some(hook)) => hook(self.conversation),
            _ => Ok(()),
        }
    }
}

impl Drop for State<'_> {
    fn drop(&mut self) {
        self.sender.control.close(false);
        self.catch_up();
        if !std::thread::panicking() {
            // Nobody is left to tell of a failure, and the conversation itself is whole.
            let _ = self.save();
        }
    }
}
