//! Which items a run sends, given the lines of earlier runs.

use super::input::Input;
use crate::bulk::cost::CostLimit;
use crate::bulk::error::Problems;
use crate::bulk::lines::Place;
use crate::bulk::store::{Line, Status, fingerprint};
use crate::bulk::{JobError, Progress};

pub(super) struct Plan {
    /// Sorted by id.
    entries: Vec<Entry>,
    /// The provider is a mock.
    scripted: bool,
    retry_failed: bool,
    progress: Progress,
    pub(super) max_cost: Option<CostLimit>,
}

impl Plan {
    pub(super) fn new(entries: Vec<Entry>, scripted: bool, retry_failed: bool) -> Self {
        let progress = Progress { total: entries.len() as u64, ..Progress::default() };
        Self { entries, scripted, retry_failed, progress, max_cost: None }
    }

    /// Takes in the output's line at `place`, which overrules any earlier one for its id.
    pub(super) fn note(&mut self, place: Place, line: &Line<'_>) -> Result<(), &'static str> {
        if self.scripted && !line.scripted {
            return Err("it is a real result, and this run is scripted; name another output");
        }
        let counts = line.scripted == self.scripted;
        if counts {
            self.progress.total_usage += &line.usage;
            if let Some(limit) = &mut self.max_cost {
                limit
                    .add(&line.usage, matches!(line.status, Status::Answered | Status::Unanswered));
            }
        }
        let id = fingerprint::of_id(&line.id);
        let Ok(index) = self.entries.binary_search_by_key(&id, |entry| entry.id) else {
            return Ok(());
        };
        let entry = &mut self.entries[index];
        let changed = line.fingerprint.is_some_and(|theirs| theirs != entry.fingerprint);
        entry.last_tried = if counts { place.line } else { 0 };
        entry.had_server_error = counts && !changed && line.is_server_error();
        entry.state = match line.status {
            _ if !counts => State::Due,
            Status::Answered if changed => State::Stale,
            Status::Answered => State::Answered,
            _ if changed || self.retry_failed => State::Due,
            Status::Unanswered => State::Unanswered,
            Status::Failed { may_be_billed: true } => State::Failed,
            Status::Failed { may_be_billed: false } | Status::Interrupted => State::Due,
        };
        Ok(())
    }

    /// The items to send, and the count of the others.
    ///
    /// Those never tried come first, and then those that were tried longest ago. So items that
    /// stop every run cannot keep the others from being sent.
    pub(super) fn finish(self, input: &mut Input) -> Result<(Vec<Entry>, Progress), JobError> {
        const STALE: &str = "was answered for another request; give it a new id, or delete its lines from the output";

        let Self { mut entries, mut progress, .. } = self;
        entries.sort_unstable_by_key(|entry| (entry.last_tried, entry.place));
        let mut problems = Problems::default();
        for entry in &entries {
            match entry.state {
                State::Due => {}
                State::Answered => progress.answered += 1,
                State::Unanswered => progress.unanswered += 1,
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
    /// The number of its last line in the output, or 0.
    pub(super) last_tried: u32,
    pub(super) had_server_error: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Due,
    Answered,
    Unanswered,
    Failed,
    /// Answered, but its request has changed since.
    Stale,
}
