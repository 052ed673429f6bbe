//! One line of the output.

use std::borrow::Cow;

use flashwire_json::{Reader, is_cut_short};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Source;
use crate::bulk::cost;
use crate::bulk::table::Cell;
use crate::protocol::{CutShort, Json};
use crate::{Delivery, Error, ErrorKind, Message, Reply, Usage};

/// A line that was read.
pub(in crate::bulk) struct Line<'a> {
    pub(in crate::bulk) id: Cow<'a, str>,
    pub(in crate::bulk) fingerprint: Option<u64>,
    pub(in crate::bulk) scripted: bool,
    pub(in crate::bulk) status: Status,
    pub(in crate::bulk) usage: Usage,
    source: Option<&'a RawValue>,
    answer: Option<&'a RawValue>,
    message: Option<Message>,
    error: Option<StoredError>,
}

impl<'a> Line<'a> {
    pub(in crate::bulk) fn read(text: &'a [u8]) -> Result<Self, String> {
        let foreign = |why: &str| format!("it is not a bulk result ({why})");
        if !text.starts_with(b"{") {
            return Err(foreign("not a JSON object"));
        }
        let line: Stored<'a> =
            serde_json::from_slice(text).map_err(|why| foreign(&why.to_string()))?;
        let version = line.version.unwrap_or(1);
        if !(1..=VERSION).contains(&version) {
            return Err(format!(
                "it has format version {version}, and this release reads up to {VERSION}"
            ));
        }
        let fingerprint = line.fingerprint.map(|hex| u64::from_str_radix(&hex, 16)).transpose();
        let fingerprint = fingerprint.map_err(|_| foreign("the fingerprint is not hexadecimal"))?;

        // Version 1 ignored members of these names, and took any object for a message.
        let [answer, usage, stated] =
            [line.answer, line.usage, line.status].map(|it| it.filter(|_| version > 1));
        let read = |json: &RawValue| Message::from_json(json.get()).unwrap_or_default();
        let message = line.message.filter(|json| json.get().starts_with('{')).map(read);
        let status = match (answer, &message, &line.error) {
            (Some(_), _, None) => Status::Answered,
            (None, Some(message), None) if message.cut_short().is_none() => Status::Answered,
            (None, Some(_), None) => Status::Unanswered,
            (None, None, Some(error)) => match stated.map(RawValue::get) {
                Some(r#""unanswered""#) => Status::Unanswered,
                Some(r#""interrupted""#) => Status::Interrupted,
                _ => Status::Failed {
                    may_be_billed: error.may_be_billed.unwrap_or(line.partial.is_some()),
                },
            },
            _ => return Err(foreign("it needs either a `message` or an `error` object")),
        };
        let usage = match (usage, &message) {
            (Some(json), _) => {
                Usage::from_json(json.get()).map_err(|why| foreign(&why.to_string()))?
            }
            (None, Some(message)) => implied_usage(status, Some(message)),
            (None, None) => implied_usage(status, line.partial.map(read).as_ref()),
        };
        let Stored { custom_id: id, scripted, source, error, .. } = line;
        Ok(Self { id, fingerprint, scripted, status, usage, source, answer, message, error })
    }

    /// Older lines have none, or may have a member of this name that someone else put there.
    pub(in crate::bulk) fn source(&self) -> Option<Source> {
        serde_json::from_str(self.source?.get()).ok()
    }

    /// Whether the server turned the item away with a 500 or the like.
    pub(in crate::bulk) fn is_server_error(&self) -> bool {
        matches!(self.status, Status::Failed { may_be_billed: false })
            && self.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Server.as_str())
    }

    /// The answer of an item that has one: its JSON, or else the message's text, or else its calls.
    pub(in crate::bulk) fn answer(&self) -> Option<Cell> {
        if let Some(json) = self.answer {
            return Some(Cell::Json(json.get().to_owned()));
        }
        let message = self.message.as_ref()?;
        let text = message.answer().ok()?;
        if !text.trim().is_empty() {
            return Some(Cell::Text(text));
        }
        let calls: Vec<_> = message.tool_calls().collect();
        serde_json::to_string(&calls).ok().map(Cell::Json)
    }

    /// Why an item has no answer.
    pub(in crate::bulk) fn reason(&self) -> Option<String> {
        match (self.status, &self.error) {
            (Status::Answered, _) => None,
            (Status::Failed { may_be_billed }, Some(StoredError { kind, message, .. })) => {
                let billed = if may_be_billed { " (may be billed)" } else { "" };
                Some(format!("{kind}{billed}: {}", message.as_deref().unwrap_or_default()))
            }
            (Status::Interrupted, _) => Some("the job stopped when it was half done".to_owned()),
            (_, Some(error)) => error.message.clone(),
            _ => Some(self.message.as_ref()?.cut_short()?.to_string()),
        }
    }
}

/// What an item's work gave: a reply, an answer as JSON, or both.
pub(in crate::bulk) struct Product {
    pub(in crate::bulk) reply: Option<Reply>,
    pub(in crate::bulk) answer: Option<Json>,
}

impl Product {
    pub(in crate::bulk) fn cut_short(&self) -> Option<CutShort> {
        self.reply.as_ref().filter(|_| self.answer.is_none())?.cut_short()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::bulk) enum Status {
    Answered,
    Unanswered,
    Failed {
        may_be_billed: bool,
    },
    /// A stop broke it off between two requests, so it is still to be done.
    Interrupted,
}

impl Status {
    pub(in crate::bulk) fn of(result: &Result<Product, Error>) -> Self {
        match result {
            Ok(product) if product.cut_short().is_none() => Self::Answered,
            Ok(_) => Self::Unanswered,
            Err(error) => Self::Failed { may_be_billed: error.may_be_billed() },
        }
    }
}

/// What a line says of its item.
pub(in crate::bulk) struct Label {
    pub(in crate::bulk) id: String,
    pub(in crate::bulk) fingerprint: u64,
    pub(in crate::bulk) source: Source,
}

/// A result as a line, without its line break. `usage` is that of all the item's attempts.
pub(in crate::bulk) fn write_line(
    Label { id, fingerprint, source }: &Label,
    scripted: bool,
    result: &Result<Product, Error>,
    status: Status,
    usage: &Usage,
) -> String {
    let (product, error) = (result.as_ref().ok(), result.as_ref().err());
    let (reply, partial) =
        (product.and_then(|it| it.reply.as_ref()), error.and_then(Error::partial));
    let implied = implied_usage(status, reply.map(|it| &**it).or(partial));
    let gist = |usage: &Usage| (usage.total_tokens(), usage.is_final());
    let usage = Some(usage).filter(|usage| gist(usage) != gist(&implied));
    let answer = product.and_then(|product| product.answer.as_ref());
    let stated = match status {
        Status::Unanswered if error.is_some() => Some("unanswered"),
        Status::Interrupted => Some("interrupted"),
        _ => None,
    };
    let line = Written {
        custom_id: id,
        version: if answer.is_some() || usage.is_some() || stated.is_some() { VERSION } else { 1 },
        fingerprint: format!("{fingerprint:016x}"),
        source,
        scripted: scripted.then_some(true),
        request_id: reply.and_then(Reply::request_id),
        status: stated,
        answer,
        usage,
        message: reply.map(|reply| &**reply),
        error,
        unsent: error.is_some_and(|error| error.delivery() == Delivery::NotSent).then_some(true),
        partial,
    };
    serde_json::to_string(&line).expect("messages and errors have a JSON form")
}

/// The usage of a line that states none of its own.
fn implied_usage(status: Status, message: Option<&Message>) -> Usage {
    match (message, status) {
        (Some(message), Status::Failed { may_be_billed: false }) => message.usage.clone(),
        (Some(message), _) => cost::billed(Some(&message.usage)),
        (None, Status::Failed { may_be_billed: true }) => Usage::unknown(),
        (None, _) => Usage::default(),
    }
}

/// Whether `text` is what a kill or a crash leaves of a line.
///
/// With no line before it, nothing else shows that the file is a job's, so it must begin as ours do.
pub(super) fn is_torn(text: &[u8], after_lines: bool) -> bool {
    // A crash can leave zeros.
    let text = &text[..text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
    let is_cut = is_cut_short(text);
    if after_lines {
        is_cut && text.first().is_none_or(|first| *first == b'{')
    } else {
        is_cut && !text.is_empty() && begins_as_a_line(text)
    }
}

fn begins_as_a_line(text: &[u8]) -> bool {
    const START: &[u8] = br#"{"custom_id":"#;
    const NEXT: [&[u8]; 3] = [br#","version":"#, br#","message":"#, br#","error":"#];

    let Some(rest) = text.strip_prefix(START) else { return START.starts_with(text) };
    let mut id = Reader::new(rest);
    if id.skip().is_err() {
        return true;
    }
    let rest = &rest[id.offset()..];
    NEXT.iter().any(|next| rest.starts_with(next) || next.starts_with(rest))
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    custom_id: Cow<'a, str>,
    version: Option<u64>,
    fingerprint: Option<String>,
    #[serde(default)]
    scripted: bool,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    error: Option<StoredError>,
    partial: Option<&'a RawValue>,
    /// Here `null` is an answer like any other.
    #[serde(default, deserialize_with = "present")]
    answer: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    source: Option<&'a RawValue>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

#[derive(Deserialize)]
struct StoredError {
    kind: String,
    message: Option<String>,
    may_be_billed: Option<bool>,
}

#[derive(Serialize)]
struct Written<'a> {
    custom_id: &'a str,
    version: u64,
    fingerprint: String,
    source: &'a Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    scripted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<&'a Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<&'a Message>,
}

/// A line that has no `answer`, `usage` or `status` is written as version 1.
const VERSION: u64 = 2;
