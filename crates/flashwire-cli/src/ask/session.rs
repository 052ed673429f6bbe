use std::path::Path;
use std::time::SystemTime;

use flashwire::{Conversation, Error, ErrorKind};

/// A conversation's file, as it was when this run found it.
pub(super) struct Session<'a> {
    path: &'a Path,
    found: Option<(u64, SystemTime)>,
}

impl<'a> Session<'a> {
    pub(super) fn open(path: &'a Path) -> Self {
        Self { path, found: stamp(path) }
    }

    /// Refuses a read-only file, before a reply is paid for that could not be saved.
    pub(super) fn load(&self) -> Result<Option<Conversation>, Error> {
        if self.path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            let message = format!("{} is read-only", self.path.display());
            return Err(Error::new(ErrorKind::Config, message));
        }
        Conversation::load(self.path)
    }

    /// Refuses to save over turns that another run has added while the model was answering.
    pub(super) fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        if stamp(self.path) == self.found {
            return conversation.save(self.path);
        }
        let name = self.path.display();
        let message =
            format!("{name} changed while the model answered, so this turn was not saved to it");
        Err(Error::new(ErrorKind::Config, message))
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
