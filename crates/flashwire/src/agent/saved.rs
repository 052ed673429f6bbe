//! A conversation as versioned JSON, and as a file.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flashwire_protocol::{Block, Request, StopReason, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::history::History;
use super::{Conversation, atomic_file};
use crate::{Error, ErrorKind};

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
    /// # Errors
    ///
    /// Fails with `io` if the file cannot be written, and with `config` if [`load`](Self::load)
    /// would refuse what is there now. Either way it is left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let write = |out: &mut dyn Write| {
            serde_json::to_writer(&mut *out, &self.document())?;
            out.write_all(b"\n")
        };
        let failed =
            |kind, cause| failure(kind, format_args!("cannot save to {}", path.display()), cause);
        read_file(path, read_without_media).map_err(|cause| failed(ErrorKind::Config, cause))?;
        atomic_file::replace(path, write).map_err(|cause| failed(ErrorKind::Io, cause))
    }

    /// Reads the text that [`to_json`](Self::to_json) or [`save`](Self::save) wrote.
    ///
    /// # Errors
    ///
    /// Fails as [`load`](Self::load) does.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|cause| failure(ErrorKind::Config, "cannot load the text", cause))
    }

    /// The text that [`save`](Self::save) writes, for a store of your own.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.document()).expect("the protocol's types have a JSON form")
    }

    fn document(&self) -> Document<&Request, &Block> {
        Document {
            format: FORMAT.to_owned(),
            version: VERSION,
            scripted: self.scripted,
            finished: self.finished,
            stop_reason: self.stop_reason.clone(),
            usage: self.usage.clone(),
            results: self.history.early_results().collect(),
            request: self.request(),
        }
    }
}

#[derive(Serialize, Deserialize)]
// The next save would lose an unknown member.
#[serde(deny_unknown_fields)]
struct Document<R, B> {
    format: String,
    version: u64,
    scripted: Option<bool>,
    finished: bool,
    stop_reason: Option<StopReason>,
    usage: Usage,
    results: Vec<B>,
    request: R,
}

/// The members that every version has.
#[derive(Deserialize)]
struct Header {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
}

fn parse(text: &str) -> io::Result<Conversation> {
    let text = text.strip_prefix(BOM).unwrap_or(text);
    check_opening(text.as_bytes())?;
    let header: Header = serde_json::from_str(text).map_err(damaged)?;
    if header.format.is_none_or(|format| format != FORMAT) {
        return Err(io::Error::other(FOREIGN));
    }
    match header.version.and_then(|version| version.as_u64()) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            return Err(io::Error::other(format!(
                "it has version {newer} of the format, and this Flashwire reads up to {VERSION}; \
                 a newer Flashwire wrote it"
            )));
        }
        _ => return Err(damaged("it has no valid `version`")),
    }

    let saved: Document<&RawValue, Block> = serde_json::from_str(text).map_err(damaged)?;
    let request = Request::from_json(saved.request.get()).map_err(damaged)?;
    let history = History::new(request, saved.results).map_err(damaged)?;
    if saved.finished && history.pending_calls().next().is_some() {
        return Err(damaged("it is marked as finished, but has pending calls"));
    }
    let Document { usage, scripted, finished, stop_reason, .. } = saved;
    Ok(Conversation { history, usage, scripted, finished, stop_reason })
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

/// Refuses most files of other kinds before they are read whole.
fn check_opening(start: &[u8]) -> io::Result<()> {
    match start.strip_prefix(BOM.as_bytes()).unwrap_or(start).trim_ascii_start().first() {
        None | Some(b'{') => Ok(()),
        Some(_) => Err(io::Error::other(FOREIGN)),
    }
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

fn damaged(cause: impl Display) -> io::Error {
    io::Error::other(format!("it is damaged: {cause}"))
}

fn failure(kind: ErrorKind, what: impl Display, cause: io::Error) -> Error {
    Error::new(kind, format!("{what}: {cause}")).with_source(cause)
}

const FORMAT: &str = "flashwire-conversation";
const VERSION: u64 = 1;
const BOM: &str = "\u{feff}";
const FOREIGN: &str = "it is not a Flashwire conversation";
