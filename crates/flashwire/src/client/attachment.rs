//! Images and video from files, bytes and URLs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use flashwire_protocol::{Block, Content, Data, Detail, ErrorKind, ModelLimits, Source};
use serde::{Serialize, Serializer};

use crate::error::Error;

/// An image or a video, on its way to becoming a [`Block`].
///
/// The type is taken from the content, whatever the file is called: JPEG, PNG, GIF, WebP, MP4,
/// MOV, AVI or Matroska. The bytes are held once, and their base64 is produced while sending.
///
/// ```no_run
/// # use flashwire::{Attachment, Client, MINIMAX_M3_1_FLASH, Request};
/// # fn f(client: Client) -> Result<(), flashwire::Error> {
/// let clip = Attachment::from_path("clip.mov", client.provider().limits(MINIMAX_M3_1_FLASH))?;
/// let request = Request::new(MINIMAX_M3_1_FLASH).user([clip.fps(0.5).into(), "What happens?".into()]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Attachment {
    video: bool,
    source: Source,
}

impl Attachment {
    /// Reads a file, unless it is past a model's `limits`. This blocks on the disk.
    ///
    /// # Errors
    ///
    /// Fails with `config` if the file cannot be read, and with `invalid_request` if it is too
    /// large or is not an image or video of a known type.
    pub fn from_path(path: impl AsRef<Path>, limits: &ModelLimits) -> Result<Self, Error> {
        let path = path.as_ref();
        let unreadable = |why| Error::unreadable(path, why);
        let Opened { file, mut bytes, media_type, length } = Opened::at(path, limits)?;
        bytes.try_reserve_exact(length as usize).map_err(|why| unreadable(why.into()))?;
        // A pipe states no length, and a file can grow.
        let most = most_bytes(media_type, limits);
        file.take(most.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
        check_size(path, bytes.len() as u64, media_type, limits)?;
        Ok(Self::inline(media_type, bytes.into()))
    }

    /// Checks a file's type and size without reading it whole, and gives its length.
    ///
    /// # Errors
    ///
    /// As for [`from_path`](Self::from_path).
    pub fn check_path(path: impl AsRef<Path>, limits: &ModelLimits) -> Result<u64, Error> {
        Ok(Opened::at(path.as_ref(), limits)?.length)
    }

    /// Whether `place` is an address that a server can fetch, and not a path.
    pub fn is_url(place: &str) -> bool {
        let scheme = place.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https" | "mm_file"))
    }

    /// Takes a file's bytes. Their size is checked when the request is sent.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request` if they are not an image or video of a known type.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self, Error> {
        let bytes = bytes.into();
        let media_type = media_type(&bytes).ok_or_else(|| unknown_type(&"the attachment"))?;
        Ok(Self::inline(media_type, bytes))
    }

    /// An image that the server fetches.
    pub fn image_url(url: impl Into<String>) -> Self {
        Self { video: false, source: Source::url(url) }
    }

    /// A video that the server fetches.
    pub fn video_url(url: impl Into<String>) -> Self {
        Self { video: true, source: Source::url(url) }
    }

    fn inline(media_type: &str, bytes: Bytes) -> Self {
        Self {
            video: is_video(media_type),
            source: Source::base64(media_type, Data::from_bytes(bytes)),
        }
    }

    /// Sets how closely the model looks.
    pub fn detail(self, detail: Detail) -> Self {
        Self { source: self.source.detail(detail), ..self }
    }

    /// Sets how many frames of a video are sampled a second.
    pub fn fps(self, fps: f64) -> Self {
        Self { source: self.source.fps(fps), ..self }
    }

    /// Caps the longer side of the image, or of each frame.
    pub fn max_long_side_pixel(self, pixels: u64) -> Self {
        Self { source: self.source.max_long_side_pixel(pixels), ..self }
    }

    /// Whether it is a video, and not an image.
    pub fn is_video(&self) -> bool {
        self.video
    }
}

impl From<Attachment> for Block {
    fn from(Attachment { video, source }: Attachment) -> Self {
        if video { Self::video(source) } else { Self::image(source) }
    }
}

/// As its block.
impl Serialize for Attachment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Block::from(self.clone()).serialize(serializer)
    }
}

impl From<Attachment> for Content {
    fn from(attachment: Attachment) -> Self {
        Block::from(attachment).into()
    }
}

/// A file whose first `bytes` and stated `length` have passed the checks.
struct Opened {
    file: File,
    bytes: Vec<u8>,
    media_type: &'static str,
    length: u64,
}

impl Opened {
    fn at(path: &Path, limits: &ModelLimits) -> Result<Self, Error> {
        let unreadable = |why| Error::unreadable(path, why);
        let mut file = File::open(path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        file.by_ref().take(SIGNATURE_LEN).read_to_end(&mut bytes).map_err(unreadable)?;
        let media_type = media_type(&bytes).ok_or_else(|| unknown_type(&path.display()))?;
        let length = file.metadata().map_err(unreadable)?.len();
        check_size(path, length, media_type, limits)?;
        Ok(Self { file, bytes, media_type, length })
    }
}

fn most_bytes(media_type: &str, limits: &ModelLimits) -> u64 {
    let own = if is_video(media_type) { limits.video_bytes } else { limits.image_bytes };
    own.min(limits.body_bytes / 4 * 3)
}

fn check_size(
    path: &Path,
    length: u64,
    media_type: &str,
    limits: &ModelLimits,
) -> Result<(), Error> {
    const MINIMAX_STORE: &str =
        "Shrink it, or upload it with the minimax preset and pass its mm_file:// address";

    let most = most_bytes(media_type, limits);
    if length <= most {
        return Ok(());
    }
    let mib = |bytes| bytes as f64 / f64::from(1 << 20);
    let (what, own, advice) = if is_video(media_type) {
        ("a video", limits.video_bytes, MINIMAX_STORE)
    } else {
        ("an image", limits.image_bytes, "Shrink it")
    };
    let problem = if length > own {
        format!("the limit of {} MiB for {what}, which holds for a URL too. {advice}", mib(own))
    } else {
        let (most, body) = (mib(most), mib(limits.body_bytes));
        format!(
            "{most} MiB, whose base64 fills the limit of {body} MiB for a request. Shrink it, or pass it by URL"
        )
    };
    Err(Error::new(
        ErrorKind::InvalidRequest,
        format!("{} is larger than {problem}", path.display()),
    ))
}

/// The type of a file that the protocol takes, by the name that it has there.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match infer::get(bytes)?.mime_type() {
        "video/quicktime" => Some("video/mov"),
        "video/x-m4v" => Some("video/mp4"),
        // WebM is a subset of Matroska, and the two begin alike.
        "video/webm" => Some("video/x-matroska"),
        known @ ("image/jpeg" | "image/png" | "image/gif" | "image/webp" | "video/mp4"
        | "video/x-msvideo" | "video/x-matroska") => Some(known),
        _ => None,
    }
}

fn is_video(media_type: &str) -> bool {
    media_type.starts_with("video/")
}

fn unknown_type(name: &dyn std::fmt::Display) -> Error {
    let known = "a JPEG, PNG, GIF or WebP image, nor an MP4, MOV, AVI or Matroska video";
    Error::new(ErrorKind::InvalidRequest, format!("{name} is not {known}; convert it to one"))
}

const SIGNATURE_LEN: u64 = 8192;
