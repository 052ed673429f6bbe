//! Writing each exchange to a folder.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use flashwire_decode::MessageDecoder;
use flashwire_protocol::{ErrorKind, Event, Message, Place};
use http::header::{CONNECTION, CONTENT_LENGTH, LOCATION, SET_COOKIE, TRANSFER_ENCODING};
use serde::Serialize;
use serde_json::value::RawValue;

use super::payload::Payload;
use super::settings::Settings;
use crate::error::{Error, ResponseHead};

/// Writes each exchange that got a response to a folder, for `flashwire-mock` to replay. Set it with
/// [`Options::record`](crate::Options::record).
///
/// The files hold all that was said, but no request header and none of the client's secrets. A reply is kept in memory
/// until it ends, and is then written on the calling thread.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
/// let recorder = flashwire::Recorder::create("tests/tape")?;
/// client.with(|options| options.record(recorder.clone())).send(&request).await?;
/// recorder.check()?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Folder>);

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    last_number: AtomicU64,
    failure: OnceLock<Error>,
}

impl Recorder {
    /// Makes the folder if need be. Exchanges that are there stay, and new ones follow them.
    ///
    /// # Errors
    ///
    /// Fails with `io` if no file can be written there.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let path = folder.as_ref();
        let last = last_number(path).map_err(|why| unwritable(path, why))?;
        let (last_number, failure) = (last.into(), OnceLock::new());
        Ok(Self(Arc::new(Folder { path: path.to_owned(), last_number, failure })))
    }

    /// Whether every exchange so far was written. A paid reply never fails over its recording.
    ///
    /// # Errors
    ///
    /// Gives the first failure to write.
    pub fn check(&self) -> Result<(), Error> {
        self.0.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn start(
        &self,
        path: &str,
        payload: &Payload,
        head: &ResponseHead,
        settings: &Arc<Settings>,
    ) -> Take {
        Take {
            recorder: self.clone(),
            settings: settings.clone(),
            path: path.to_owned(),
            request: match payload {
                Payload::Json(json) => Vec::from_iter(json.chunks()).concat(),
                _ => Vec::new(),
            },
            head: head.clone(),
            body: Vec::new(),
            has_ended: false,
            is_too_long: false,
        }
    }

    /// Creating a file claims its number, even against another process.
    fn claim_number(&self) -> io::Result<(PathBuf, File)> {
        loop {
            let number = self.0.last_number.fetch_add(1, Relaxed) + 1;
            let path = self.0.path.join(format!("{number:06}.body"));
            match private().open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return Ok((path, file?)),
            }
        }
    }
}

/// One exchange, which is written when it is dropped.
pub(super) struct Take {
    recorder: Recorder,
    settings: Arc<Settings>,
    path: String,
    request: Vec<u8>,
    head: ResponseHead,
    body: Vec<u8>,
    pub(super) has_ended: bool,
    is_too_long: bool,
}

#[derive(Serialize)]
struct Exchange<'a> {
    format: &'static str,
    version: u64,
    path: &'a str,
    status: u16,
    headers: BTreeMap<&'a str, &'a str>,
    cut: bool,
    request: Option<&'a RawValue>,
}

impl Take {
    pub(super) fn add(&mut self, chunk: &[u8]) {
        self.is_too_long |= self.body.len() + chunk.len() > self.settings.limits.message_bytes;
        if !self.is_too_long {
            self.body.extend_from_slice(chunk);
        }
    }

    fn write(&self) -> io::Result<()> {
        let secrets = &self.settings.secrets;
        let (path, mut file) = self.recorder.claim_number()?;
        let body = cleaned(&self.body, |text| {
            if self.head.status.is_success() {
                secrets.remove_from_reply(text, Place::Other)
            } else {
                secrets.remove_from(text)
            }
        });
        file.write_all(self.rewritten(&body).as_ref().map_or(&body, |it| it.as_bytes()))?;

        let headers = (self.head.headers.iter())
            .filter(|(name, _)| {
                ![CONNECTION, CONTENT_LENGTH, LOCATION, SET_COOKIE, TRANSFER_ENCODING]
                    .contains(name)
            })
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        // The mock matches on it, so it loses no more than a whole credential.
        let request = cleaned(&self.request, |text| secrets.remove_from_reply(text, Place::Field));
        let exchange = Exchange {
            format: "flashwire-exchange",
            version: 1,
            path: self.path.split('?').next().unwrap_or_default(),
            status: self.head.status.as_u16(),
            headers: headers.collect(),
            cut: !self.has_ended || self.is_too_long,
            request: serde_json::from_slice(&request).ok(),
        };
        let mut file = tempfile::NamedTempFile::new_in(&self.recorder.0.path)?;
        file.write_all((serde_json::to_string_pretty(&exchange)? + "\n").as_bytes())?;
        file.persist(path.with_extension("json"))?;
        Ok(())
    }

    /// The reply's events written anew, if its deltas spell a secret between them.
    fn rewritten(&self, body: &[u8]) -> Option<String> {
        let mut decoder = MessageDecoder::with_limits(self.settings.limits);
        decoder.push_slice(body);
        let decoded = decoder.finish().map(|it| it.message);
        let is_whole = decoded.is_ok();
        let told = decoded.map_or_else(|mut error| error.take_partial(), Some)?;
        let clean = self.settings.secrets.remove_from_reply(&told.to_json(), Place::Field)?;
        let message = Message::from_json(&clean).unwrap_or_default();
        let events = message.to_events(usize::MAX);
        let came = events.iter().take_while(|it| is_whole || !matches!(it, Event::MessageDelta(_)));
        Some(came.map(Event::to_frame).collect())
    }
}

impl Drop for Take {
    fn drop(&mut self) {
        if let Err(why) = self.write() {
            self.recorder.0.failure.get_or_init(|| unwritable(&self.recorder.0.path, why));
        }
    }
}

fn cleaned(bytes: &[u8], clean: impl FnOnce(&str) -> Option<String>) -> Cow<'_, [u8]> {
    clean(&String::from_utf8_lossy(bytes)).map_or(bytes.into(), |text| text.into_bytes().into())
}

fn last_number(folder: &Path) -> io::Result<u64> {
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder)?;
    let number = |path: PathBuf| path.file_stem()?.to_str()?.parse::<u32>().ok();
    let numbers = fs::read_dir(folder)?.filter_map(|entry| number(entry.ok()?.path()));
    Ok(numbers.max().unwrap_or(0).into())
}

fn private() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true);
    options
}

fn unwritable(folder: &Path, why: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot record to {}: {why}", folder.display()))
        .with_source(why)
}
