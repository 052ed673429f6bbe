use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

/// A new file in `folder`, open for reading and writing, that on Unix only its owner can open.
pub(crate) fn create(folder: &Path) -> io::Result<(File, PathBuf)> {
    let path = folder.join(format!(".flashwire-{:016x}.tmp", fastrand::u64(..)));
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    Ok((options.read(true).write(true).create_new(true).open(&path)?, path))
}
