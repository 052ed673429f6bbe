//! What a body holds besides the failure that it reports.
//!
//! A gateway can put a failing status on a reply that the model has written, or report a failure and
//! then pass the reply on. Taking either for a refusal would pay for the reply again.

use bytes::Bytes;
use flashwire_decode::{Limits, MessageDecoder, sse};
use flashwire_protocol::Message;

pub(super) struct Salvage {
    pub(super) shows_work: bool,
    pub(super) partial: Option<Message>,
}

impl Salvage {
    pub(super) fn of(body: Bytes, limits: Limits) -> Self {
        let (whole, failure) = decode(body.clone(), limits);
        if whole.shows_work() || failure.is_none() {
            return Self { shows_work: whole.shows_work(), partial: whole.into_partial() };
        }
        drop((whole, failure));

        // A decoder stops at the first failure, so each frame is tried alone, and reports are left out.
        let (mut frames, mut rest, mut shows_work) = (sse::Parser::new(), Vec::new(), false);
        frames.push(body);
        while frames.advance() == Ok(true) || frames.advance_to_end() == Ok(true) {
            let frame = frames.frame().raw();
            let (alone, failure) = decode(Bytes::copy_from_slice(frame), limits);
            shows_work |= alone.shows_work();
            if failure.is_none_or(|failure| failure.api().is_none()) {
                rest.extend_from_slice(frame);
            }
        }
        Self { shows_work, partial: decode(rest.into(), limits).0.into_partial() }
    }
}

fn decode(body: Bytes, limits: Limits) -> (MessageDecoder, Option<flashwire_decode::Error>) {
    let mut decoder = MessageDecoder::with_limits(limits);
    decoder.push(body);
    decoder.end();
    loop {
        match decoder.advance() {
            Ok(true) => {}
            outcome => return (decoder, outcome.err()),
        }
    }
}
