//! One line of the output.

use std::borrow::Cow;

use flashwire_protocol::{ErrorKind, Message};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Delivery, Error, Reply};

/// What a restart needs of a line.
pub(super) struct Row<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) fingerprint: Option<u64>,
    pub(super) scripted: bool,
    pub(super) outcome: Outcome,
}

impl<'a> Row<'a> {
    pub(super) fn read(text: &'a [u8]) -> Result<Self, String> {
        let foreign = |why: &str| format!("it is not a bulk result ({why})");
        if !text.starts_with(b"{") {
            return Err(foreign("not a JSON object"));
        }
        let row: Stored<'a> =
            serde_json::from_slice(text).map_err(|why| foreign(&why.to_string()))?;
        if let Some(version) = row.version.filter(|version| *version != VERSION) {
            return Err(format!(
                "it has format version {version}, and this release reads {VERSION}"
            ));
        }
        let fingerprint = row.fingerprint.map(|hex| u64::from_str_radix(&hex, 16)).transpose();
        let fingerprint = fingerprint.map_err(|_| foreign("the fingerprint is not hexadecimal"))?;
        let outcome = match (row.message, row.error) {
            (Some(message), None) if message.get().starts_with('{') => Outcome::Answered,
            (None, Some(error)) => {
                let billed = error.may_be_billed.unwrap_or(row.partial.is_some());
                let can_help = row.unsent || PASSING.iter().any(|kind| kind.as_str() == error.kind);
                if can_help && !billed { Outcome::TurnedAway } else { Outcome::Failed }
            }
            _ => return Err(foreign("it needs either a `message` or an `error` object")),
        };
        Ok(Self { id: row.custom_id, fingerprint, scripted: row.scripted, outcome })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Answered,
    /// Sending it again is free, and can help.
    TurnedAway,
    Failed,
}

/// A result as a line, without its line break.
pub(super) fn write(
    id: &str,
    fingerprint: u64,
    scripted: bool,
    result: &Result<Reply, Error>,
) -> String {
    let (reply, error) = (result.as_ref().ok(), result.as_ref().err());
    let row = Written {
        custom_id: id,
        version: VERSION,
        fingerprint: format!("{fingerprint:016x}"),
        scripted: scripted.then_some(true),
        request_id: reply.and_then(Reply::request_id),
        message: reply.map(|reply| &**reply),
        error,
        unsent: error.is_some_and(|error| error.delivery() == Delivery::NotSent).then_some(true),
        partial: error.and_then(Error::partial),
    };
    serde_json::to_string(&row).expect("messages and errors have a JSON form")
}

/// Whether `text` is what a kill or a crash leaves of a line.
///
/// With no row before it, nothing else shows that the file is a job's, so it must begin as ours do.
pub(super) fn is_torn(text: &[u8], after_rows: bool) -> bool {
    // A crash can leave zeros. And the parser takes half a number for a wrong one, not a cut one.
    let length =
        text.iter().rposition(|byte| !b"\0-+.eE".contains(byte)).map_or(0, |last| last + 1);
    let text = &text[..length];
    let is_cut = serde_json::from_slice::<IgnoredAny>(text).is_err_and(|error| error.is_eof());
    if after_rows {
        is_cut && text.first().is_none_or(|first| *first == b'{')
    } else {
        is_cut && !text.is_empty() && begins_as_a_row(text)
    }
}

fn begins_as_a_row(text: &[u8]) -> bool {
    const START: &[u8] = br#"{"custom_id":"#;
    const NEXT: [&[u8]; 3] = [br#","version":"#, br#","message":"#, br#","error":"#];

    let Some(rest) = text.strip_prefix(START) else { return START.starts_with(text) };
    let mut id = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    let Some(Ok(_)) = id.next() else { return true };
    let rest = &rest[id.byte_offset()..];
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
    #[serde(default)]
    unsent: bool,
    partial: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct StoredError {
    kind: String,
    may_be_billed: Option<bool>,
}

#[derive(Serialize)]
struct Written<'a> {
    custom_id: &'a str,
    version: u64,
    fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    scripted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partial: Option<&'a Message>,
}

const VERSION: u64 = 1;

/// The failures that say nothing against the request itself.
const PASSING: [ErrorKind; 5] = [
    ErrorKind::Quota,
    ErrorKind::Authentication,
    ErrorKind::Overloaded,
    ErrorKind::Server,
    ErrorKind::RateLimit,
];
