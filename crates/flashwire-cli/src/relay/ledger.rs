//! The file of what each message used.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use flashwire::Receipt;
use serde::Serialize;

use crate::output::{Exit, Result, say};

pub(super) struct Ledger {
    file: File,
    /// A write has failed, so the file may end in part of a line.
    has_failed: AtomicBool,
}

#[derive(Serialize)]
struct Line<'a> {
    version: u8,
    time: u64,
    #[serde(flatten)]
    receipt: &'a Receipt,
}

impl Ledger {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path);
        let file = file.map_err(|why| Exit::io(format_args!("open {}", path.display()), &why))?;
        Ok(Self { file, has_failed: AtomicBool::new(false) })
    }

    /// One write for each line, so that several relays can share the file.
    pub(super) fn add(&self, receipt: &Receipt) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let line = serde_json::to_string(&Line { version: 1, time, receipt });
        let line = line.expect("a receipt has a JSON form");
        let start = if self.has_failed.load(Relaxed) { "\n" } else { "" };
        if let Err(why) = (&self.file).write_all(format!("{start}{line}\n").as_bytes()) {
            self.has_failed.store(true, Relaxed);
            say(format_args!("error: cannot write to the ledger: {why}: {line}"));
        }
    }

    pub(super) fn check(&self) -> Result {
        if self.has_failed.load(Relaxed) {
            return Err(Exit::io("write every line of the ledger", &io::Error::other("see above")));
        }
        Ok(())
    }
}
