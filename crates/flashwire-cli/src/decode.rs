use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use flashwire::decode::{MessageDecoder, Meter};
use flashwire::{Error, ErrorKind};

use crate::input;
use crate::output::{Result, Stdout, note_anomalies};

#[derive(Args)]
pub(crate) struct Decode {
    /// The response body; - is stdin
    file: PathBuf,
    /// Feed the decoder at most this many bytes at a time
    #[arg(long, value_name = "N", default_value = "65536")]
    chunk: NonZeroUsize,
    /// Print each event's JSON on a line, instead of the message
    #[arg(long, conflicts_with = "usage")]
    events: bool,
    /// Print only the usage, holding one frame at a time
    #[arg(long)]
    usage: bool,
}

impl Decode {
    pub(crate) fn run(self, out: &mut Stdout) -> Result {
        if self.usage {
            let mut meter = Meter::new();
            self.feed(out, |chunk, _| Ok(meter.push_slice(chunk)?))?;
            return out.line(&meter.finish()?.usage.to_json());
        }
        let mut decoder = MessageDecoder::new();
        self.feed(out, |chunk, out| {
            decoder.push_slice(chunk);
            self.drain(&mut decoder, out)
        })?;
        decoder.end();
        self.drain(&mut decoder, out)?;
        let decoded = decoder.finish()?;
        note_anomalies(&decoded.anomalies);
        if self.events { Ok(()) } else { out.line(&decoded.message.to_json()) }
    }

    fn feed(&self, out: &mut Stdout, mut take: impl FnMut(&[u8], &mut Stdout) -> Result) -> Result {
        let mut reader = BufReader::with_capacity(64 * 1024, input::open(&self.file)?);
        if reader.fill_buf().is_ok_and(|start| start.starts_with(b"HTTP/")) {
            let problem = "the capture begins with HTTP headers; give only the body that follows \
                the first blank line, as curl writes it without -i";
            return Err(Error::new(ErrorKind::Malformed, problem).into());
        }
        loop {
            let bytes = reader.fill_buf().map_err(|why| input::unreadable(&self.file, &why))?;
            if bytes.is_empty() {
                return Ok(());
            }
            bytes.chunks(self.chunk.get()).try_for_each(|chunk| take(chunk, out))?;
            let taken = bytes.len();
            reader.consume(taken);
            // The next read of a live pipe may wait.
            out.flush()?;
        }
    }

    fn drain(&self, decoder: &mut MessageDecoder, out: &mut Stdout) -> Result {
        loop {
            match decoder.advance() {
                Ok(true) if self.events => out.line(&decoder.event().to_json())?,
                Ok(true) => {}
                Ok(false) => return Ok(()),
                // The decoder keeps its failure, and `finish` adds the partial message to it.
                Err(error) => {
                    return Err(std::mem::take(decoder).finish().err().unwrap_or(error).into());
                }
            }
        }
    }
}
