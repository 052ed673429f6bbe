//! Images, video and documents: where they are, and their bytes.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flashwire_json::needs_escapes;
use serde::{Serialize, Serializer};

use crate::wire::{self, JsonWriter, Parser, Read, Write, deserialize, names, record, tagged};
use crate::{CacheControl, Content, Number};

record! {
    /// The fields of an image or video block.
    pub struct Media {
        /// Where it is, and how closely to look at it.
        pub source: Source = Required("source"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
}

tagged! {
    /// Where an image, a video or a document is.
    pub enum Source {
        /// In the request, as base64.
        Base64(InlineSource) = "base64",
        /// At an address that the server fetches.
        Url(UrlSource) = "url",
        /// In the provider's file store.
        File(FileSource) = "file",
        /// In the request, as plain text. Data from bytes is read as UTF-8, and not sent as base64.
        Text(InlineSource) = "text" via InlineSource::as_plain_text,
        /// In the request, as blocks.
        Content(ContentSource) = "content",
    }
}

impl Source {
    /// Media that travels in the request.
    pub fn base64(media_type: impl Into<String>, data: Data) -> Self {
        Self::Base64(InlineSource { media_type: media_type.into(), data, ..Default::default() })
    }

    /// A text document that travels in the request.
    pub fn text(text: impl Into<String>) -> Self {
        let (media_type, data) = ("text/plain".to_owned(), Data::from_text(text));
        Self::Text(InlineSource { media_type, data, ..Default::default() })
    }

    /// Media that the server fetches.
    pub fn url(url: impl Into<String>) -> Self {
        Self::Url(UrlSource { url: url.into(), ..Default::default() })
    }

    /// Sets how closely the model looks. Only base64 and URL sources have this option.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        if let Self::Base64(InlineSource { detail: field, .. })
        | Self::Url(UrlSource { detail: field, .. }) = &mut self
        {
            *field = Some(detail);
        }
        self
    }

    /// Sets the frames sampled a second. Only base64 and URL sources have this option.
    #[must_use]
    pub fn fps(mut self, fps: f64) -> Self {
        if let Self::Base64(InlineSource { fps: field, .. })
        | Self::Url(UrlSource { fps: field, .. }) = &mut self
        {
            *field = Some(fps.into());
        }
        self
    }

    /// Caps the longer side of an image or frame. Only base64 and URL sources have this option.
    #[must_use]
    pub fn max_long_side_pixel(mut self, pixels: u64) -> Self {
        if let Self::Base64(InlineSource { max_long_side_pixel: field, .. })
        | Self::Url(UrlSource { max_long_side_pixel: field, .. }) = &mut self
        {
            *field = Some(pixels);
        }
        self
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::Url(UrlSource::default())
    }
}

record! {
    /// Media in the request itself.
    pub struct InlineSource {
        /// Such as `image/png` or `video/mp4`. A QuickTime file is `video/mov`.
        pub media_type: String = Lenient("media_type"),
        /// The content.
        pub data: Data = Required("data"),
        /// How closely the model looks.
        pub detail: Option<Detail> = Optional("detail"),
        /// The frames of a video that are sampled a second.
        pub fps: Option<Number> = Optional("fps"),
        /// A cap on the longer side of an image or frame.
        pub max_long_side_pixel: Option<u64> = Optional("max_long_side_pixel"),
    }
}

impl InlineSource {
    fn as_plain_text(&self) -> Self {
        let Repr::Bytes(bytes) = &self.data.0 else { return self.clone() };
        let text = String::from_utf8_lossy(bytes);
        Self { data: Data::from_text(text.trim_start_matches('\u{feff}')), ..self.clone() }
    }
}

record! {
    /// Media that the server fetches.
    pub struct UrlSource {
        /// A public address, or `mm_file://ID` for a video in MiniMax's file store.
        pub url: String = Required("url"),
        /// How closely the model looks.
        pub detail: Option<Detail> = Optional("detail"),
        /// The frames of a video that are sampled a second.
        pub fps: Option<Number> = Optional("fps"),
        /// A cap on the longer side of an image or frame.
        pub max_long_side_pixel: Option<u64> = Optional("max_long_side_pixel"),
    }
}

record! {
    /// A file in the provider's store.
    pub struct FileSource {
        /// The id that its upload returned.
        pub file_id: String = Required("file_id"),
    }
}

record! {
    /// A document made of blocks.
    pub struct ContentSource {
        /// Text, or blocks of text and images.
        pub content: Content = Required("content"),
    }
}

names! {
    /// How closely the model looks at an image, and so what the image costs.
    pub enum Detail {
        /// Up to about 600 tokens.
        Low = "low",
        /// Up to about 5,000 tokens.
        Default = "default",
        /// 15,000 tokens or more.
        High = "high",
    }
}

/// The content of an inline source. Clones share it, and `Debug` gives only its length.
#[derive(Clone)]
pub struct Data(pub(crate) Repr);

impl Data {
    /// A file's bytes. Their base64 is produced piece by piece, as the request is sent.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Self {
        Self(Repr::Bytes(bytes.into()))
    }

