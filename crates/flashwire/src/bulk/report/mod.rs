//! A job's results as a table.

mod print;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::lines::{Lines, Place};
use super::store::{Line, Source, Status, fingerprint, read_lines};
use super::table::{Cell, Row, Table, is_same_name};
use super::{JobError, Progress};
use crate::Usage;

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
    /// A row with no result is `pending`, and one whose cells are not those that were answered is
    /// `changed`. A column that has the name of one of ours gets the prefix `input_`.
    pub fn input(self, input: impl Into<PathBuf>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// The input's column of ids, in place of the one that the job recorded.
    pub fn id_column(self, column: impl Into<String>) -> Self {
        Self { id_column: Some(column.into()), ..self }
    }

    /// Writes one JSON object a line, and gives the totals.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or is not of its kind, or if `out` does. Fails after the
    /// last row if any was `changed`.
    pub fn write_json_lines(&self, mut out: impl Write) -> Result<Progress, JobError> {
        let mut results = Results::open(self)?;
        let input = results.open_input(self)?;
        let written = results.for_each(input, self, |row| print::json_line(row, &mut out));
        out.flush().map_err(unwritable).and(written)
    }

    /// Writes CSV, and gives the totals. A cell that a spreadsheet would run as a formula gets a
    /// `'` before it.
    ///
    /// # Errors
    ///
    /// As for [`write_json_lines`](Self::write_json_lines).
    #[cfg(feature = "csv")]
    pub fn write_csv(&self, mut out: impl Write) -> Result<Progress, JobError> {
        let mut results = Results::open(self)?;
        let mut input = results.open_input(self)?;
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
        let header = joined(header, String::new(), Found::Nothing, results.id_column.as_deref());

        // Without the byte-order mark, Excel would not read the file as UTF-8.
        out.write_all("\u{feff}".as_bytes()).map_err(unwritable)?;
        print::csv_line(header.0.iter().map(|(name, _)| name), &mut out).map_err(unwritable)?;
        let written = results.for_each(input, self, |row| {
            let mut cells = vec!["".into(); header.0.len()];
            for ((_, cell), place) in row.0.iter().zip(places_in(&header, row)) {
                let place = place.ok_or_else(|| io::Error::other("the input changed meanwhile"))?;
                cells[place] = cell.text();
            }
            print::csv_line(cells, &mut out)
        });
        out.flush().map_err(unwritable).and(written)
    }
}

/// The output, with an index of each id's last line.
struct Results {
    lines: Lines,
    /// Sorted by id.
    index: Vec<([u8; 16], Place)>,
    /// Only the usage, and whether the results are scripted.
    progress: Progress,
    id_column: Option<String>,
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
        let scripted = !is_real && !index.is_empty();
        let progress = Progress { total_usage, scripted, ..Progress::default() };
        Ok(Self { lines, index, progress, id_column: report.id_column.clone() })
    }

    /// Asks the table for the columns that the job's last run asked for, and so reads it alike.
    fn open_input(&mut self, report: &Report) -> Result<Option<Table>, JobError> {
        let Some(path) = &report.input else { return Ok(None) };
        let mut names = Vec::new();
        if let Some(last) = self.index.iter().map(|(_, place)| *place).max()
            && let Some(Source { id, columns, .. }) =
                line_at(&mut self.lines, last, report)?.source()
        {
            (names, self.id_column) = (columns, self.id_column.take().or(id));
        }
        let names: Vec<_> =
            names.iter().chain(&self.id_column).map(|name| [name.as_str()]).collect();
        Table::open(path, &names.iter().map(|name| &name[..]).collect::<Vec<_>>()).map(Some)
    }

    fn for_each(
        self,
        input: Option<Table>,
        report: &Report,
        mut write: impl FnMut(&Row) -> io::Result<()>,
    ) -> Result<Progress, JobError> {
        let Self { mut lines, mut index, mut progress, id_column } = self;
        let mut emit = |row: Row, id: String, found: Found<'_>| {
            progress.total += 1;
            if let Found::Line(line) = found {
                progress.count(line.status);
            }
            write(&joined(row, id, found, id_column.as_deref())).map_err(unwritable)
        };

        let Some(mut table) = input else {
            index.sort_unstable_by_key(|(_, place)| *place);
            for (_, place) in index {
                let line = line_at(&mut lines, place, report)?;
                emit(Row::default(), line.id.to_string(), Found::Line(&line))?;
            }
            return Ok(progress);
        };
        let (mut changed, mut first_changed) = (0, None);
        while let Some((place, row)) = table.next()? {
            let wrong = |problem| JobError::at(table.path(), place.line, problem);
            let row = row.map_err(wrong)?;
            let id = row.id(id_column.as_deref()).map_err(wrong)?;
            let id = id.unwrap_or_else(|| place.row.to_string());
            let at = index.binary_search_by_key(&fingerprint::of_id(&id), |(id, _)| *id).ok();
            let line = at.map(|at| line_at(&mut lines, index[at].1, report)).transpose()?;
            let found = match &line {
                Some(line) if line.source().is_none_or(|source| source.is(&row)) => {
                    Found::Line(line)
                }
                Some(line) if line.status == Status::Answered => {
                    changed += 1;
                    first_changed.get_or_insert(place.line);
                    Found::Changed
                }
                // A row that was mended after it failed is sent by the next run.
                _ => Found::Nothing,
            };
            emit(row, id, found)?;
        }
        let Some(line) = first_changed else { return Ok(progress) };
        let problem = format!(
            "{CHANGED}. Was the table sorted or edited? Such rows are marked `changed`: {changed} of {}",
            progress.total
        );
        Err(JobError::at(table.path(), line, problem))
    }
}

