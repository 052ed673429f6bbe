//! Files named on the command line, where `-` is stdin.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flashwire::Request;

use crate::output::{Exit, Result};

pub(crate) const STDIN: &str = "-";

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

pub(crate) fn request(path: &Path) -> Result<Request> {
    Ok(Request::from_json(&text(path)?)?)
}

pub(crate) fn unreadable(path: &Path, why: &io::Error) -> Exit {
    let name = if path == Path::new(STDIN) { Path::new("stdin") } else { path };
    Exit::config(format!("cannot read {}: {why}", name.display()))
}
