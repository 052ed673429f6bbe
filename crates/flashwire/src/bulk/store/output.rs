//! The output file: read at the start, then only added to.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use same_file::Handle;

use super::line::{Line, is_torn};
use crate::bulk::JobError;
use crate::bulk::lines::{Lines, Place};

pub(in crate::bulk) struct Output {
    /// Locked for as long as it is open.
    file: File,
    path: PathBuf,
    /// Where a line that is not whole begins.
    torn: Option<u64>,
    /// The last line lacks its line break.
    unterminated: bool,
    /// When the oldest line was added that may not be on the disk yet.
    unsynced: Option<Instant>,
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
                JobError::new(format!("another job is writing {}", path.display()))
            }
            TryLockError::Error(cause) => failed(cause),
        })?;
        let (lines, torn) = read_lines(file.try_clone().map_err(failed)?, path, visit)?;
        let unterminated =
            torn.is_none() && lacks_line_break(&file, lines.offset()).map_err(failed)?;
        Ok(Self { file, path: path.to_owned(), torn, unterminated, unsynced: None })
    }

    /// How many more descriptors the process can open, counting up to `wanted`.
    pub(in crate::bulk) fn spare_descriptors(&self, wanted: usize) -> usize {
        let opened: Vec<File> = (0..wanted).map_while(|_| self.file.try_clone().ok()).collect();
        opened.len()
    }

    /// Cuts off a line that is not whole.
    pub(in crate::bulk) fn mend(&mut self) -> Result<(), JobError> {
        if let Some(offset) = self.torn {
            self.file.set_len(offset).map_err(|cause| self.unwritable(cause))?;
            self.torn = None;
        }
        Ok(())
    }

    /// Hands a line to the system, where it outlives the process. If that fails, none of it stays.
    pub(in crate::bulk) fn append(&mut self, line: &str) -> Result<(), JobError> {
        self.mend()?;
        let end = self.file.seek(SeekFrom::End(0)).map_err(|cause| self.unwritable(cause))?;
        let line = [if self.unterminated { "\n" } else { "" }, line, "\n"].concat();
        if let Err(cause) = self.file.write_all(line.as_bytes()) {
            self.torn = Some(end);
            return self.mend().and(Err(self.unwritable(cause)));
        }
        self.unterminated = false;
        self.unsynced.get_or_insert_with(Instant::now);
        Ok(())
    }

    pub(in crate::bulk) fn sync_if_due(&mut self) -> Result<(), JobError> {
        let due = self.unsynced.is_some_and(|since| since.elapsed() >= SYNC_INTERVAL);
        if due { self.sync() } else { Ok(()) }
    }

    /// Has the lines reach the disk, and makes sure that they are still where a restart will look.
    pub(in crate::bulk) fn sync(&mut self) -> Result<(), JobError> {
        if self.unsynced.take().is_some() {
            self.file.sync_data().map_err(|cause| self.unwritable(cause))?;
        }
        if self.is_in_place() {
            return Ok(());
        }
        Err(JobError::new(format!(
            "{} was moved, replaced or deleted while the job ran",
            self.path.display()
        )))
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
const SYNC_INTERVAL: Duration = Duration::from_secs(5);
