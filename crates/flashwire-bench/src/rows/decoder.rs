//! Rows 1 to 4 and 6: made-up streams, in each layout and at each chunking.

use std::hint::black_box;

use anyhow::Result;
use bytes::Bytes;
use flashwire_bench::inputs::{
    Chunking, FRAGMENT_BYTES, LARGE_DELTAS, Layout, ReplySummary, SMALL_DELTAS, Script, StreamBody,
    TOOL_BYTES, tool_array, tool_string,
};
use flashwire_bench::peers::{Framing, JsonCrate, borrowed, owned};
use flashwire_bench::{Sink, for_each_json_crate, ours};

use crate::line::{Line, Target, Unit};
use crate::options::Options;
use crate::race::{Lap, Race, Role, check};

pub fn frames(options: &Options) -> Result<Vec<Line>> {
    let script = Script::small(SMALL_DELTAS);
    let outcomes = sweep(options, "SSE frames", &script, 3.0, |heat| {
        let fields = heat.wire.fields();
        heat.add_text(Role::Ours, "flashwire", &fields, ours::frames);
        for framing in heat.framings() {
            heat.add_text(Role::Peer, framing.name(), &fields, move |chunks, sink| {
                framing.frames(chunks, |name, data| {
                    sink.take(name);
                    sink.take(data);
                    Ok(())
                })
            });
        }
    })?;
    Ok(with_allocations(outcomes))
}

pub fn small_events(options: &Options) -> Result<Vec<Line>> {
    events(options, "Typed events, small", &Script::small(SMALL_DELTAS), 8.0).map(with_allocations)
}

pub fn large_events(options: &Options) -> Result<Vec<Line>> {
    events(options, "Typed events, large", &Script::large(LARGE_DELTAS), 3.0).map(worst)
}

pub fn messages(options: &Options) -> Result<Vec<Line>> {
    let scripts = [
        ("small", Script::small(SMALL_DELTAS), 7.0),
        ("tool string", Script::tool(&tool_string(TOOL_BYTES), FRAGMENT_BYTES), 5.0),
        ("tool array", Script::tool(&tool_array(TOOL_BYTES), FRAGMENT_BYTES), 4.0),
    ];
    let mut lines = Vec::new();
    for (name, script, target) in scripts {
        let work = format!("Final message, {name}");
        lines.extend(worst(sweep(options, &work, &script, target, |heat| {
            let want = script.outcome();
            heat.add(Role::Ours, "flashwire", move |lap, chunks| {
                check(ReplySummary::from(&lap.time(|| ours::message(chunks))?) == want)
            });
            for framing in Framing::FASTEST {
                for_each_json_crate!(J => {
                    let want = script.outcome();
                    heat.add(Role::Peer, &framing.with(J::NAME), move |lap, chunks| {
                        check(lap.time(|| borrowed::message::<J>(framing, chunks))?.outcome() == want)
                    })
                });
            }
        })?));
    }
    Ok(lines)
}

pub fn meter(options: &Options) -> Result<Vec<Line>> {
    let script = Script::small(SMALL_DELTAS);
    let want = script.outcome().output_tokens;
    let outcomes = sweep(options, "Usage meter, small", &script, 8.0, |heat| {
        heat.add(Role::Ours, "flashwire", move |lap, chunks| {
            check(lap.time(|| ours::output_tokens(chunks))? == want)
        });
        for framing in Framing::FASTEST {
            for_each_json_crate!(J => heat.add(Role::Peer, &framing.with(J::NAME), move |lap, chunks| {
                check(lap.time(|| borrowed::output_tokens::<J>(framing, chunks))? == want)
            }));
        }
    })?;
    Ok(worst(outcomes))
}

