use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use flashwire_protocol::{ErrorKind, Extra};
use percent_encoding::percent_encode_byte;
use serde::{Deserialize, Serialize};

use super::Wrapped;
use crate::call::Payload;
use crate::client::Client;
use crate::client::provider::Account;
use crate::error::{Delivery, Error, REDACTED};

/// A file in the provider's store. EvoLink keeps it for 72 hours, and MiniMax for up to 7 days.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Upload {
    /// Its address, for [`Attachment::image_url`](crate::Attachment::image_url) or
    /// [`video_url`](crate::Attachment::video_url). On MiniMax it is `mm_file://ID`.
    pub file_url: String,
    /// When it goes, as an RFC 3339 time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// Whatever else the provider says of it, such as `file_id`.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Client {
    /// Puts a file in the provider's store, so that a request can name it by its URL.
    ///
    /// EvoLink takes 100 MiB, but the model's own limits hold for a URL too. MiniMax takes a video
    /// of 512 MiB, which is the only way to show the model one of over 50 MiB.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does; with `invalid_request` for a file past that size; and
    /// with `config` for a preset that has no store.
    pub async fn upload(&self, name: &str, content: impl Into<Bytes>) -> Result<Upload, Error> {
        let (account, content) = (self.file_store()?, content.into());
        check_size(name, content.len() as u64, account)?;
        if account == Account::EvoLink {
            let mut call = self.call("/api/v1/files/upload/stream", form(None, name, &content));
            call.host = self.shared.uploads.as_ref();
            let Wrapped::<Upload> { data } = call.json().await?;
            if data.file_url.contains(REDACTED) {
                let url = &data.file_url;
                let message = format!(
                    "the file's address holds a credential, so it cannot be passed on: {url:.200}"
                );
                return Err(
                    Error::new(ErrorKind::Malformed, message).with_delivery(Delivery::Worked)
                );
            }
            return Ok(data);
        }
        let host = self.shared.server.base.without("/anthropic");
        let mut call =
            self.call("/v1/files/upload", form(Some("video_understanding"), name, &content));
        call.host = Some(&host);
        let MiniMaxUpload(upload) = call.json().await?;
        Ok(upload)
    }

    /// As [`upload`](Self::upload), from a file, whose size is checked first.
    ///
    /// # Errors
    ///
    /// Also fails with `config` if the file cannot be read.
    pub async fn upload_path(&self, path: impl AsRef<Path>) -> Result<Upload, Error> {
        let (account, path) = (self.file_store()?, path.as_ref().to_owned());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let reading = tokio::task::spawn_blocking(move || read(&path, account)).await;
        let content = reading.map_err(|why| Error::unreadable(Path::new(&name), why.into()))??;
        self.upload(&name, content).await
    }

    fn file_store(&self) -> Result<Account, Error> {
        let none =
            || Error::config(format!("{} has no store to upload to", self.provider().name()));
        self.provider().account.ok_or_else(none)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "MiniMaxAnswer")]
struct MiniMaxUpload(Upload);

#[derive(Deserialize)]
struct MiniMaxAnswer {
    file: Extra,
}

impl TryFrom<MiniMaxAnswer> for MiniMaxUpload {
    type Error = &'static str;

    fn try_from(MiniMaxAnswer { file }: MiniMaxAnswer) -> Result<Self, Self::Error> {
        // The id has been seen as a string and as a number.
        let id = file.get("file_id").filter(|id| !id.is_null()).ok_or("missing field `file_id`")?;
        let id = id.deserialize_into().unwrap_or_else(|_| id.as_str().to_owned());
        Ok(Self(Upload { file_url: format!("mm_file://{id}"), expires_at: None, extra: file }))
    }
}

fn read(path: &Path, account: Account) -> Result<Vec<u8>, Error> {
    let unreadable = |why| Error::unreadable(path, why);
    let file = File::open(path).map_err(unreadable)?;
    check_size(path.display(), file.metadata().map_err(unreadable)?.len(), account)?;
    let mut content = Vec::new();
    file.take(largest(account) + 1).read_to_end(&mut content).map_err(unreadable)?;
    Ok(content)
}

fn largest(account: Account) -> u64 {
    match account {
        Account::EvoLink => 100 << 20,
        Account::MiniMax => 512 << 20,
    }
}

fn check_size(name: impl Display, bytes: u64, account: Account) -> Result<(), Error> {
    if bytes <= largest(account) {
        return Ok(());
    }
    let limit = largest(account) >> 20;
    let message =
        format!("{name} is larger than the limit of {limit} MiB for an upload; shrink it");
    Err(Error::new(ErrorKind::InvalidRequest, message))
}

/// A multipart form of one file, and of its `purpose` if it has one.
fn form(purpose: Option<&str>, name: &str, content: &Bytes) -> Payload {
    const CHUNK: usize = 256 * 1024;

    let boundary: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
    let media_type =
        infer::get(content).map_or("application/octet-stream", |known| known.mime_type());
    let purpose = purpose.map(|purpose| {
        format!(
            "--{boundary}\r\ncontent-disposition: form-data; name=\"purpose\"\r\n\r\n{purpose}\r\n"
        )
    });
    let head = format!(
        "{}--{boundary}\r\ncontent-disposition: form-data; name=\"file\"; filename=\"{}\"\r\n\
         content-type: {media_type}\r\n\r\n",
        purpose.unwrap_or_default(),
        quotable(name)
    );
    let mut chunks = vec![Bytes::from(head)];
    chunks.extend(content.chunks(CHUNK).map(|chunk| content.slice_ref(chunk)));
    chunks.push(format!("\r\n--{boundary}--\r\n").into());
    let content_type = format!("multipart/form-data; boundary={boundary}");
    Payload::Form {
        content_type: content_type.try_into().expect("the boundary is alphanumeric"),
        chunks,
    }
}

/// A file name that cannot end its quotes or its line. Other characters stay UTF-8, as in browsers.
fn quotable(name: &str) -> String {
    let mut quotable = String::new();
    for c in name.chars() {
        match c {
            '"' | '\\' | '\0'..' ' => quotable.push_str(percent_encode_byte(c as u8)),
            _ => quotable.push(c),
        }
    }
    quotable
}
