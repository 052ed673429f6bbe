//! Files named on the command line, where `-` is stdin.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use flashwire::Request;

use crate::output::{Exit, Result, note};

pub(crate) const STDIN: &str = "-";

pub(crate) fn is_stdin(path: &Path) -> bool {
    [STDIN, "/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&path)
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new(STDIN) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|why| unreadable(path, &why))?))
}

/// A file's text, without the byte order mark that some editors put first.
pub(crate) fn text(path: &Path) -> Result<String> {
    let mut text = io::read_to_string(open(path)?).map_err(|why| unreadable(path, &why))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// The text of stdin. A pipe that stays open and silent would otherwise look like a hang.
pub(crate) fn patient_stdin() -> Result<String> {
    let (done, waiting) = mpsc::channel::<()>();
    if !io::stdin().is_terminal() {
        thread::spawn(move || {
            if waiting.recv_timeout(Duration::from_secs(3)) == Err(RecvTimeoutError::Timeout) {
                note("waiting for stdin to end; --no-stdin leaves it alone");
            }
        });
    }
    let text = text(Path::new(STDIN));
    drop(done);
    text
}

pub(crate) fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = open(path)?.take(limit.saturating_add(1));
    file.read_to_end(&mut bytes).map_err(|why| unreadable(path, &why))?;
    if bytes.len() as u64 > limit {
        let problem = format!("it is larger than the limit of {} MiB for a request", limit >> 20);
        return Err(unreadable(path, &io::Error::other(problem)));
    }
    Ok(bytes)
}

pub(crate) fn request(path: &Path) -> Result<Request> {
    Ok(Request::from_json(&text(path)?)?)
}

pub(crate) fn unreadable(path: &Path, why: &io::Error) -> Exit {
    let name = if path == Path::new(STDIN) { Path::new("stdin") } else { path };
    Exit::config(format!("cannot read {}: {why}", name.display()))
}
