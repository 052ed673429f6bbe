//! A job's results as a table.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::lines::{Lines, Place};
use super::store::{Line, Status, fingerprint, read_lines};
use super::table::{Cell, Row, Table, is_same_name};
use super::{JobError, Progress};
use crate::Usage;
use crate::protocol::Json;

/// The results of a [`Job`](super::Job), one row for each id: `custom_id`, `status`, `answer`,
/// `reason`, `input_tokens` and `output_tokens`. It can be made while the job runs.
///
/// ```no_run
/// let report = flashwire::bulk::Report::new("out.jsonl").input("reviews.jsonl");
/// let progress = report.write_json_lines(std::io::stdout().lock())?;
/// eprintln!("{} of {} answered", progress.answered, progress.total);
/// # Ok::<_, flashwire::bulk::JobError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    output: PathBuf,
    input: Option<PathBuf>,
    id_column: Option<String>,
}

impl Report {
    /// A report of the job's `output`, in the order in which the results came.
    pub fn new(output: impl Into<PathBuf>) -> Self {
        Self { output: output.into(), input: None, id_column: None }
    }

    /// Gives the rows of the job's input instead, in their order and with their own columns first.
    /// A row with no result is `pending`. A column that has the name of one of ours gets the prefix
    /// `input_`.
    pub fn input(self, input: impl Into<PathBuf>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// The input's column of ids, as in [`Job::id_column`](super::Job::id_column).
    pub fn id_column(self, column: impl Into<String>) -> Self {
        Self { id_column: Some(column.into()), ..self }
    }

    /// Writes one JSON object a line, and gives the totals.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or is not of its kind, or if `out` does.
    pub fn write_json_lines(&self, mut out: impl Write) -> Result<Progress, JobError> {
        let results = Results::open(self)?;
        let progress = results.for_each(self.open_input()?, self, |row| {
            for (n, (name, cell)) in row.0.iter().enumerate() {
                out.write_all(if n == 0 { b"{" } else { b"," })?;
                serde_json::to_writer(&mut out, &**name)?;
                out.write_all(b":")?;
                match cell {
                    Cell::Text(text) => serde_json::to_writer(&mut out, text)?,
                    // The input's own line breaks would split the line.
                    Cell::Json(json) if json.get().contains(['\r', '\n']) => {
                        write!(out, "{}", json.get().parse::<Json>().map_err(io::Error::other)?)?;
                    }
                    Cell::Json(json) => out.write_all(json.get().as_bytes())?,
                }
            }
            out.write_all(b"}\n")
        })?;
        out.flush().map(|()| progress).map_err(unwritable)
    }

    /// Writes CSV, and gives the totals. A cell that a spreadsheet would run as a formula gets a
    /// `'` before it.
    ///
    /// # Errors
    ///
    /// As for [`write_json_lines`](Self::write_json_lines).
    #[cfg(feature = "csv")]
    pub fn write_csv(&self, mut out: impl Write) -> Result<Progress, JobError> {
        let results = Results::open(self)?;
        let mut input = self.open_input()?;
        // Rows of JSON need not all have the same members.
        let mut header = Row::default();
        if let Some(table) = &mut input {
            let mut first = None;
            while let Some((place, row)) = table.next()? {
                first.get_or_insert(place);
                let row = row.map_err(|problem| JobError::at(table.path(), place.line, problem))?;
                let places = places_in(&header, &row);
                header.0.extend(
                    row.0.into_iter().zip(places).filter(|it| it.1.is_none()).map(|it| it.0),
                );
            }
            first.map_or(Ok(()), |place| table.seek(place))?;
        }
        let header = joined(header, String::new(), None, self);

        // Without the byte-order mark, Excel would not read the file as UTF-8.
        out.write_all("\u{feff}".as_bytes()).map_err(unwritable)?;
        let mut csv = csv::Writer::from_writer(out);
        let names = header.0.iter().map(|(name, _)| inert(name).into_owned());
        csv.write_record(names).map_err(|cause| unwritable(io_error(cause)))?;
        let progress = results.for_each(input, self, |row| {
            let mut cells = vec![String::new(); header.0.len()];
            for ((_, cell), place) in row.0.iter().zip(places_in(&header, row)) {
                let place = place.ok_or_else(|| io::Error::other("the input changed meanwhile"))?;
                cells[place] = inert(&cell.text()).into_owned();
            }
            csv.write_record(cells).map_err(io_error)
        })?;
        csv.flush().map_err(unwritable)?;
        Ok(progress)
    }

    fn open_input(&self) -> Result<Option<Table>, JobError> {
        let id = self.id_column.as_deref().map(|column| [column]);
        let columns: Vec<&[&str]> = id.iter().map(|column| &column[..]).collect();
        self.input.as_deref().map(|path| Table::open(path, &columns)).transpose()
    }
}

/// The output, with an index of each id's last line.
struct Results {
    lines: Lines,
    /// Sorted by id.
    index: Vec<([u8; 16], Place)>,
    total_usage: Usage,
}

impl Results {
    fn open(report: &Report) -> Result<Self, JobError> {
        let path = &report.output;
        let file = File::open(path).map_err(|cause| JobError::io("read", path, cause))?;
        let (mut index, mut total_usage, mut is_real) = (Vec::new(), Usage::default(), false);
        let (lines, _) = read_lines(file, path, |place, line| {
            // Once a job has real results, those of its rehearsal stand for nothing.
            if !line.scripted && !is_real {
                (index, total_usage, is_real) = (Vec::new(), Usage::default(), true);
            }
            if line.scripted != is_real {
                index.push((fingerprint::of_id(&line.id), place));
                total_usage += &line.usage;
            }
            Ok(())
        })?;
        index.sort_unstable_by_key(|(id, place)| (*id, std::cmp::Reverse(*place)));
        index.dedup_by_key(|(id, _)| *id);
        Ok(Self { lines, index, total_usage })
    }

