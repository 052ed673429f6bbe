//! Row 5: recorded streams, with a new decoder for each.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use flashwire_bench::inputs::{Chunking, ReplySummary, StreamBody};
use flashwire_bench::peers::{Framing, JsonCrate, json::SerdeJson, owned};
use flashwire_bench::{for_each_json_crate, ours};
use flashwire_protocol::Message;

use super::shapes::decode_all;
use crate::line::{Line, Target};
use crate::options::Options;
use crate::race::{Race, Role};

pub fn messages(options: &Options) -> Result<Vec<Line>> {
    let beside_workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/corpus");
    let corpus = PathBuf::from(env::var_os("FLASHWIRE_CORPUS").unwrap_or(beside_workspace.into()));
    let Ok(folder) = fs::read_dir(corpus.join("streams")) else {
        eprintln!("  skipped: FLASHWIRE_CORPUS must name a folder that holds streams/NAME.sse");
        return Ok(Vec::new());
    };
    let mut paths = folder.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "sse"));
    paths.sort();

    // Some recordings are broken. Only those that both sides make a message of can be compared.
    let mut recordings = Vec::new();
    for path in &paths {
        let wire = StreamBody::recorded(fs::read(path)?.into());
        let expected = fs::read_to_string(path.with_extension("expected.json")).ok();
        let want =
            expected.and_then(|text| Some(ReplySummary::from(&Message::from_json(&text).ok()?)));
        let theirs = Framing::FASTEST.map(|framing| {
            owned::message::<SerdeJson>(framing, wire.chunks(Chunking::BURST))
                .ok()
                .map(owned::Message::outcome)
        });
        let ours = ours::message(wire.chunks(Chunking::BURST)).ok();
        let whole = ours
            .is_some_and(|ours| ours.content.iter().all(|it| it.kind() != "incomplete_tool_use"));
        match want {
            Some(want) if whole && theirs.iter().all(|it| it.as_ref() == Some(&want)) => {
                recordings.push((wire, want));
            }
            _ => eprintln!("  left out: {}", path.file_name().unwrap_or_default().display()),
        }
    }

    let mut lines = Vec::new();
    for (chunks, chunking) in Chunking::BOTH {
        let (count, all) = (recordings.len(), paths.len());
        let case = format!("Final message, {count} of {all} recordings ({chunks})");
        let mut race = Race::new(options, case, recordings.iter().map(|it| it.0.events()).sum());
        let recordings = &recordings;
        race.add(Role::Ours, "flashwire", move |lap| {
            decode_all(lap, recordings, chunking, ours::message, |message| (&message).into())
        });
        for framing in Framing::FASTEST {
            for_each_json_crate!(J => race.add(Role::Peer, framing.with(J::NAME), move |lap| {
                let decode = |chunks| owned::message::<J>(framing, chunks);
                decode_all(lap, recordings, chunking, decode, owned::Message::outcome)
            }));
        }
        lines.extend(Line::timed(&race.run()?, Target::Better(4.0)));
    }
    Ok(Line::worst(lines).into_iter().collect())
}
