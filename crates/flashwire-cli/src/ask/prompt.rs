//! The user's turn: words, stdin, files and media.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use flashwire::protocol::{Content, ModelLimits};
use flashwire::{Attachment, Block, Error, ErrorKind};

use crate::input::{self, STDIN};
use crate::output::{Exit, Result, note};
use crate::settings::MediaSettings;

#[derive(Args)]
pub(super) struct Prompt {
    /// The prompt. Piped stdin follows it, or takes the place of a - among its words
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,
    /// Leave stdin alone, as a loop that reads lines from it needs
    #[arg(long)]
    no_stdin: bool,
    /// A text file, or a PDF where the model takes one; may be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// An image, by path or URL; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    image: Vec<PathBuf>,
    /// A video, by path or URL; may be repeated
    #[arg(long, value_name = "PATH|URL")]
    video: Vec<PathBuf>,
    #[command(flatten)]
    media: MediaSettings,
}

impl Prompt {
    /// The words, with stdin.
    pub(super) fn text(&self) -> Result<String> {
        let is_named = self.words.iter().any(|word| word == STDIN);
        let is_typed = io::stdin().is_terminal();
        if !is_named && (self.no_stdin || (is_typed && !self.words.is_empty())) {
            return Ok(self.words.join(" "));
        }
        if is_typed {
            note("reading the prompt from stdin; end it with Ctrl-D");
        }
        let piped = input::patient_stdin()?;
        let words =
            self.words.iter().map(|word| if word == STDIN { &piped } else { word }.as_str());
        let words = words.collect::<Vec<_>>().join(" ");
        Ok(match (words.is_empty(), is_named || piped.trim().is_empty()) {
            (true, _) => piped,
            (false, true) => words,
            (false, false) => format!("{words}\n\n{piped}"),
        })
    }

    /// The files and media, followed by `text`.
    pub(super) fn content(&self, text: String, limits: &ModelLimits) -> Result<Content> {
        let files = self.file.iter().map(|path| file(path, limits));
        let images = self.image.iter().map(|it| self.attach(it, Attachment::image_url, limits));
        let videos = self.video.iter().map(|it| self.attach(it, Attachment::video_url, limits));
        let mut blocks = files.chain(images).chain(videos).collect::<Result<Vec<_>>>()?;
        match (text.trim().is_empty(), blocks.is_empty()) {
            (true, true) => return Err(invalid("the prompt is empty".to_owned())),
            (false, true) => return Ok(text.into()),
            (false, false) => blocks.push(text.into()),
            (true, false) => {}
        }
        Ok(blocks.into())
    }

    fn attach(
        &self,
        place: &Path,
        by_url: fn(String) -> Attachment,
        limits: &ModelLimits,
    ) -> Result<Block> {
        let media = match place.to_str().filter(|place| Attachment::is_url(place)) {
            Some(url) => by_url(url.to_owned()),
            None => Attachment::from_path(place, limits)?,
        };
        Ok(self.media.apply(media).into())
    }
}

/// Text goes as a text block under its name, since not every model takes documents.
fn file(path: &Path, limits: &ModelLimits) -> Result<Block> {
    let name = path.display();
    let bytes = input::bytes(path, limits.body_bytes)?;
    if bytes.starts_with(b"%PDF-") {
        if !limits.documents {
            return Err(invalid(format!(
                "{name} is a PDF, which this model does not take; extract its text"
            )));
        }
        return Ok(Block::pdf(bytes));
    }
    let text =
        str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')).ok_or_else(|| {
            invalid(format!(
                "{name} is neither UTF-8 text nor a PDF; for media, use --image or --video"
            ))
        })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(Block::text(format!("<file name={:?}>\n{text}\n</file>", name.to_string())))
}

fn invalid(problem: String) -> Exit {
    Error::new(ErrorKind::InvalidRequest, problem).into()
}
