//! Row 15: that no shape of stream is slow.

use anyhow::Result;
use bytes::Bytes;
use flashwire_bench::inputs::{Chunking, ReplySummary, SHAPES, Sample, agent_replies};
use flashwire_bench::peers::{Framing, JsonCrate, borrowed};
use flashwire_bench::{for_each_json_crate, ours};

use crate::line::{Line, Target};
use crate::options::Options;
use crate::race::{Lap, Race, Role, check};

pub fn messages(options: &Options) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (name, sample) in SHAPES {
        lines.extend(worst_chunking(options, name, &[sample()], 2.0)?);
    }
    lines.extend(worst_chunking(options, "a short agent reply", &agent_replies(1000), 4.0)?);
    Ok(lines)
}

fn worst_chunking(
    options: &Options,
    name: &str,
    samples: &[Sample],
    target: f64,
) -> Result<Option<Line>> {
    let mut lines = Vec::new();
    for (chunks, chunking) in Chunking::BOTH {
        let events = samples.iter().map(|(wire, _)| wire.events()).sum();
        let mut race = Race::new(options, format!("Final message, {name} ({chunks})"), events);
        race.add(Role::Ours, "flashwire", move |lap| {
            decode_all(lap, samples, chunking, ours::message, |message| (&message).into())
        });
        for framing in Framing::FASTEST {
            for_each_json_crate!(J => race.add(Role::Peer, framing.with(J::NAME), move |lap| {
                let decode = |chunks| borrowed::message::<J>(framing, chunks);
                decode_all(lap, samples, chunking, decode, borrowed::Message::outcome)
            }));
        }
        lines.extend(Line::timed(&race.run()?, Target::Better(target)));
    }
    Ok(Line::worst(lines))
}

/// Times the decoding of each sample with a new decoder, and checks the messages.
pub fn decode_all<M>(
    lap: &mut Lap,
    samples: &[Sample],
    chunking: Chunking,
    decode: impl Fn(Vec<Bytes>) -> Result<M>,
    outcome: impl Fn(M) -> ReplySummary,
) -> Result<()> {
    let bodies: Vec<_> = samples.iter().map(|(wire, _)| wire.chunks(chunking)).collect();
    let mut messages = Vec::with_capacity(samples.len());
    lap.time(|| bodies.into_iter().try_for_each(|body| decode(body).map(|it| messages.push(it))))?;
    check(messages.into_iter().zip(samples).all(|(message, (_, want))| outcome(message) == *want))
}
