//! A reply as it arrives: the answer on stdout, and on stderr the thinking and a sign of life.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::builder::styling::Style;
use flashwire::{Event, Message};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::{Exit, Result, Stdout, harmless, tokens};

pub(super) struct View<'a> {
    out: &'a mut Stdout,
    /// Thinking that has not been written yet.
    thinking: String,
    /// What was shown last, and whether its line is still open.
    last: Option<(Part, bool)>,
    /// When a wait last followed something new.
    quiet_since: Option<Instant>,
    spinner: Option<ProgressBar>,
}

impl<'a> View<'a> {
    pub(super) fn new(out: &'a mut Stdout) -> Self {
        Self { out, thinking: String::new(), last: None, quiet_since: None, spinner: None }
    }

    #[inline]
    pub(super) fn show(&mut self, event: &Event<'_>) -> Result {
        event.thinking().map_or(Ok(()), |text| self.add(Part::Thinking, text))?;
        event.text().map_or(Ok(()), |text| self.add(Part::Answer, text))
    }

    fn add(&mut self, part: Part, text: &str) -> Result {
        if text.is_empty() {
            return Ok(());
        }
        self.quiet_since = None;
        self.clear_spinner();
        if self.last.is_some_and(|(last, _)| last != part) {
            self.end_line_on_screen()?;
        }
        self.last = Some((part, !text.ends_with('\n')));
        match part {
            Part::Answer => self.out.text(text),
            Part::Thinking => {
                self.thinking.push_str(&harmless(text));
                Ok(())
            }
        }
    }

    /// The server has nothing more for now. Output is written here, so a burst costs one write.
    pub(super) fn wait(&mut self) -> Result {
        /// A pause in the middle of a line must be longer to be worth breaking the line for.
        const QUIET: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

        let quiet = self.quiet_since.get_or_insert_with(Instant::now).elapsed();
        let mid_line = self.last.is_some_and(|(_, open)| open);
        if self.spinner.is_none()
            && quiet > QUIET[usize::from(mid_line)]
            && io::stderr().is_terminal()
        {
            self.end_line_on_screen()?;
            let style = ProgressStyle::with_template("{spinner} waiting for the model, {elapsed}");
            let style = style.expect("the template is valid");
            self.spinner = Some(ProgressBar::new_spinner().with_style(style).with_elapsed(quiet));
        }
        self.spinner.iter().for_each(ProgressBar::tick);
        self.flush()
    }

    /// Ends the last line, so that what follows begins one of its own.
    pub(super) fn close(&mut self) -> Result {
        self.clear_spinner();
        self.end_line_on_screen()?;
        self.out.end_line()?;
        self.flush()
    }

    /// A pipe's answer is left as it is, since it shares no screen with stderr.
    fn end_line_on_screen(&mut self) -> Result {
        match self.last.take() {
            Some((Part::Thinking, true)) => self.thinking.push('\n'),
            Some((Part::Answer, true)) if self.out.is_terminal() => self.out.end_line()?,
            _ => {}
        }
        self.flush()
    }

    fn flush(&mut self) -> Result {
        if !self.thinking.is_empty() {
            dimmed(&self.thinking);
            self.thinking.clear();
        }
        self.out.flush()
    }

    fn clear_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

/// Prints the closing line: the tokens, also those of a reply that failed, and the speed.
pub(super) fn sum_up(reply: &Result<Message>, time: Duration) {
    let message = match reply {
        Ok(message) => Some(message),
        Err(Exit::Failed(error)) => error.partial(),
        Err(_) => None,
    };
    let Some(Message { usage, .. }) = message else { return };
    let seconds = time.as_secs_f64();
    let speed = usage.totals().output_tokens.filter(|_| usage.is_final());
    let speed = speed.map(|output| format!(", {:.0} tokens/s", output as f64 / seconds));
    dimmed(&format!("{}; {seconds:.1} s{}\n", tokens(usage), speed.unwrap_or_default()));
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Thinking,
    Answer,
}

/// One write that also resets the style, so that Ctrl-C cannot leave a terminal dim.
fn dimmed(text: &str) {
    const DIM: Style = Style::new().dimmed();

    let coloured = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    let _ = if coloured {
        anstream::stderr().write_all(format!("{DIM}{text}{DIM:#}").as_bytes())
    } else {
        io::stderr().write_all(text.as_bytes())
    };
}
