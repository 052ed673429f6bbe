//! Images and video from files, bytes and URLs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use flashwire_protocol::{Block, Content, Data, Detail, ErrorKind, ModelLimits, Source};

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
        let name = path.as_ref().display();
        let unreadable = |why| Error::unreadable(path.as_ref(), why);
        let mut file = File::open(&path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        file.by_ref().take(SIGNATURE_LEN).read_to_end(&mut bytes).map_err(unreadable)?;
        let media_type = media_type(&bytes).ok_or_else(|| unknown_type(&name))?;

        let (what, own_limit) = if is_video(media_type) {
            ("a video", limits.video_bytes)
        } else {
            ("an image", limits.image_bytes)
        };
        let limit = own_limit.min(limits.body_bytes / 4 * 3);
        let too_large = || {
            let mib = |bytes| bytes as f64 / f64::from(1 << 20);
            let rule = if limit == own_limit {
                format!("the limit of {} MiB for {what}", mib(limit))
            } else {
                format!(
                    "{} MiB, whose base64 fills the limit of {} MiB for a request",
                    mib(limit),
                    mib(limits.body_bytes)
                )
            };
            let ways_round = "Shrink it, or pass it by URL: EvoLink's upload endpoint gives it one";
            Error::new(ErrorKind::InvalidRequest, format!("{name} is larger than {rule}"))
                .advise(ways_round)
        };
        let stated = file.metadata().map_err(unreadable)?.len();
        if stated > limit {
            return Err(too_large());
        }
        bytes.try_reserve_exact(stated as usize).map_err(|why| unreadable(why.into()))?;
        // A pipe states no length, and a file can grow.
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 > limit {
            Err(too_large())
        } else {
            Ok(Self::inline(media_type, bytes.into()))
        }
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

impl From<Attachment> for Content {
    fn from(attachment: Attachment) -> Self {
        Block::from(attachment).into()
    }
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
