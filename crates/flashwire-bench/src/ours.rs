//! The work of each decoder row, done with Flashwire as its guide shows.
//!
//! None of it is inlined, so that a profiler can find it by name.

use std::hint::black_box;

use anyhow::Result;
use bytes::Bytes;
use flashwire_decode::partial_json::{self, Document};
use flashwire_decode::{Decoder, MessageDecoder, Meter, sse};
use flashwire_protocol::{Message, RawRequest, Request};

use crate::Sink;

/// Gives each frame's name and data to `sink`, as checked text like the peers'.
#[inline(never)]
pub fn frames(chunks: Vec<Bytes>, sink: &mut Sink) -> Result<()> {
    let mut parser = sse::Parser::new();
    for chunk in chunks {
        parser.push(chunk);
        while parser.advance()? {
            let frame = parser.frame();
            sink.take(&*frame.name().unwrap_or_default());
            sink.take(&*frame.data().unwrap_or_default());
        }
    }
    Ok(())
}

/// Gives the thinking and the text to `sink`.
#[inline(never)]
pub fn events(chunks: Vec<Bytes>, sink: &mut Sink) -> Result<()> {
    let mut decoder = Decoder::new();
    for chunk in chunks {
        decoder.push(chunk);
        while decoder.advance()? {
            let event = decoder.event();
            if let Some(text) = event.text().or(event.thinking()) {
                sink.take(text);
            }
        }
    }
    decoder.finish()?;
    Ok(())
}

#[inline(never)]
pub fn message(chunks: Vec<Bytes>) -> Result<Message> {
    let mut decoder = MessageDecoder::new();
    for chunk in chunks {
        decoder.push(chunk);
        while decoder.advance()? {}
    }
    Ok(decoder.finish()?.message)
}

#[inline(never)]
pub fn output_tokens(chunks: Vec<Bytes>) -> Result<u64> {
    let mut meter = Meter::new();
    for chunk in chunks {
        meter.push(chunk)?;
    }
    Ok(meter.finish()?.usage.output_tokens.unwrap_or(0))
}

/// Reads the value after each fragment.
#[inline(never)]
pub fn partial_json(fragments: &[&str]) -> Result<Document> {
    let mut parser = partial_json::Parser::new();
    for fragment in fragments {
        parser.push(fragment)?;
        black_box(parser.preview());
    }
    Ok(parser.finish()?)
}

#[inline(never)]
pub fn parse_request(text: &str) -> Result<Request> {
    Ok(Request::from_json(text)?)
}

#[inline(never)]
pub fn write_request(request: &Request) -> String {
    request.to_json()
}

#[inline(never)]
pub fn parse_reply(text: &str) -> Result<Message> {
    Ok(Message::from_json(text)?)
}

#[inline(never)]
pub fn raw_request(body: &Bytes) -> Result<RawRequest> {
    Ok(RawRequest::parse(body.clone())?)
}
