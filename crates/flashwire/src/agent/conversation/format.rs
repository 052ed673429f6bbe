//! A conversation as versioned JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use flashwire_protocol::{Block, Request, Role, StopReason, Usage};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::authors::Authors;
use super::history::{History, spoken};
use super::{Conversation, Detour, Measured};
use crate::agent::{Ledger, Tally};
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
        let ledger = self.ledger.models().map(|(model, tally)| (model.to_owned(), tally.clone()));
        Document {
            format: FORMAT.to_owned(),
            version: VERSION,
            scripted: self.scripted,
            finished: self.finished,
            stop_reason: self.stop_reason.clone(),
            ledger: ledger.collect(),
            measured: self.measured,
            failover: self.detour.clone(),
            authors: self.history.authors.0.clone(),
            results: self.history.early_results().collect(),
            steering: self.history.steering.iter().collect(),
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
    ledger: BTreeMap<String, Tally>,
    measured: Option<Measured>,
    failover: Option<Detour>,
    authors: BTreeMap<usize, String>,
    results: Vec<B>,
    steering: Vec<B>,
    request: R,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Version1 {
    format: String,
    version: u64,
    scripted: Option<bool>,
    finished: bool,
    stop_reason: Option<StopReason>,
    usage: Usage,
    results: Vec<Block>,
    request: Saved,
}

impl Version1 {
    /// It kept one sum of tokens and no authors, so all is put down to the model that it has now.
    fn migrate(self) -> Document<Saved, Block> {
        let Self { format, version, scripted, finished, stop_reason, usage, results, request } =
            self;
        let turns = request.0.messages.iter().filter(|turn| turn.role == Role::Assistant);
        let replies = if scripted.is_some() { turns.count() as u64 } else { 0 };
        let ledger =
            [(request.0.model.clone(), Tally { usage, replies, ..Tally::default() })].into();
        let (measured, failover, authors, steering) = Default::default();
        Document {
            format,
            version,
            scripted,
            finished,
            stop_reason,
            ledger,
            measured,
            failover,
            authors,
            results,
            steering,
            request,
        }
    }
}

impl Document<Saved, Block> {
    fn into_conversation(self) -> io::Result<Conversation> {
        let turns = &self.request.0.messages;
        let is_reply =
            |place: &usize| turns.get(*place).is_some_and(|it| it.role == Role::Assistant);
        if !self.authors.keys().all(is_reply)
            || self.measured.is_some_and(|it| it.turns > turns.len())
        {
            return Err(damaged("`authors` or `measured` names a turn that it does not have"));
        }
        let mut history = History::new(self.request.0, self.results).map_err(damaged)?;
        if self.finished && history.pending_calls().next().is_some() {
            return Err(damaged("it is marked as finished, but has pending calls"));
        }
        history.authors = Authors(self.authors);
        if !self.steering.is_empty() {
            history.steer(spoken(self.steering.into()).map_err(damaged)?);
        }
        let mut ledger = Ledger::default();
        self.ledger.iter().for_each(|(model, tally)| ledger.add(model, tally));
        let Self { scripted, finished, stop_reason, measured, failover: detour, .. } = self;
        Ok(Conversation { history, ledger, scripted, finished, stop_reason, measured, detour })
    }
}

/// Read by itself, so that the depth of the document does not count against the request's limit.
struct Saved(Request);

impl<'de> Deserialize<'de> for Saved {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        Request::from_json(text).map(Self).map_err(serde::de::Error::custom)
    }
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
    let document = match header.version.and_then(|version| version.as_u64()) {
        Some(1) => serde_json::from_str::<Version1>(text).map_err(damaged)?.migrate(),
        Some(VERSION) => serde_json::from_str(text).map_err(damaged)?,
        Some(newer) if newer > VERSION => {
            return Err(io::Error::other(format!(
                "it has version {newer} of the format, and this Flashwire reads up to {VERSION}; \
                 a newer Flashwire wrote it"
            )));
        }
        _ => return Err(damaged("it has no valid `version`")),
    };
    document.into_conversation()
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
const VERSION: u64 = 2;
const BOM: &str = "\u{feff}";
const FOREIGN: &str = "it is not a Flashwire conversation";
