use std::fmt::{self, Display, Write};
use std::io;
use std::path::Path;

/// A [`Job`](super::Job) whose files are wrong, or cannot be read or written.
///
/// `Display` gives one line for each problem, with the file and the line that it is in. Control
/// characters from the files are escaped.
pub struct JobError {
    problems: Vec<String>,
    io: Option<io::Error>,
    unwritten: Vec<String>,
}

impl JobError {
    /// The kind of the system's error, if reading or writing failed.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.io.as_ref().map(io::Error::kind)
    }

    /// Results that arrived but could not be written. Add these lines to the output, or the next
    /// run pays for them again.
    pub fn unwritten(&self) -> &[String] {
        &self.unwritten
    }

    pub(super) fn new(problem: String) -> Self {
        Self { problems: vec![problem], io: None, unwritten: Vec::new() }
    }

    pub(super) fn io(verb: &str, path: &Path, cause: io::Error) -> Self {
        let problem = format!("cannot {verb} {}: {cause}", path.display());
        Self { io: Some(cause), ..Self::new(problem) }
    }

    pub(super) fn at(path: &Path, line: u32, problem: impl Display) -> Self {
        // Each line is parsed alone, so the parser's own line number would mislead.
        let problem = problem.to_string().replace(" at line 1 column ", " at column ");
        Self::new(format!("{}, line {line}: {problem:.1000}", path.display()))
    }

    pub(super) fn and(mut self, other: Self) -> Self {
        self.problems.extend(other.problems);
        self
    }

    pub(super) fn with_unwritten(self, unwritten: Vec<String>) -> Self {
        Self { unwritten, ..self }
    }
}

impl Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            if index > 0 {
                f.write_char('\n')?;
            }
            problem.chars().try_for_each(|letter| {
                if letter.is_control() {
                    letter.escape_default().fmt(f)
                } else {
                    f.write_char(letter)
                }
            })?;
        }
        Ok(())
    }
}

/// Leaves out the unwritten results, which can be long or private.
impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobError").field("problems", &self.problems).finish_non_exhaustive()
    }
}

impl std::error::Error for JobError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.io.as_ref().map(|cause| cause as _)
    }
}

/// The problems of a job's items, gathered so that one run names several.
#[derive(Default)]
pub(super) struct Problems(Option<JobError>);

impl Problems {
    /// Fails once there are enough.
    pub(super) fn add(&mut self, problem: JobError) -> Result<(), JobError> {
        const ENOUGH: usize = 10;

        let all = match self.0.take() {
            Some(earlier) => earlier.and(problem),
            None => problem,
        };
        if all.problems.len() == ENOUGH {
            return Err(all.and(JobError::new("there may be more; nothing was sent".to_owned())));
        }
        self.0 = Some(all);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), JobError> {
        self.0.map_or(Ok(()), Err)
    }
}