/// What the output has for a row.
#[derive(Clone, Copy)]
enum Found<'a> {
    Nothing,
    /// An answer under its id, but to other cells.
    Changed,
    Line(&'a Line<'a>),
}

fn line_at<'a>(lines: &'a mut Lines, place: Place, report: &Report) -> Result<Line<'a>, JobError> {
    lines.seek(place)?;
    let line = lines.next()?.and_then(|(_, text)| Line::read(text).ok());
    line.ok_or_else(|| JobError::new(format!("{} changed meanwhile", report.output.display())))
}

fn unwritable(cause: io::Error) -> JobError {
    JobError::io("write", "the report".as_ref(), cause)
}

/// The input's row, followed by our columns.
fn joined(mut row: Row, id: String, found: Found<'_>, id_column: Option<&str>) -> Row {
    let (status, line, reason) = match found {
        Found::Nothing => ("pending", None, None),
        Found::Changed => ("changed", None, Some(CHANGED.to_owned())),
        Found::Line(line) => {
            let status = match line.status {
                Status::Answered => "answered",
                Status::Unanswered => "unanswered",
                Status::Failed { .. } => "failed",
                Status::Interrupted => "pending",
            };
            (status, Some(line), line.reason())
        }
    };
    let usage = line.map(|line| line.usage.totals()).unwrap_or_default();
    // A count that is not final would pass for the whole.
    let count =
        |tokens: u64| line.filter(|_| usage.is_final()).map(|_| Cell::Json(tokens.to_string()));
    let ours = [
        ("custom_id", Some(Cell::Text(id))),
        ("status", Some(Cell::Text(status.to_owned()))),
        ("answer", line.and_then(Line::answer)),
        ("reason", reason.map(Cell::Text)),
        ("input_tokens", count(usage.prompt_tokens())),
        ("output_tokens", count(usage.output_tokens.unwrap_or(0))),
    ];
    if id_column.is_none_or(|column| is_same_name(column, "custom_id")) {
        row.0.retain(|(name, _)| !is_same_name(name, "custom_id"));
    }
    for (name, _) in &mut row.0 {
        // `input_status` moves aside too, to leave its name to the input's `status`.
        let mut stems = std::iter::successors(Some(&**name), |name| name.strip_prefix("input_"));
        if stems.any(|stem| ours.iter().any(|(our, _)| is_same_name(stem, our))) {
            *name = format!("input_{name}").into();
        }
    }
    let null = || Cell::Json("null".to_owned());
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

const CHANGED: &str = "the answer under this row's id is to other cells";
