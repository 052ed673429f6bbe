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
    /// The prompt. Piped stdin follows it, or takes the place of a - that is its first or last word
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,
    /// Leave stdin alone, as a loop that reads lines from it needs
    #[arg(long)]
    no_stdin: bool,
    /// A text file, or a PDF where the model takes one; - is stdin; may be repeated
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

/// The prompt's text, and stdin if `--file` names that.
pub(super) struct Given {
    text: String,
    piped_file: Vec<u8>,
}

impl Prompt {
    /// Reads stdin, which is either part of the text or one of the files.
    pub(super) fn text(&self) -> Result<Given> {
        let mut words: Vec<&str> = self.words.iter().map(String::as_str).collect();
        // Between other words it is a dash, or a minus.
        let ends = [words.len().saturating_sub(1), 0];
        let dash = ends.into_iter().find(|at| words.get(*at) == Some(&STDIN) && !self.no_stdin);
        let paths = self.file.iter().chain(&self.image).chain(&self.video);
        let files = paths.filter(|path| input::is_stdin(path)).count();
        if files + usize::from(dash.is_some()) > 1 {
            return Err(invalid("stdin is named twice, and can be read only once".to_owned()));
        }

        let is_typed = io::stdin().is_terminal();
        if dash.is_none() && (files > 0 || self.no_stdin || (is_typed && !words.is_empty())) {
            let is_file = self.file.iter().any(|path| input::is_stdin(path));
            let piped_file = if is_file { input::bytes(STDIN.as_ref(), u64::MAX)? } else { vec![] };
            return Ok(Given { text: words.join(" "), piped_file });
        }
        if is_typed {
            note("reading the prompt from stdin; end it with Ctrl-D");
        }
        let piped = input::patient_stdin()?;
        let text = match dash {
            Some(at) => {
                words[at] = &piped;
                words.join(" ")
            }
            None if words.is_empty() => piped,
            None if piped.trim().is_empty() => words.join(" "),
            None => format!("{}\n\n{piped}", words.join(" ")),
        };
        Ok(Given { text, piped_file: Vec::new() })
    }

    /// The files and media, followed by the text.
    pub(super) fn content(&self, given: Given, limits: &ModelLimits) -> Result<Content> {
        let Given { text, mut piped_file } = given;
        let files = self.file.iter().map(|path| {
            if !input::is_stdin(path) {
                return file(path, input::bytes(path, limits.body_bytes)?, limits);
            }
            if piped_file.is_empty() {
                return Err(invalid("--file names stdin, which is empty".to_owned()));
            }
            file("stdin".as_ref(), std::mem::take(&mut piped_file), limits)
        });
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
fn file(path: &Path, bytes: Vec<u8>, limits: &ModelLimits) -> Result<Block> {
    let name = path.display();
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
