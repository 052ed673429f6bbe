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
    /// The fingerprints of paid results whose ids are not in the input.
    strays: Vec<u64>,
    pub(super) max_cost: Option<CostLimit>,
}

impl Plan {
    pub(super) fn new(entries: Vec<Entry>, scripted: bool, retry_failed: bool) -> Self {
        let progress = Progress { total: entries.len() as u64, scripted, ..Progress::default() };
        Self { entries, scripted, retry_failed, progress, strays: Vec::new(), max_cost: None }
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
            let is_paid = line.status != Status::Failed { may_be_billed: false };
            self.strays.extend(line.fingerprint.filter(|_| counts && is_paid));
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
        const STALE: &str = "was answered for another request. Name another output; or give the row \
            a new id, or delete its lines from this one";
        const RENAMED: &str = "is new, but the output has its request under another id, and so \
            for most such rows. Restore the ids to go on, or name another output to pay again";

        let Self { mut entries, mut progress, strays, .. } = self;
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
        if let Some(entry) = renamed(&entries, strays) {
            return Err(input.blame(entry, RENAMED));
        }
        entries.retain(|entry| entry.state == State::Due);
        Ok((entries, progress))
    }
}

/// A row that has a result under an id which it has lost.
///
/// Tables that share an output may well have some prompts in common. So it takes most of the new
/// rows, or most of the `strays`, to show that the ids have changed.
fn renamed(entries: &[Entry], mut strays: Vec<u64>) -> Option<&Entry> {
    if strays.is_empty() {
        return None;
    }
    let new_rows = || entries.iter().filter(|entry| entry.last_tried == 0);
    let mut new: Vec<u64> = new_rows().map(|entry| entry.fingerprint).collect();
    for fingerprints in [&mut new, &mut strays] {
        fingerprints.sort_unstable();
        fingerprints.dedup();
    }
    let is_stray = |fingerprint: &&u64| strays.binary_search(fingerprint).is_ok();
    let is_most = 2 * new.iter().filter(is_stray).count() > new.len().min(strays.len());
    new_rows().find(|entry| is_most && is_stray(&&entry.fingerprint))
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