fn events(options: &Options, work: &str, script: &Script, target: f64) -> Result<Vec<Measured>> {
    let words = script.words();
    sweep(options, work, script, target, |heat| {
        heat.add_text(Role::Ours, "flashwire", &words, ours::events);
        for framing in Framing::FASTEST {
            for_each_json_crate!(J => {
                heat.add_text(Role::Peer, &framing.with(J::NAME), &words, move |chunks, sink| {
                    borrowed::events::<J>(framing, chunks, sink)
                })
            });
        }
        for framing in if heat.with_also_rans { heat.framings() } else { Vec::new() } {
            let name = format!("{} + owned enum", framing.name());
            heat.add_text(Role::Peer, &name, &words, move |chunks, sink| {
                owned::events(framing, chunks, sink)
            });
        }
    })
}

/// A case's line, and our allocations in each 100,000 of its events.
type Measured = (Line, f64);

/// Runs a race for each layout and chunking. `enter` adds its contenders.
fn sweep(
    options: &Options,
    work: &str,
    script: &Script,
    target: f64,
    enter: impl Fn(&mut Heat<'_>),
) -> Result<Vec<Measured>> {
    let mut measured = Vec::new();
    for &layout in &Layout::RECORDED[..if options.quick { 2 } else { 5 }] {
        let wire = &script.wire(layout);
        for (chunks, chunking) in Chunking::BOTH {
            let case = format!("{work} ({}, {chunks})", layout.name());
            let race = Race::new(options, case, wire.events());
            let with_also_rans = measured.is_empty() && !options.quick;
            let mut heat = Heat { race, wire, chunking, with_also_rans };
            enter(&mut heat);
            heat.add(Role::Floor, "memchr", |lap, chunks| {
                check(lap.time(|| newlines(chunks)) == wire.events() * 3)
            });
            let results = heat.race.run()?;
            let allocations = results.best(Role::Ours).map_or(0, |ours| ours.heap.allocations);
            let allocations = allocations as f64 * 1e5 / wire.events() as f64;
            measured.extend(
                Line::timed(&results, Target::Better(target)).map(|line| (line, allocations)),
            );
        }
    }
    Ok(measured)
}

/// A race on one stream at one chunking.
struct Heat<'a> {
    race: Race<'a>,
    wire: &'a StreamBody,
    chunking: Chunking,
    /// Peers that are known to be far behind run in the first case only.
    with_also_rans: bool,
}

impl<'a> Heat<'a> {
    fn add(
        &mut self,
        role: Role,
        name: &str,
        run: impl Fn(&mut Lap, Vec<Bytes>) -> Result<()> + 'a,
    ) {
        let (wire, chunking) = (self.wire, self.chunking);
        self.race.add(role, name, move |lap| run(lap, wire.chunks(chunking)));
    }

    fn add_text(
        &mut self,
        role: Role,
        name: &str,
        want: &str,
        run: impl Fn(Vec<Bytes>, &mut Sink) -> Result<()> + 'a,
    ) {
        let want = want.to_owned();
        self.add(role, name, move |lap, chunks| lap.expect_text(&want, |sink| run(chunks, sink)));
    }

    fn framings(&self) -> Vec<Framing> {
        let slow = self.with_also_rans.then_some(Framing::EventsourceStream);
        Framing::FASTEST.into_iter().chain(slow).collect()
    }
}

fn worst(measured: Vec<Measured>) -> Vec<Line> {
    Line::worst(measured.into_iter().map(|(line, _)| line)).into_iter().collect()
}

/// The limit leaves room for set-up and for the few events that are not deltas.
fn with_allocations(measured: Vec<Measured>) -> Vec<Line> {
    let most = measured.iter().map(|&(_, allocations)| allocations).reduce(f64::max);
    let line =
        |most| Line::new("Allocations in 100,000 events", Unit::Count, most, Target::AtMost(100.0));
    worst(measured).into_iter().chain(most.map(line)).collect()
}

fn newlines(chunks: Vec<Bytes>) -> usize {
    chunks.into_iter().map(|chunk| memchr::memchr_iter(b'\n', &chunk).map(black_box).count()).sum()
}
