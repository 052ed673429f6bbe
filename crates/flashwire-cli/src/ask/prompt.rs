//! The user's turn: words, stdin and media.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use flashwire::protocol::{Content, Detail, ModelLimits};
use flashwire::{Attachment, Block, Error, ErrorKind};

use crate::input::{self, STDIN};
use crate::output::{Result, note};

#[derive(Args)]
pub(super) struct Prompt {
    /// The prompt. With none, or in place of a - among its words, stdin is read
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,
    /// An image, by path or URL; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    image: Vec<PathBuf>,
    /// A video, by path or URL; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    video: Vec<PathBuf>,
    /// How closely the model looks at the media
    #[arg(long, value_parser = ["low", "default", "high"])]
    detail: Option<String>,
    /// The frames of a video to sample a second [the model's default: 1]
    #[arg(long, value_name = "X", requires = "video")]
    fps: Option<f64>,
    /// Scale the media down to this longer side
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u64).range(1..))]
    max_long_side_pixel: Option<u64>,
}

impl Prompt {
    pub(super) fn content(&self, limits: &ModelLimits) -> Result<Content> {
        let images =
            self.image.iter().map(|place| self.attach(place, Attachment::image_url, limits));
        let videos =
            self.video.iter().map(|place| self.attach(place, Attachment::video_url, limits));
        let mut blocks = images.chain(videos).collect::<Result<Vec<_>>>()?;
        let text = self.text()?;
        match (text.trim().is_empty(), blocks.is_empty()) {
            (true, true) => {
                return Err(Error::new(ErrorKind::InvalidRequest, "the prompt is empty").into());
            }
            (false, true) => return Ok(text.into()),
            (false, false) => blocks.push(text.into()),
            (true, false) => {}
        }
        Ok(blocks.into())
    }

    fn text(&self) -> Result<String> {
        if !self.words.is_empty() && !self.words.iter().any(|word| word == STDIN) {
            return Ok(self.words.join(" "));
        }
        if io::stdin().is_terminal() {
            note("reading the prompt from stdin; end it with Ctrl-D");
        }
        let piped = input::text(Path::new(STDIN))?;
        let words =
            self.words.iter().map(|word| if word == STDIN { &piped } else { word }.as_str());
        Ok(if self.words.is_empty() { piped } else { words.collect::<Vec<_>>().join(" ") })
    }

    fn attach(
        &self,
        place: &Path,
        by_url: fn(String) -> Attachment,
        limits: &ModelLimits,
    ) -> Result<Block> {
        let mut media = match place.to_str().filter(|place| is_url(place)) {
            Some(url) => by_url(url.to_owned()),
            None => Attachment::from_path(place, limits)?,
        };
        if let Some(detail) = &self.detail {
            media = media.detail(Detail::from(detail.as_str()));
        }
        if let Some(pixels) = self.max_long_side_pixel {
            media = media.max_long_side_pixel(pixels);
        }
        if let Some(fps) = self.fps.filter(|_| media.is_video()) {
            media = media.fps(fps);
        }
        Ok(media.into())
    }
}

/// Whether a server can fetch it.
fn is_url(place: &str) -> bool {
    let scheme = place.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https" | "mm_file"))
}
