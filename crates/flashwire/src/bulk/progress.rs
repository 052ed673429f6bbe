use super::store::Status;
use crate::Usage;

/// How far a [`Job`](super::Job) has come.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The items in the input.
    pub total: u64,
    /// The items that have an answer, from this run or an earlier one.
    pub answered: u64,
    /// The items whose reply is [no answer](crate::Message::answer), such as one that was cut short.
    pub unanswered: u64,
    /// The items that have an error, and that this run will not send any more.
    pub failed: u64,
    /// The results that this run has written.
    pub written: u64,
    /// The tokens of this run, those of failed attempts included.
    pub usage: Usage,
    /// The tokens of all runs.
    pub total_usage: Usage,
    /// Whether the results are a mock's, and so cost nothing.
    pub scripted: bool,
}

impl Progress {
    /// The items that are still to be sent, or in flight.
    pub fn left(&self) -> u64 {
        self.total.saturating_sub(self.answered + self.unanswered + self.failed)
    }

    /// Whether every item has an answer.
    pub fn is_complete(&self) -> bool {
        self.answered == self.total
    }

    pub(super) fn count(&mut self, status: Status) {
        match status {
            Status::Answered => self.answered += 1,
            Status::Unanswered => self.unanswered += 1,
            Status::Failed { .. } => self.failed += 1,
            Status::Interrupted => {}
        }
    }
}