    /// Text that is sent as it is: base64 with no `data:` prefix, or a text document.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self(Repr::Text(Arc::new(text.into())))
    }

    /// The text on the wire.
    pub fn to_text(&self) -> Cow<'_, str> {
        match &self.0 {
            Repr::Bytes(bytes) => Cow::Owned(base64(bytes)),
            Repr::Text(text) => Cow::Borrowed(text),
        }
    }

    /// The length of the text on the wire.
    pub(crate) fn text_len(&self) -> usize {
        match &self.0 {
            Repr::Bytes(bytes) => bytes.len().div_ceil(3) * 4,
            Repr::Text(text) => text.len(),
        }
    }

    /// The length of the file that the base64 stands for.
    pub(crate) fn file_len(&self) -> usize {
        match &self.0 {
            Repr::Bytes(bytes) => bytes.len(),
            Repr::Text(text) => text.trim_end_matches('=').len() * 3 / 4,
        }
    }

    pub(crate) fn is_utf8(&self) -> bool {
        !matches!(&self.0, Repr::Bytes(bytes) if str::from_utf8(bytes).is_err())
    }

    fn needs_escapes(&self) -> bool {
        matches!(&self.0, Repr::Text(text) if needs_escapes(text))
    }
}

impl Default for Data {
    fn default() -> Self {
        Self::from_bytes(Bytes::new())
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Bytes(ours), Repr::Bytes(theirs)) => ours == theirs,
            _ => self.text_len() == other.text_len() && self.to_text() == other.to_text(),
        }
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes on the wire>", self.text_len())
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Repr::Bytes(bytes) => serializer.collect_str(&Base64Display::new(bytes, &STANDARD)),
            Repr::Text(text) => serializer.serialize_str(text),
        }
    }
}

impl Read<'_> for Data {
    fn read(parser: &mut Parser<'_>) -> wire::Result<Self> {
        String::read(parser).map(Self::from_text)
    }
}

impl Write for Data {
    fn write(&self, out: &mut JsonWriter) {
        /// Below this, copying costs less than a chunk of its own.
        const WORTH_HOLDING: usize = 16 * 1024;

        match &mut out.held_media {
            Some(held) if self.text_len() >= WORTH_HOLDING && !self.needs_escapes() => {
                held.push((out.text.len() + 1, self.clone()));
                out.text.push_str("\"\"");
            }
            _ => self.to_text().write(out),
        }
    }
}

deserialize!(Data);

#[derive(Clone)]
pub(crate) enum Repr {
    Bytes(Bytes),
    Text(Arc<String>),
}

/// Encodes with vector instructions, where the library has them.
pub(crate) fn base64(bytes: &[u8]) -> String {
    #[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")))]
    let engine = base64::engine::Simd::standard(base64::engine::general_purpose::PAD);
    #[cfg(not(any(
        target_arch = "x86_64",
        all(target_arch = "aarch64", target_feature = "neon")
    )))]
    let engine = STANDARD;
    engine.encode(bytes)
}
