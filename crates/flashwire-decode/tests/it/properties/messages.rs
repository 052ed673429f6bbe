use bytes::Bytes;
use flashwire_decode::{
    Accumulator, Anomaly, Decoded, Decoder, Error, Limits, MessageDecoder, Meter, ToolWatcher, sse,
};
use flashwire_protocol::{Block, ErrorKind, Event, Message};

use super::chunkings;

/// At any chunking the events are those of the general parser, and a relay loses no byte.
pub fn fast_path_matches_general(wire: &[u8]) {
    let whole = events(&[wire]);
    for chunks in chunkings(wire) {
        assert_eq!(events(&chunks), whole);
    }
    if whole.0.iter().any(|event| matches!(event, Event::MessageStart(_)))
        && !wire.starts_with(b"{")
    {
        assert_eq!(events(&[&unlearnable(wire)]), whole);
    }
}

/// The fused decoder, the accumulator and the meter agree, and the limits bound the message.
pub fn accumulates_consistently(wire: &[u8]) {
    let whole = outcome(decode(&[wire], Limits::default()));
    for chunks in &chunkings(wire)[1..3] {
        assert_eq!(outcome(decode(chunks, Limits::default())), whole);
    }
    let (message, failure) = whole;

    let (events, ending, _) = events(&[wire]);
    let (mut accumulator, mut watcher) = (Accumulator::new(), ToolWatcher::new());
    let pushed = events.iter().try_for_each(|event| {
        watcher.observe(event);
        accumulator.push(event)
    });
    let apart = match ending {
        None => outcome(accumulator.finish()),
        Some(kind) => {
            (accumulator.into_partial(), Some(pushed.clone().err().map_or(kind, |e| e.kind())))
        }
    };
    assert_eq!(apart, (message.clone(), failure));

    let mut meter = Meter::new();
    // Its verdict is that of `finish`.
    let _ = meter.push(Bytes::copy_from_slice(wire));
    if let (Some(message), None) = (&message, failure) {
        let reading = meter.finish().unwrap();
        assert_eq!((&reading.usage, &reading.model), (&message.usage, &message.model));
        assert_eq!(reading.stop_reason, message.stop_reason);
    }
    if let (Some(partial), Some(_)) = (&message, failure) {
        assert!(partial.answer().is_err() && !partial.usage.is_final());
    }
    for call in message.iter().flat_map(Message::tool_calls) {
        assert!(call.input.is_object());
    }

    let limits = Limits::default().with_event_bytes(200).with_message_bytes(600).with_blocks(3);
    let (bounded, _) = outcome(decode(&[wire], limits));
    assert_eq!(outcome(decode(&chunkings(wire)[2], limits)).0, bounded);
    if let Some(bounded) = bounded {
        assert!(bounded.content.len() <= 3);
        assert!(
            bounded.content.iter().filter_map(Block::as_text).map(str::len).sum::<usize>() <= 600
        );
        // Escaping can make one byte six.
        assert!(bounded.to_json().len() <= 6 * 600 + 200);
    }
}

pub fn decode(chunks: &[&[u8]], limits: Limits) -> Result<Decoded, Error> {
    let mut decoder = MessageDecoder::with_limits(limits);
    for chunk in chunks {
        decoder.push(Bytes::copy_from_slice(chunk));
        while let Ok(true) = decoder.advance() {}
    }
    decoder.finish()
}

/// The message, whole or partial, and the kind of failure.
pub fn outcome(result: Result<Decoded, Error>) -> (Option<Message>, Option<ErrorKind>) {
    match result {
        Ok(decoded) => (Some(decoded.message), None),
        Err(mut error) => (error.take_partial(), Some(error.kind())),
    }
}

/// The events other than pings, the kind of failure, and the anomalies.
fn events(chunks: &[&[u8]]) -> (Vec<Event<'static>>, Option<ErrorKind>, Vec<Anomaly>) {
    let (mut decoder, mut events, mut relayed) = (Decoder::new(), Vec::new(), Vec::new());
    for chunk in chunks.iter().map(Some).chain([None]) {
        match chunk {
            Some(chunk) if chunk.len() % 3 == 0 => decoder.push_slice(chunk),
            Some(chunk) => decoder.push(Bytes::copy_from_slice(chunk)),
            None => decoder.end(),
        }
        loop {
            match decoder.advance_frame() {
                Ok(true) => relayed.extend_from_slice(decoder.raw()),
                Ok(false) => break,
                Err(_) => break relayed.extend(decoder.take_unread()),
            }
            let (event, json) = (decoder.event(), decoder.json());
            if !json.contains("\\ud")
                && !json.contains("\\uD")
                && !event.to_json().contains('\u{fffd}')
                && let Ok(read @ Event::BlockDelta(_)) = Event::from_json(&json)
                && read.index().is_some()
            {
                assert_eq!(read, event);
            }
            if !matches!(event, Event::Ping(_)) {
                events.push(event.into_owned());
            }
        }
    }
    assert_eq!(relayed, chunks.concat());
    let anomalies = decoder.anomalies().to_vec();
    (events, decoder.finish().err().map(|error| error.kind()), anomalies)
}

/// The same stream with a comment in each event that makes it too long for its layout to be learned.
fn unlearnable(wire: &[u8]) -> Vec<u8> {
    let (mut frames, mut out) = (sse::Parser::new(), Vec::new());
    frames.push_slice(wire);
    while frames.advance().unwrap() {
        if frames.frame().data_bytes().is_none() {
            out.extend(frames.frame().raw());
            continue;
        }
        for (name, value) in frames.frame().fields() {
            out.extend([name, b": ", value, b"\n"].concat());
        }
        out.extend([b':'; 2000]);
        out.extend(b"\n\n");
    }
    out.extend(frames.take_unread());
    out
}
