//! Which items a run sends, given the rows of earlier runs.

use super::error::Problems;
use super::input::Input;
use super::lines::Place;
use super::row::{Outcome, Row};
use super::{JobError, Progress, fingerprint};

pub(super) struct Plan {
    /// Sorted by id.
    pub(super) entries: Vec<Entry>,
    /// The provider is a mock.
    pub(super) scripted: bool,
    pub(super) retry_failed: bool,
}

impl Plan {
    /// Takes in the next row of the output, which overrules any earlier one for its id.
    pub(super) fn note(&mut self, row: &Row<'_>) -> Result<(), &'static str> {
        if self.scripted && !row.scripted {
            return Err("it is a real result, and this run is scripted; name another output");
        }
        let id = fingerprint::of_id(&row.id);
        let Ok(index) = self.entries.binary_search_by_key(&id, |entry| entry.id) else {
            return Ok(());
        };
        let entry = &mut self.entries[index];
        let changed = row.fingerprint.is_some_and(|theirs| theirs != entry.fingerprint);
        entry.state = match row.outcome {
            _ if row.scripted != self.scripted => State::Due,
            Outcome::Answered if changed => State::Stale,
            Outcome::Answered => State::Answered,
            // A request that was mended after it failed has never been sent.
            Outcome::Failed if !changed && !self.retry_failed => State::Failed,
            Outcome::Failed | Outcome::TurnedAway => State::Due,
        };
        Ok(())
    }

    /// The items to send, in the order of the input, and the count of the others.
    pub(super) fn finish(self, input: &mut Input) -> Result<(Vec<Entry>, Progress), JobError> {
        const STALE: &str = "was answered for another request; give it a new id, or delete its lines from the output";

        let mut entries = self.entries;
        entries.sort_unstable_by_key(|entry| entry.place);
        let mut progress = Progress { total: entries.len() as u64, ..Progress::default() };
        let mut problems = Problems::default();
        for entry in &entries {
            match entry.state {
                State::Due => {}
                State::Answered => progress.answered += 1,
                State::Failed => progress.failed += 1,
                State::Stale => problems.add(input.blame(entry, STALE))?,
            }
        }
        problems.finish()?;
        entries.retain(|entry| entry.state == State::Due);
        Ok((entries, progress))
    }
}

/// All that is kept in memory of an item.
pub(super) struct Entry {
    pub(super) id: [u8; 16],
    pub(super) place: Place,
    pub(super) fingerprint: u64,
    pub(super) state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Due,
    Answered,
    Failed,
    /// Answered, but its request has changed since.
    Stale,
}