    fn for_each(
        mut self,
        input: Option<Table>,
        report: &Report,
        mut write: impl FnMut(&Row) -> io::Result<()>,
    ) -> Result<Progress, JobError> {
        let mut progress = Progress { total_usage: self.total_usage, ..Progress::default() };
        let mut emit = |row: Row, id: Option<String>, place: Option<Place>| {
            let changed =
                || JobError::new(format!("{} changed meanwhile", report.output.display()));
            let line = match place {
                Some(place) => {
                    self.lines.seek(place)?;
                    let (_, text) = self.lines.next()?.ok_or_else(changed)?;
                    Some(Line::read(text).map_err(|_| changed())?)
                }
                None => None,
            };
            progress.total += 1;
            line.iter().for_each(|line| progress.count(line.status));
            let id = id.or_else(|| Some(line.as_ref()?.id.to_string())).unwrap_or_default();
            write(&joined(row, id, line.as_ref(), report)).map_err(unwritable)
        };

        let Some(mut table) = input else {
            self.index.sort_unstable_by_key(|(_, place)| *place);
            self.index
                .iter()
                .try_for_each(|(_, place)| emit(Row::default(), None, Some(*place)))?;
            return Ok(progress);
        };
        while let Some((place, row)) = table.next()? {
            let wrong = |problem| JobError::at(table.path(), place.line, problem);
            let row = row.map_err(wrong)?;
            let id = row.id(report.id_column.as_deref()).map_err(wrong)?;
            let id = id.unwrap_or_else(|| place.row.to_string());
            let found = self.index.binary_search_by_key(&fingerprint::of_id(&id), |(id, _)| *id);
            emit(row, Some(id), found.ok().map(|at| self.index[at].1))?;
        }
        Ok(progress)
    }
}

fn unwritable(cause: io::Error) -> JobError {
    JobError::io("write", "the report".as_ref(), cause)
}

/// The input's row, followed by our columns.
fn joined(mut row: Row, id: String, line: Option<&Line<'_>>, report: &Report) -> Row {
    let usage = line.map(|line| line.usage.totals()).unwrap_or_default();
    let status = match line.map(|line| line.status) {
        None | Some(Status::Interrupted) => "pending",
        Some(Status::Answered) => "answered",
        Some(Status::Unanswered) => "unanswered",
        Some(Status::Failed { .. }) => "failed",
    };
    // A count that is not final would pass for the whole.
    let count = |tokens: u64| {
        let json = serde_json::value::to_raw_value(&tokens).ok()?;
        line.filter(|_| usage.is_final()).map(|_| Cell::Json(json))
    };
    let ours = [
        ("custom_id", Some(Cell::Text(id))),
        ("status", Some(Cell::Text(status.to_owned()))),
        ("answer", line.and_then(Line::answer)),
        ("reason", line.and_then(Line::reason).map(Cell::Text)),
        ("input_tokens", count(usage.prompt_tokens())),
        ("output_tokens", count(usage.output_tokens.unwrap_or(0))),
    ];
    if report.id_column.as_deref().is_none_or(|column| is_same_name(column, "custom_id")) {
        row.0.retain(|(name, _)| !is_same_name(name, "custom_id"));
    }
    for (name, _) in &mut row.0 {
        if ours.iter().any(|(our, _)| is_same_name(name, our)) {
            *name = format!("input_{name}").into();
        }
    }
    let null = || Cell::Json(RawValue::NULL.to_owned());
    row.0.extend(ours.map(|(name, cell)| (Arc::from(name), cell.unwrap_or_else(null))));
    row
}

/// Where each cell of `row` stands in `header`. Repeated names match in their order.
#[cfg(feature = "csv")]
fn places_in(header: &Row, row: &Row) -> Vec<Option<usize>> {
    let names = |row: &Row, n: usize| row.0.get(n).map(|(name, _)| name.clone());
    let place = |n: usize| {
        if names(header, n) == names(row, n) {
            return Some(n);
        }
        let repeats = row.0[..n].iter().filter(|(name, _)| *name == row.0[n].0).count();
        (0..header.0.len()).filter(|at| header.0[*at].0 == row.0[n].0).nth(repeats)
    };
    (0..row.0.len()).map(place).collect()
}

/// The text, such that no spreadsheet takes it for a formula. A number is none.
#[cfg(feature = "csv")]
fn inert(text: &str) -> std::borrow::Cow<'_, str> {
    let is_formula = text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}").into() } else { text.into() }
}

/// Keeps the kind, by which a caller knows that the reader has left.
#[cfg(feature = "csv")]
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
