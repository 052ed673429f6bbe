//! Rows 12 and 16: requests and replies as JSON text.

use std::hint::black_box;

use anyhow::Result;
use bytes::Bytes;
use flashwire_bench::inputs::{self, HISTORY_BYTES, PAGE_REPLY, SMALL_HISTORY_BYTES};
use flashwire_bench::peers::{JsonCrate, derived};
use flashwire_bench::{for_each_json_crate, ours};
use flashwire_protocol::{MINIMAX_M3_1_FLASH, RawRequest};

use super::json::parse;
use crate::line::{Line, Target, Unit};
use crate::options::Options;
use crate::race::{Lap, Race, Role, check};

const HISTORIES: [(&str, usize); 2] = [("200 KB", SMALL_HISTORY_BYTES), ("4 MB", HISTORY_BYTES)];

pub fn parse_history(options: &Options) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (size, len) in HISTORIES {
        let (text, times) = (&inputs::history(len), repeats(len));
        let mut race = Race::new(options, format!("Parse a {size} history"), times);
        race.add(Role::Ours, "flashwire", move |lap| {
            same_json(&repeat(lap, times, || ours::parse_request(text))?.to_json(), text)
        });
        for_each_json_crate!(J => race.add(Role::Peer, J::NAME, move |lap| {
            let read = || J::read::<derived::Request<<J as JsonCrate>::Raw>>(text);
            same_json(&J::write(&repeat(lap, times, read)?)?, text)
        }));
        lines.extend(Line::timed(&race.run()?, Target::Better(1.25)));
    }
    Ok(lines)
}

pub fn write_history(options: &Options) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (size, len) in HISTORIES {
        let (text, times) = (&inputs::history(len), repeats(len));
        let mut race = Race::new(options, format!("Write a {size} history"), times);
        let request = ours::parse_request(text)?;
        race.add(Role::Ours, "flashwire", move |lap| {
            same_json(&repeat(lap, times, || Ok(ours::write_request(&request)))?, text)
        });
        for_each_json_crate!(J => {
            let request: derived::Request<<J as JsonCrate>::Raw> = J::read(text)?;
            race.add(Role::Peer, J::NAME, move |lap| {
                same_json(&repeat(lap, times, || J::write(&request))?, text)
            })
        });
        lines.extend(Line::timed(&race.run()?, Target::Better(1.5)));
    }
    Ok(lines)
}

pub fn parse_reply(options: &Options) -> Result<Vec<Line>> {
    let times = repeats(PAGE_REPLY.len());
    let mut race = Race::new(options, "Parse a short reply", times);
    race.add(Role::Ours, "flashwire", |lap| {
        same_json(
            &repeat(lap, times, || ours::parse_reply(black_box(PAGE_REPLY)))?.to_json(),
            PAGE_REPLY,
        )
    });
    for_each_json_crate!(J => race.add(Role::Peer, J::NAME, |lap| {
        let read = || J::read::<derived::Reply<<J as JsonCrate>::Raw>>(black_box(PAGE_REPLY));
        same_json(&J::write(&repeat(lap, times, read)?)?, PAGE_REPLY)
    }));
    Ok(Line::timed(&race.run()?, Target::Better(1.25)).into_iter().collect())
}

pub fn read_model(options: &Options) -> Result<Vec<Line>> {
    let histories =
        HISTORIES.map(|(size, len)| (format!("{size} history"), inputs::history(len), 2.0));
    let image = ("10 MB image".to_owned(), inputs::image_request(10_000_000), 1.0);
    let (mut lines, mut most_copied) = (Vec::new(), None);
    for (name, text, target) in histories.into_iter().chain([image]) {
        let body = &Bytes::from(inputs::with_model_last(&text));
        let times = repeats(body.len());
        let mut race = Race::new(options, format!("Check a {name} and read its model"), times);
        race.add(Role::Ours, "flashwire", move |lap| {
            check(repeat(lap, times, || ours::raw_request(body))?.model() == MINIMAX_M3_1_FLASH)
        });
        for (name, read) in derived::MODEL_READERS {
            race.add(Role::Peer, name, move |lap| {
                check(repeat(lap, times, || read(body))? == MINIMAX_M3_1_FLASH)
            });
        }
        lines.extend(Line::timed(&race.run()?, Target::Better(target)));
        most_copied = most_copied.max(Some(bytes_copied_by_edit(body)?));
    }
    let work = "Bytes of the request that an edit copies";
    lines
        .extend(most_copied.map(|it| Line::new(work, Unit::Count, it as f64, Target::AtMost(0.0))));
    Ok(lines)
}

fn bytes_copied_by_edit(body: &Bytes) -> Result<usize> {
    let mut request = RawRequest::parse(body.clone())?;
    request.set("model", "other");
    let is_new = |piece: &&Bytes| !body.as_ptr_range().contains(&piece.as_ptr());
    Ok(request.pieces().iter().filter(is_new).map(Bytes::len).sum::<usize>() - r#""other""#.len())
}

/// How often to repeat the work on so many bytes, so that a lap lasts some milliseconds.
fn repeats(len: usize) -> usize {
    (4 * HISTORY_BYTES).div_ceil(len)
}

/// Times `work` and the freeing of its output so many times, and gives the last output.
fn repeat<T>(lap: &mut Lap, times: usize, work: impl Fn() -> Result<T>) -> Result<T> {
    // The allocator tidies up after the last check here, and not in the timed part.
    drop(work()?);
    lap.time(|| (0..times).try_for_each(|_| work().map(|output| drop(black_box(output)))))?;
    work()
}

fn same_json(written: &str, original: &str) -> Result<()> {
    check(parse(written)? == parse(original)?)
}
