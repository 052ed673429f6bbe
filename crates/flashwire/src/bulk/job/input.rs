//! The input. It is read twice: to check every item, and to send those that are due.

use std::path::Path;

use super::item::{Item, ItemReader};
use super::plan::{Entry, State};
use crate::bulk::JobError;
use crate::bulk::error::Problems;
use crate::bulk::store::{Label, fingerprint};
use crate::bulk::table::Table;

pub(super) struct Input {
    table: Table,
    reader: ItemReader,
}

impl Input {
    /// Checks every row, and gives the items sorted by the hash of their ids.
    pub(super) fn check(
        path: &Path,
        mut reader: ItemReader,
    ) -> Result<(Self, Vec<Entry>), JobError> {
        let named: Vec<[&str; 1]> = reader.columns().map(|column| [column]).collect();
        let mut columns: Vec<&[&str]> = named.iter().map(|column| &column[..]).collect();
        if !reader.has_prompt() {
            columns.push(&["prompt", "params"]);
        }
        let mut table = Table::open(path, &columns)?;

        let (mut entries, mut problems) = (Vec::new(), Problems::default());
        while let Some((place, row)) = table.next()? {
            match row.map_err(Into::into).and_then(|row| reader.read(row, place.row, false)) {
                Ok((item, fingerprint)) => {
                    let id = fingerprint::of_id(&item.id);
                    entries.push(Entry {
                        id,
                        place,
                        fingerprint,
                        state: State::Due,
                        last_tried: 0,
                        had_server_error: false,
                    });
                }
                Err(problem) => problems.add(JobError::at(table.path(), place.line, problem))?,
            }
        }

        let mut input = Self { table, reader };
        entries.sort_unstable_by_key(|entry| (entry.id, entry.place));
        for pair in entries.windows(2).filter(|pair| pair[0].id == pair[1].id) {
            let problem = format!("is already on line {}", pair[0].place.line);
            problems.add(input.blame(&pair[1], &problem))?;
        }
        problems.finish()?;
        Ok((input, entries))
    }

    /// Reads an item again, and makes sure that it is the one that was checked.
    pub(super) fn item(&mut self, entry: &Entry) -> Result<Item, JobError> {
        self.table.seek(entry.place)?;
        let Some((_, Ok(row))) = self.table.next()? else { return Err(self.changed()) };
        match self.reader.read(row, entry.place.row, true) {
            Ok((item, fingerprint))
                if fingerprint == entry.fingerprint && fingerprint::of_id(&item.id) == entry.id =>
            {
                Ok(item)
            }
            Ok(_) => Err(self.changed()),
            Err(problem) if self.table.is_unchanged() => {
                Err(JobError::at(self.table.path(), entry.place.line, problem))
            }
            Err(_) => Err(self.changed()),
        }
    }

    pub(super) fn label(&self, entry: &Entry, item: &Item) -> Label {
        Label {
            id: item.id.clone(),
            fingerprint: entry.fingerprint,
            source: self.reader.source(item),
        }
    }

    /// An error that names the item's line and id.
    pub(super) fn blame(&mut self, entry: &Entry, problem: &str) -> JobError {
        match self.item(entry) {
            Ok(Item { id, .. }) => JobError::at(
                self.table.path(),
                entry.place.line,
                format!("the id \"{id:.200}\" {problem}"),
            ),
            Err(error) => error,
        }
    }

    /// Fails if rows may have been added or edited, which the job would otherwise pass over in silence.
    pub(super) fn finish(self) -> Result<(), JobError> {
        if self.table.is_unchanged() { Ok(()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> JobError {
        let path = self.table.path().display();
        JobError::new(format!(
            "{path} changed while the job ran, or a file that it names did; run it again"
        ))
    }
}
