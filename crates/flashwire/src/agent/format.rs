//! A conversation as versioned JSON.

use std::fmt::Display;
use std::io::{self, Write};

use flashwire_protocol::{Block, Request, StopReason, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Conversation;
use super::history::History;
use crate::{Error, ErrorKind};

impl Conversation {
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

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &self.document())?;
        out.write_all(b"\n")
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

pub(super) fn parse(text: &str) -> io::Result<Conversation> {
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

/// Refuses most files of other kinds before they are read whole.
pub(super) fn check_opening(start: &[u8]) -> io::Result<()> {
    match start.strip_prefix(BOM.as_bytes()).unwrap_or(start).trim_ascii_start().first() {
        None | Some(b'{') => Ok(()),
        Some(_) => Err(io::Error::other(FOREIGN)),
    }
}

pub(super) fn damaged(cause: impl Display) -> io::Error {
    io::Error::other(format!("it is damaged: {cause}"))
}

pub(super) fn failure(kind: ErrorKind, what: impl Display, cause: io::Error) -> Error {
    Error::new(kind, format!("{what}: {cause}")).with_source(cause)
}

const FORMAT: &str = "flashwire-conversation";
const VERSION: u64 = 1;
const BOM: &str = "\u{feff}";
const FOREIGN: &str = "it is not a Flashwire conversation";
