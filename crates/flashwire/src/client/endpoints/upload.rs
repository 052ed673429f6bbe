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
use crate::error::Error;

/// A file in EvoLink's store, which keeps it for 72 hours.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Upload {
    /// Its address, for [`Attachment::image_url`](crate::Attachment::image_url) or
    /// [`video_url`](crate::Attachment::video_url).
    pub file_url: String,
    /// When it goes, as an RFC 3339 time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// Whatever else EvoLink says of it, such as `file_id`, `file_size` and `mime_type`.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Client {
    /// Puts a file in EvoLink's store, so that a request can name it by its URL.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does; with `invalid_request` for a file of more than 100 MiB;
    /// and with `config` for a preset other than EvoLink.
    pub async fn upload(&self, name: &str, content: impl Into<Bytes>) -> Result<Upload, Error> {
        self.expect_account_endpoint("the upload endpoint")?;
        let content = content.into();
        check_size(name, content.len() as u64)?;
        let mut call = self.call("/api/v1/files/upload/stream", form(name, &content));
        call.host = self.shared.uploads.as_ref();
        let Wrapped { data } = call.json().await?;
        Ok(data)
    }

    /// As [`upload`](Self::upload), from a file, whose size is checked first.
    ///
    /// # Errors
    ///
    /// Also fails with `config` if the file cannot be read.
    pub async fn upload_path(&self, path: impl AsRef<Path>) -> Result<Upload, Error> {
        let path = path.as_ref().to_owned();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let reading = tokio::task::spawn_blocking(move || read(&path)).await;
        let content = reading.map_err(|why| Error::unreadable(Path::new(&name), why.into()))??;
        self.upload(&name, content).await
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |why| Error::unreadable(path, why);
    let file = File::open(path).map_err(unreadable)?;
    check_size(path.display(), file.metadata().map_err(unreadable)?.len())?;
    let mut content = Vec::new();
    file.take(LARGEST + 1).read_to_end(&mut content).map_err(unreadable)?;
    Ok(content)
}

fn check_size(name: impl Display, bytes: u64) -> Result<(), Error> {
    if bytes <= LARGEST {
        return Ok(());
    }
    let message = format!("{name} is larger than the limit of {} MiB for an upload", LARGEST >> 20);
    Err(Error::new(ErrorKind::InvalidRequest, message)
        .advise("Shrink it, or host it yourself and pass its URL"))
}

/// A multipart form of one file.
fn form(name: &str, content: &Bytes) -> Payload {
    const CHUNK: usize = 256 * 1024;

    let boundary: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
    let media_type =
        infer::get(content).map_or("application/octet-stream", |known| known.mime_type());
    let head = format!(
        "--{boundary}\r\ncontent-disposition: form-data; name=\"file\"; filename=\"{}\"\r\n\
         content-type: {media_type}\r\n\r\n",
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

const LARGEST: u64 = 100 << 20;
