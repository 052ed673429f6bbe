//! Replacing a file so that no crash leaves half of it.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Writes a temporary file beside `target`, and renames it into its place.
pub(super) fn replace(
    target: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let (temporary, permissions) = prepare(target)?;
    fill(temporary.as_file(), permissions, write)?;
    temporary.persist(target)?;

    // Not every system can sync a folder, and the file is whole either way.
    drop(File::open(folder(target)).and_then(|folder| folder.sync_all()));
    Ok(())
}

/// The temporary file that would replace `target`, and the permissions that it is to get.
pub(super) fn prepare(target: &Path) -> io::Result<(NamedTempFile, Option<Permissions>)> {
    let permissions = fs::metadata(target).ok().map(|existing| existing.permissions());
    // Renaming needs write permission on the folder, not on the file, so it would not refuse.
    if permissions.as_ref().is_some_and(Permissions::readonly) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    let mut name = tempfile::Builder::new();
    Ok((name.prefix(".flashwire-").suffix(".tmp").tempfile_in(folder(target))?, permissions))
}

pub(super) fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn fill(
    file: &File,
    permissions: Option<Permissions>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, file);
    write(&mut out)?;
    out.flush()?;
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    file.sync_all()
}

/// Unlike `fs::canonicalize`, also follows a link to a file that does not exist yet.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = folder(&path).join(fs::read_link(&path)?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
