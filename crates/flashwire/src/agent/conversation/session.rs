//! A conversation in a file.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use same_file::Handle;

use super::format::{check_opening, damaged, failure, parse};
use super::{Conversation, atomic_file};
use crate::{Error, ErrorKind};

/// A conversation's file, locked against other sessions for as long as this lives.
///
/// Hold one from before you load until after you save. Then two programs on one file take turns,
/// and neither loses a reply that it has paid for. Its methods block on the disk.
///
/// ```no_run
/// # use flashwire::{Client, Conversation, Error, MINIMAX_M3_1_FLASH, Request, Session, Tools};
/// # async fn f(client: Client, tools: Tools) -> Result<(), Error> {
/// let mut session = Session::open("chat.json")?;
/// let mut conversation = match session.load()? {
///     Some(saved) => saved,
///     None => Conversation::new(Request::new(MINIMAX_M3_1_FLASH))?,
/// };
/// conversation.push_user("What next?")?;
/// client.run(&mut conversation, &tools).on_commit(|it| session.save(it)).await?.answer()?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Session {
    /// As it was named, for errors.
    path: PathBuf,
    /// Where its symbolic links lead.
    target: PathBuf,
    /// The file's length and time when it was last loaded or saved, if it has been.
    known: Option<Stamp>,
    _lock: Lock,
}

impl Session {
    /// Waits until no other session has the file, which need not exist yet.
    ///
    /// # Errors
    ///
    /// Fails with `io` if the file could not be saved, so that no reply is paid for in vain.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::lock(path.as_ref(), |file| file.lock().map_err(TryLockError::Error))
            .map_err(|error| cannot_save(ErrorKind::Io, path.as_ref(), error.into()))
    }

    /// As [`open`](Self::open), but gives `None` at once if another session has the file.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn try_open(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        match Self::lock(path.as_ref(), File::try_lock) {
            Ok(session) => Ok(Some(session)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => {
                Err(cannot_save(ErrorKind::Io, path.as_ref(), cause))
            }
        }
    }

    /// As [`Conversation::load`].
    ///
    /// # Errors
    ///
    /// As there.
    pub fn load(&mut self) -> Result<Option<Conversation>, Error> {
        let stamp = stamp(&self.target);
        Conversation::load(&self.path).inspect(|_| self.known = Some(stamp))
    }

    /// As [`Conversation::save`].
    ///
    /// # Errors
    ///
    /// As there. It also refuses, with `io`, to save over what a program that takes no lock has
    /// written since this session last loaded or saved.
    pub fn save(&mut self, conversation: &Conversation) -> Result<(), Error> {
        let failed = |kind, cause| cannot_save(kind, &self.path, cause);
        match self.known {
            None => drop(
                read_file(&self.target, read_without_media)
                    .map_err(|it| failed(ErrorKind::Config, it))?,
            ),
            Some(known) if known == stamp(&self.target) => {}
            Some(_) => return Err(failed(ErrorKind::Io, io::Error::other("it changed meanwhile"))),
        }
        atomic_file::replace(&self.target, |out| conversation.write(out))
            .map_err(|cause| failed(ErrorKind::Io, cause))?;
        self.known = Some(stamp(&self.target));
        Ok(())
    }

    fn lock(
        path: &Path,
        take: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self, TryLockError> {
        let target = atomic_file::follow_links(path).map_err(TryLockError::Error)?;
        atomic_file::prepare(&target).map_err(TryLockError::Error)?;
        let lock = Lock::beside(&target, take)?;
        Ok(Self { path: path.to_owned(), target, known: None, _lock: lock })
    }
}

impl Conversation {
    /// Reads a saved conversation. Gives `None` if there is none yet: the folder has no such
    /// file, or the file is empty.
    ///
    /// # Errors
    ///
    /// Fails with `config`, naming the cause, if the file cannot be read, is damaged, is not a
    /// conversation, or was written by a newer version of Flashwire.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = path.as_ref();
        read_file(path, |file, bytes| file.read_to_end(bytes).map(drop)).map_err(|cause| {
            failure(ErrorKind::Config, format_args!("cannot load {}", path.display()), cause)
        })
    }

    /// Writes the conversation to a file, with the results of a half-finished turn.
    ///
    /// Whenever the process or the machine stops, the path holds the old file or the new one,
    /// whole. A symbolic link is followed, an existing file keeps its permissions, and on Unix a
    /// new one is private to its owner. Blocks until the data is on the disk.
    ///
    /// Where several programs use one file, load and save through a [`Session`].
    ///
    /// # Errors
    ///
    /// Fails with `io` if the file cannot be written or a `Session` has it, and with `config` if
    /// [`load`](Self::load) would refuse what is there now. Either way it is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let taken = || {
            cannot_save(ErrorKind::Io, path.as_ref(), io::Error::other("a session has locked it"))
        };
        Session::try_open(&path)?.ok_or_else(taken)?.save(self)
    }
}

/// A lock on a file of its own, since saving replaces the conversation's.
#[derive(Debug)]
struct Lock {
    path: PathBuf,
    _handle: Handle,
}

impl Lock {
    fn beside(
        target: &Path,
        take: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self, TryLockError> {
        let name = [".".as_ref(), target.file_name().unwrap_or_default(), ".lock".as_ref()];
        let path = atomic_file::folder(target).join(OsString::from_iter(name));
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path);
            let file = file.map_err(TryLockError::Error)?;
            take(&file)?;
            let handle = Handle::from_file(file).map_err(TryLockError::Error)?;
            // The last holder removes the file, and a lock on a removed file keeps nobody out.
            match Handle::from_path(&path) {
                Ok(there) if there == handle => return Ok(Self { path, _handle: handle }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(TryLockError::Error(error));
                }
                _ => {}
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // One that is left behind does no harm.
        let _ = fs::remove_file(&self.path);
    }
}

type Stamp = Option<(u64, SystemTime)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn cannot_save(kind: ErrorKind, path: &Path, cause: io::Error) -> Error {
    failure(kind, format_args!("cannot save to {}", path.display()), cause)
}

fn read_file(
    path: &Path,
    read: impl FnOnce(&mut BufReader<File>, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<Option<Conversation>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            if atomic_file::folder(path).is_dir() {
                return Ok(None);
            }
            return Err(io::Error::other("its folder does not exist"));
        }
        metadata => metadata?,
    };
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() == 0 {
        return Ok(None);
    }
    let mut file = BufReader::with_capacity(64 * 1024, File::open(path)?);
    check_opening(file.fill_buf()?)?;
    let mut bytes = Vec::new();
    read(&mut file, &mut bytes)?;
    parse(str::from_utf8(&bytes).map_err(damaged)?).map(Some)
}

/// Reads a file with each long run of base64 clipped. What remains is valid just when the file is.
fn read_without_media(file: &mut BufReader<File>, bytes: &mut Vec<u8>) -> io::Result<()> {
    const KEPT: usize = 1024;
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/');
    let mut after_base64 = false;
    loop {
        let buffer = file.fill_buf()?;
        if buffer.is_empty() {
            return Ok(());
        }
        for piece in buffer.chunks(KEPT) {
            let all_base64 = piece.len() == KEPT && piece.iter().all(is_base64);
            if !(all_base64 && after_base64) {
                bytes.extend_from_slice(piece);
            }
            after_base64 = all_base64;
        }
        let length = buffer.len();
        file.consume(length);
    }
}
