//! That ten times the input costs about ten times as much, on awkward input too.

use anyhow::Result;
use flashwire_bench::inputs::{
    self, Chunking, FRAGMENT_BYTES, HISTORY_BYTES, LARGE_DELTAS, Layout, ReplySummary,
    SMALL_DELTAS, Script, TOOL_BYTES, tool_array, tool_string,
};
use flashwire_bench::ours;

use super::json::parse;
use crate::line::{Line, Target};
use crate::options::Options;
use crate::race::{Lap, Race, Role, check};

pub type Work<'a> = Box<dyn FnMut(&mut Lap) -> Result<()> + 'a>;

/// Prepares work at a multiple of its usual size.
type Prepare = fn(usize) -> Result<Work<'static>>;

pub fn growth(options: &Options) -> Result<Vec<Line>> {
    const BURST: Chunking = Chunking::BURST;
    const ONE_BYTE: Chunking = Chunking::Bytes(1);
    let cases: &[(&str, Prepare)] = &[
        ("SSE frames", frames),
        ("typed events, small", |n| events(&Script::small(SMALL_DELTAS * n))),
        ("typed events, large", |n| events(&Script::large(LARGE_DELTAS * n))),
        ("final message, small", |n| {
            message(&Script::small(SMALL_DELTAS * n), Layout::Compact, BURST)
        }),
        ("final message, tool string", |n| call(&tool_string(TOOL_BYTES * n))),
        ("final message, tool array", |n| call(&tool_array(TOOL_BYTES * n))),
        ("usage meter", meter),
        ("partial JSON, string", |n| partial(tool_string(TOOL_BYTES * n), FRAGMENT_BYTES)),
        ("partial JSON, array", |n| partial(tool_array(TOOL_BYTES * n), FRAGMENT_BYTES)),
        ("partial JSON, by character", |n| partial(tool_array(TOOL_BYTES * n), 1)),
        ("history", history),
        ("one-byte chunks", |n| message(&Script::small(1000 * n), Layout::Compact, ONE_BYTE)),
        ("one-byte chunks of one long event", |n| {
            message(&Script::prose(0, 1, 100_000 * n..=100_000 * n), Layout::Compact, ONE_BYTE)
        }),
        ("one-character deltas", |n| {
            message(&Script::small(5000 * n).by_character(), Layout::Compact, BURST)
        }),
        ("changing layouts", |n| message(&Script::small(10_000 * n), Layout::Changing, BURST)),
    ];
    let lines = cases.iter().map(|(name, prepare)| tenfold(options, name, prepare));
    lines.filter_map(Result::transpose).collect()
}

/// Races work at ten times its size against the same at its usual size.
pub fn tenfold<'a>(
    options: &'a Options,
    name: &str,
    prepare: impl Fn(usize) -> Result<Work<'a>>,
) -> Result<Option<Line>> {
    let case = format!("Ten times the size: {name}");
    if !options.wants_case(&case) {
        return Ok(None);
    }
    let mut race = Race::new(options, case, 1);
    race.add(Role::Ours, "ten times", prepare(10)?);
    race.add(Role::Floor, "usual size", prepare(1)?);
    Ok(Line::timed(&race.run()?, Target::OfFloor(12.0)))
}

fn frames(times: usize) -> Result<Work<'static>> {
    let wire = Script::small(SMALL_DELTAS * times).wire(Layout::Compact);
    let want = wire.fields();
    Ok(Box::new(move |lap| {
        let chunks = wire.chunks(Chunking::BURST);
        lap.expect_text(&want, |sink| ours::frames(chunks, sink))
    }))
}

fn events(script: &Script) -> Result<Work<'static>> {
    let (wire, want) = (script.wire(Layout::Compact), script.words());
    Ok(Box::new(move |lap| {
        let chunks = wire.chunks(Chunking::BURST);
        lap.expect_text(&want, |sink| ours::events(chunks, sink))
    }))
}

fn message(script: &Script, layout: Layout, chunking: Chunking) -> Result<Work<'static>> {
    let (wire, want) = (script.wire(layout), script.outcome());
    Ok(Box::new(move |lap| {
        let chunks = wire.chunks(chunking);
        check(ReplySummary::from(&lap.time(|| ours::message(chunks))?) == want)
    }))
}

fn call(input: &str) -> Result<Work<'static>> {
    message(&Script::tool(input, FRAGMENT_BYTES), Layout::Compact, Chunking::BURST)
}

fn meter(times: usize) -> Result<Work<'static>> {
    let script = Script::small(SMALL_DELTAS * times);
    let (wire, want) = (script.wire(Layout::Compact), script.outcome().output_tokens);
    Ok(Box::new(move |lap| {
        let chunks = wire.chunks(Chunking::BURST);
        check(lap.time(|| ours::output_tokens(chunks))? == want)
    }))
}

fn partial(text: String, fragment_bytes: usize) -> Result<Work<'static>> {
    let want = parse(&text)?;
    Ok(Box::new(move |lap| {
        let fragments = inputs::fragments(&text, fragment_bytes);
        check(parse(&lap.time(|| ours::partial_json(&fragments))?.to_string())? == want)
    }))
}

fn history(times: usize) -> Result<Work<'static>> {
    let text = inputs::history(HISTORY_BYTES * times);
    let want = parse(&text)?;
    let round_trip = move || ours::parse_request(&text).map(|it| ours::write_request(&it));
    Ok(Box::new(move |lap| check(parse(&lap.time(&round_trip)?)? == want)))
}
