//! Printing, such that nobody else's text can drive a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, IsTerminal, Write};

use flashwire::decode::Anomaly;
use flashwire::{Error, ErrorKind, Message, Usage};
use serde::Serialize;

pub(crate) type Result<T = (), E = Exit> = std::result::Result<T, E>;

/// Why a command ends early.
pub(crate) enum Exit {
    Failed(Error),
    /// It failed, and has already said why.
    Reported,
    /// The reader of stdout has seen enough, as `head` does.
    ReaderLeft,
}

impl Exit {
    pub(crate) fn config(message: String) -> Self {
        Self::Failed(Error::new(ErrorKind::Config, message))
    }

    /// The system would not let the command do `what`.
    pub(crate) fn io(what: impl Display, why: &io::Error) -> Self {
        Self::Failed(Error::new(ErrorKind::Io, format!("cannot {what}: {why}")))
    }
}

impl<E: Into<Error>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Buffered stdout. A pipe gets the text exactly, and a terminal gets it [`harmless`].
pub(crate) struct Stdout {
    writer: BufWriter<io::Stdout>,
    is_terminal: bool,
    mid_line: bool,
    outlives_reader: bool,
    /// The first write that failed since then.
    failure: Option<io::Error>,
}

impl Stdout {
    pub(crate) fn new() -> Self {
        let writer = BufWriter::with_capacity(64 * 1024, io::stdout());
        Self {
            writer,
            is_terminal: io::stdout().is_terminal(),
            mid_line: false,
            outlives_reader: false,
            failure: None,
        }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// From now on, a write that fails does not stop the command, whose result is kept elsewhere.
    /// [`finish`](Self::finish) tells of it.
    pub(crate) fn outlive_reader(&mut self) {
        self.outlives_reader = true;
    }

    pub(crate) fn text(&mut self, text: &str) -> Result {
        let text = if self.is_terminal { harmless(text) } else { text.into() };
        self.mid_line = text.bytes().last().map_or(self.mid_line, |last| last != b'\n');
        self.writer.write_all(text.as_bytes()).or_else(|why| self.write_failed(why))
    }

    pub(crate) fn line(&mut self, text: &str) -> Result {
        self.text(text)?;
        self.text("\n")
    }

    pub(crate) fn end_line(&mut self) -> Result {
        if self.mid_line { self.text("\n") } else { Ok(()) }
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> Result {
        self.line(&serde_json::to_string(value).expect("every printed type has a JSON form"))
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.writer.flush().or_else(|why| self.write_failed(why))
    }

    /// Flushes, and fails if any write has.
    pub(crate) fn finish(&mut self) -> Result {
        self.outlives_reader = false;
        self.failure.take().map_or(Ok(()), |why| self.write_failed(why))?;
        self.flush()
    }

    /// Tells of a failure on stderr, and `as_json` on stdout too.
    pub(crate) fn report(&mut self, error: &Error, as_json: bool) {
        #[derive(Serialize)]
        struct Failure<'a> {
            error: &'a Error,
            partial: Option<&'a Message>,
        }

        // If stdout is what failed, stderr still says so.
        if as_json {
            let _ = self.json(&Failure { error, partial: error.partial() });
        }
        let _ = self.flush();
        let id = error.request_id().map(|id| format!(" (request id {id})")).unwrap_or_default();
        say(format_args!("error: {}: {error}{id}", error.kind()));
    }

    fn write_failed(&mut self, why: io::Error) -> Result {
        if self.outlives_reader {
            self.failure.get_or_insert(why);
            return Ok(());
        }
        match why.kind() {
            io::ErrorKind::BrokenPipe => Err(Exit::ReaderLeft),
            _ => Err(Exit::io("write to stdout", &why)),
        }
    }
}

/// Prints a line on stderr. That stderr is closed is no reason to stop.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", harmless(&line.to_string()));
}

pub(crate) fn note(line: impl Display) {
    say(format_args!("note: {line}"));
}

pub(crate) fn note_anomalies(anomalies: &[Anomaly]) {
    anomalies.iter().for_each(note);
}

/// A usage in words.
pub(crate) fn tokens(usage: &Usage) -> String {
    let usage = usage.totals();
    if !usage.is_final() && usage.total_tokens() == 0 {
        return "tokens unknown".to_owned();
    }
    let part = |count: Option<u64>, what| match count {
        Some(count @ 1..) => format!(" ({count} {what})"),
        _ => String::new(),
    };
    format!(
        "{} tokens in{}, {} out{}{}",
        usage.prompt_tokens(),
        part(usage.cache_read_input_tokens, "cached"),
        usage.output_tokens.unwrap_or(0),
        part(usage.thinking_tokens(), "thinking"),
        if usage.is_final() { "" } else { " (not final: more may be billed)" },
    )
}

/// The text with its control characters spelled as JSON escapes, so that JSON stays the same JSON.
/// Newlines and tabs stay, and carriage returns are dropped.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars().filter(|c| *c != '\r') {
        if is_harmful(c) {
            write!(shown, "\\u{:04x}", u32::from(c)).expect("a String takes any text")
        } else {
            shown.push(c)
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_control_character_but_newline_and_tab_survives() {
        let shown = super::harmless("a\x1b]0;title\x07\u{9b}2J\x7f\r\n\té");
        assert_eq!(shown, "a\\u001b]0;title\\u0007\\u009b2J\\u007f\n\té");
    }
}
