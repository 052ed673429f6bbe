//! The input file. It is read twice: to check every item, and to send those that are due.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use flashwire_protocol::Request;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::Problems;
use super::lines::Lines;
use super::plan::{Entry, State};
use super::{JobError, fingerprint};
use crate::Client;

pub(super) struct Input {
    lines: Lines,
    path: PathBuf,
    reader: ItemReader,
    /// The file's length when it was checked.
    length: u64,
}

impl Input {
    /// Checks every line, and gives the items sorted by the hash of their ids.
    pub(super) fn check(path: &Path, reader: ItemReader) -> Result<(Self, Vec<Entry>), JobError> {
        let unreadable = |cause| JobError::io("read", path, cause);
        let uncopied = |cause| JobError::io("make a temporary copy of", path, cause);
        let file = File::open(path).map_err(unreadable)?;
        // A pipe can be read only once.
        let is_pipe = !file.metadata().map_err(unreadable)?.is_file();
        let mut copy = is_pipe.then(tempfile::tempfile).transpose().map_err(uncopied)?;

        let mut lines = Lines::new(file, path, LONGEST_LINE);
        let (mut entries, mut problems) = (Vec::new(), Problems::default());
        while let Some((mut place, text)) = lines.next()? {
            if let Some(copy) = &mut copy {
                place.offset = append_line(copy, text).map_err(uncopied)?;
            }
            match reader.read(text) {
                Ok(Item { id, fingerprint, .. }) => {
                    let id = fingerprint::of_id(&id);
                    entries.push(Entry { id, place, fingerprint, state: State::Due });
                }
                Err(problem) => problems.add(JobError::at(path, place.line, problem))?,
            }
        }
        let mut length = lines.offset();
        if let Some(mut copy) = copy {
            length = copy.stream_position().map_err(uncopied)?;
            copy.rewind().map_err(uncopied)?;
            lines = Lines::new(copy, path, LONGEST_LINE);
        }

        let mut input = Self { lines, path: path.to_owned(), reader, length };
        entries.sort_unstable_by_key(|entry| (entry.id, entry.place));
        for pair in entries.windows(2).filter(|pair| pair[0].id == pair[1].id) {
            let problem = format!("is already on line {}", pair[0].place.line);
            problems.add(input.blame(&pair[1], &problem))?;
        }
        problems.finish()?;
        Ok((input, entries))
    }

    /// Reads an item again, and makes sure that it is the one that was checked.
    pub(super) fn item(&mut self, entry: &Entry) -> Result<Item, JobError> {
        self.lines.seek(entry.place)?;
        let item = self.lines.next()?.and_then(|(_, text)| self.reader.read(text).ok());
        item.filter(|item| {
            item.fingerprint == entry.fingerprint && fingerprint::of_id(&item.id) == entry.id
        })
        .ok_or_else(|| self.changed())
    }

    /// An error that names the item's line and id.
    pub(super) fn blame(&mut self, entry: &Entry, problem: &str) -> JobError {
        match self.item(entry) {
            Ok(Item { id, .. }) => JobError::at(
                &self.path,
                entry.place.line,
                format!("the id \"{id:.200}\" {problem}"),
            ),
            Err(error) => error,
        }
    }

    /// Fails if lines have been added, which the job would otherwise pass over in silence.
    pub(super) fn finish(self) -> Result<(), JobError> {
        match self.lines.file().metadata() {
            Ok(now) if now.len() == self.length => Ok(()),
            Ok(_) => Err(self.changed()),
            Err(cause) => Err(JobError::io("read", &self.path, cause)),
        }
    }

    fn changed(&self) -> JobError {
        JobError::new(format!("{} changed while the job ran; run it again", self.path.display()))
    }
}

/// Makes checked requests of lines.
pub(super) struct ItemReader {
    pub(super) client: Client,
    /// For a line with a `prompt`.
    pub(super) model: String,
}

impl ItemReader {
    fn read(&self, text: &[u8]) -> Result<Item, Box<dyn std::error::Error>> {
        let text = str::from_utf8(text).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        if text.starts_with('[') {
            return Err("it begins an array; give one object a line, as `jq -c '.[]'` does".into());
        }
        if !text.starts_with('{') {
            return Err(
                r#"it is not a JSON object such as {"custom_id":"a","prompt":"Hello"}"#.into()
            );
        }
        let Line { custom_id, prompt, params } = serde_json::from_str(text)?;
        let id = string("custom_id", custom_id)?;
        let prompt = prompt.map(|prompt| string("prompt", prompt)).transpose()?;
        let provider = self.client.provider();
        let request = match (prompt, params) {
            (Some(prompt), None) => provider.request(&self.model).user(prompt),
            (None, Some(params)) => {
                Request::from_json(params.get()).map_err(|why| format!("in `params`, {why}"))?
            }
            (Some(_), Some(_)) => return Err("it has both `prompt` and `params`; keep one".into()),
            (None, None) => return Err("it has neither `prompt` nor `params`".into()),
        };
        let fingerprint =
            fingerprint::of_request(&provider.encode(&request, self.client.options())?)?;
        Ok(Item { id, fingerprint, request })
    }
}

pub(super) struct Item {
    pub(super) id: String,
    pub(super) fingerprint: u64,
    pub(super) request: Request,
}

/// An unknown member is refused, because a `system` beside a `prompt` would be lost unnoticed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    custom_id: &'a RawValue,
    prompt: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

fn string(name: &str, value: &RawValue) -> Result<String, String> {
    match serde_json::from_str::<String>(value.get()) {
        Ok(text) if text.trim().is_empty() => Err(format!("`{name}` is empty")),
        Ok(text) => Ok(text),
        Err(why) if why.is_data() => {
            Err(format!("`{name}` is not a string, but {:.60}", value.get()))
        }
        Err(why) => Err(format!("in `{name}`, {why}")),
    }
}

/// Gives the offset of the line.
fn append_line(file: &mut File, text: &[u8]) -> io::Result<u64> {
    let offset = file.stream_position()?;
    file.write_all(&[text, b"\n"].concat())?;
    Ok(offset)
}

const LONGEST_LINE: u64 = 256 << 20;
