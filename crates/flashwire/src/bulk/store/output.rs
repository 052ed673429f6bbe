//! The output file: read at the start, then only added to.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use same_file::Handle;

use super::fingerprint;
use super::line::{Line, is_torn};
use crate::bulk::JobError;
use crate::bulk::lines::{Lines, Place};

pub(in crate::bulk) struct Output {
    /// Locked for as long as it is open.
    file: File,
    path: PathBuf,
    /// Where a line that is not whole begins.
    torn: Option<u64>,
    /// Where this run's lines begin, and where they end. Any other length is someone else's doing.
    start: u64,
    end: u64,
    /// When the oldest line was added that may not be on the disk yet.
    unsynced: Option<Instant>,
    /// When the path was last seen to lead to this file.
    seen: Instant,
    /// The first thing that went wrong, and the lines that it kept out of the file.
    failure: Option<JobError>,
    unwritten: Vec<String>,
}

impl Output {
    /// Refuses a path that cannot keep a job's results.
    pub(in crate::bulk) fn check_path(path: &Path, input: &Path) -> Result<(), JobError> {
        let is_file = |path| fs::metadata(path).ok().map(|metadata| metadata.is_file());
        let problem = match (is_file(path), is_file(input)) {
            (Some(false), _) => "is not a regular file, which a restart needs",
            (Some(true), Some(true)) if same_file::is_same_file(path, input).unwrap_or(false) => {
                "is the same file as the input; name another output"
            }
            _ => return Ok(()),
        };
        Err(JobError::new(format!("{} {problem}", path.display())))
    }

