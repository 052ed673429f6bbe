//! The file of what each message used.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use flashwire::Receipt;
use serde::Serialize;

use crate::output::{Exit, Result, say};

pub(super) struct Ledger {
    file: File,
    is_scripted: bool,
    /// The file may end in part of a line.
    is_torn: AtomicBool,
    has_failed: AtomicBool,
}

#[derive(Serialize)]
struct Line<'a> {
    version: u8,
    time: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    scripted: bool,
    #[serde(flatten)]
    receipt: &'a Receipt,
}

impl Ledger {
    pub(super) fn open(path: &Path, is_scripted: bool) -> Result<Self> {
        let mut options = File::options();
        // An error's words may tell of the upstream, or quote a prompt.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create(true).open(path);
        let file = file.map_err(|why| Exit::io(format_args!("open {}", path.display()), &why))?;
        let is_torn = (path.is_file() && last_byte(path).is_ok_and(|byte| byte != b'\n')).into();
        Ok(Self { file, is_scripted, is_torn, has_failed: AtomicBool::new(false) })
    }

    /// One write for each line, so that several relays can share the file.
    pub(super) fn add(&self, receipt: &Receipt) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let line =
            serde_json::to_string(&Line { version: 1, time, scripted: self.is_scripted, receipt });
        let line = line.expect("a receipt has a JSON form");
        let start = if self.is_torn.swap(false, Relaxed) { "\n" } else { "" };
        if let Err(why) = (&self.file).write_all(format!("{start}{line}\n").as_bytes()) {
            self.is_torn.store(true, Relaxed);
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

fn last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte).map(|()| byte[0])
}