    /// Opens or creates the file, locks it, and shows `visit` each line. It changes nothing.
    pub(in crate::bulk) fn open(
        path: &Path,
        visit: impl FnMut(Place, &Line<'_>) -> Result<(), &'static str>,
    ) -> Result<Self, JobError> {
        let failed = |cause| JobError::io("open", path, cause);
        let file = open_alone(path).map_err(|error| match error {
            TryLockError::WouldBlock => {
                // On Windows a spreadsheet or an editor that has the file open keeps writers out too.
                let other = if cfg!(windows) { ", or a program has it open" } else { "" };
                JobError::new(format!("another job is writing {}{other}", path.display()))
            }
            TryLockError::Error(cause) => failed(cause),
        })?;
        let (lines, torn) = read_lines(file.try_clone().map_err(failed)?, path, visit)?;
        let (path, end) = (path.to_owned(), torn.unwrap_or(lines.offset()));
        let (unsynced, failure, unwritten) = Default::default();
        Ok(Self {
            file,
            path,
            torn,
            start: end,
            end,
            unsynced,
            seen: Instant::now(),
            failure,
            unwritten,
        })
    }

    /// Cuts off a line that is not whole.
    pub(in crate::bulk) fn mend(&mut self) -> Result<(), JobError> {
        if let Some(offset) = self.torn {
            self.file.set_len(offset).map_err(|cause| self.unwritable(cause))?;
            self.torn = None;
        }
        Ok(())
    }

    /// Adds a line, and says whether that worked. [`finish`](Self::finish) hands it back if not.
    pub(in crate::bulk) fn add(&mut self, line: String) -> bool {
        let is_written = self.write(line);
        if self.seen.elapsed() >= LOOK_INTERVAL {
            self.follow_path();
        }
        if self.unsynced.is_some_and(|since| since.elapsed() >= SYNC_INTERVAL) {
            self.sync();
        }
        is_written
    }

    /// Whether the run should stop.
    pub(in crate::bulk) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Has the lines reach the disk, and makes sure that they are where a restart will look.
    pub(in crate::bulk) fn finish(mut self) -> Result<(), JobError> {
        if !self.follow_path() {
            let mut lines = Vec::new();
            let _ = self.for_own_lines(|_, text| lines.push(text));
            self.unwritten.splice(..0, lines);
        }
        if let Err(error) = self.seek_end() {
            self.failure.get_or_insert(error);
        }
        self.sync();
        self.failure.map_or(Ok(()), |error| Err(error.with_unwritten(self.unwritten)))
    }

    fn write(&mut self, line: String) -> bool {
        let Err(error) = self.append(&line) else { return true };
        self.failure.get_or_insert(error);
        self.unwritten.push(line);
        false
    }

    /// Hands a line to the system, where it outlives the process. If that fails, none of it stays.
    fn append(&mut self, line: &str) -> Result<(), JobError> {
        self.mend()?;
        self.seek_end()?;
        // Only after a line of this run's is the file known to end in a line break.
        let needs_break = self.start == self.end
            && lacks_line_break(&self.file, self.end).map_err(|cause| self.unwritable(cause))?;
        let line = [if needs_break { "\n" } else { "" }, line, "\n"].concat();
        if let Err(cause) = self.file.write_all(line.as_bytes()) {
            self.torn = Some(self.end);
            return self.mend().and(Err(self.unwritable(cause)));
        }
        self.end += line.len() as u64;
        self.unsynced.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn seek_end(&mut self) -> Result<(), JobError> {
        let end = self.file.seek(SeekFrom::End(0)).map_err(|cause| self.unwritable(cause))?;
        if end != self.end {
            (self.start, self.end) = (end, end);
            self.note(
                "was cut or written to while the job ran. Rows that it has lost will be sent again",
            );
        }
        Ok(())
    }

    fn sync(&mut self) {
        if self.unsynced.take().is_some()
            && let Err(cause) = self.file.sync_data()
        {
            self.failure.get_or_insert(self.unwritable(cause));
        }
    }

    /// If the path no longer leads to this file, goes on in the one that is there, and gives it the
    /// results of this run that it lacks. Says whether the path now leads to the results.
    fn follow_path(&mut self) -> bool {
        self.seen = Instant::now();
        if self.is_in_place() {
            return true;
        }
        let key = |line: &Line<'_>| (fingerprint::of_id(&line.id), line.status);
        let mut present = HashSet::new();
        let there = Self::open(&self.path, |_, line| {
            present.insert(key(line));
            Ok(())
        });
        let Ok(mut there) = there else {
            self.note("was moved, replaced or deleted while the job ran");
            return false;
        };
        there.note(
            "was moved, replaced or deleted while the job ran. This run's results were put back",
        );
        let copied = self.for_own_lines(|line, text| {
            if !present.contains(&key(line)) {
                there.write(text);
            }
        });
        there.failure = copied.err().or(there.failure);
        there.unwritten.append(&mut self.unwritten);
        *self = there;
        true
    }

    fn for_own_lines(&self, mut visit: impl FnMut(&Line<'_>, String)) -> Result<(), JobError> {
        let unreadable = |cause| JobError::io("read", &self.path, cause);
        let mut file = self.file.try_clone().map_err(unreadable)?;
        file.seek(SeekFrom::Start(self.start)).map_err(unreadable)?;
        let mut lines = Lines::new(file, &self.path, LONGEST_LINE);
        while let Some((_, text)) = lines.next()? {
            if let Ok(line) = Line::read(text) {
                visit(&line, String::from_utf8_lossy(text).into_owned());
            }
        }
        Ok(())
    }

    fn note(&mut self, problem: &str) {
        self.failure.get_or_insert(JobError::new(format!("{} {problem}", self.path.display())));
    }

    /// Any other failure to look, such as a lack of descriptors, says nothing about the file.
    fn is_in_place(&self) -> bool {
        let ours = self.file.try_clone().and_then(Handle::from_file);
        match (Handle::from_path(&self.path), ours) {
            (Ok(there), Ok(ours)) => there == ours,
            (Err(error), _) | (_, Err(error)) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    fn unwritable(&self, cause: io::Error) -> JobError {
        JobError::io("write", &self.path, cause)
    }
}

/// Shows `visit` each line, and gives where a last one begins that is not whole.
pub(in crate::bulk) fn read_lines(
    file: File,
    path: &Path,
    mut visit: impl FnMut(Place, &Line<'_>) -> Result<(), &'static str>,
) -> Result<(Lines, Option<u64>), JobError> {
    let mut lines = Lines::new(file, path, LONGEST_LINE);
    let (mut after_lines, mut torn) = (false, None);
    while let Some((place, text)) = lines.next()? {
        let refusal = |why: &str| {
            JobError::at(path, place.line, format!("{why}. The file was left untouched"))
        };
        // Only the last line can have been torn.
        if let Some((_, refusal)) = torn {
            return Err(refusal);
        }
        match Line::read(text) {
            Ok(line) => visit(place, &line).map_err(refusal)?,
            Err(why) if is_torn(text, after_lines) => torn = Some((place.offset, refusal(&why))),
            Err(why) => return Err(refusal(&why)),
        }
        after_lines = true;
    }
    Ok((lines, torn.map(|(offset, _)| offset)))
}

/// Opens the file so that no other job can write it, while anyone can read it.
fn open_alone(path: &Path) -> Result<File, TryLockError> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    // There a lock would keep readers out too.
    #[cfg(windows)]
    {
        const FILE_SHARE_READ: u32 = 1;
        const ERROR_SHARING_VIOLATION: i32 = 32;
        std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, FILE_SHARE_READ);
        options.open(path).map_err(|error| match error.raw_os_error() {
            Some(ERROR_SHARING_VIOLATION) => TryLockError::WouldBlock,
            _ => TryLockError::Error(error),
        })
    }
    #[cfg(not(windows))]
    {
        let file = options.open(path).map_err(TryLockError::Error)?;
        file.try_lock().map(|()| file)
    }
}

fn lacks_line_break(mut file: &File, length: u64) -> io::Result<bool> {
    let Some(last) = length.checked_sub(1) else { return Ok(false) };
    let mut byte = [0];
    file.seek(SeekFrom::Start(last))?;
    file.read_exact(&mut byte)?;
    Ok(byte != *b"\n")
}

/// Room for the largest message that is decoded by default, with its escapes.
const LONGEST_LINE: u64 = 2 << 30;
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const SYNC_INTERVAL: Duration = Duration::from_secs(5);
