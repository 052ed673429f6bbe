//! Flashwire alone, under criterion, to tell whether a change made it faster.

use anyhow::Result;
use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use flashwire_bench::inputs::{
    Chunking, FRAGMENT_BYTES, HISTORY_BYTES, LARGE_DELTAS, Layout, SMALL_DELTAS, Script,
    StreamBody, TOOL_BYTES, fragments, history, tool_array, tool_string,
};
use flashwire_bench::peers::{Framing, borrowed, json::SerdeJson};
use flashwire_bench::{Sink, ours};
use flashwire_protocol::{ModelLimits, Request};

fn streams(criterion: &mut Criterion) {
    let small = Script::small(SMALL_DELTAS).wire(Layout::Compact);
    let large = Script::large(LARGE_DELTAS).wire(Layout::Compact);
    let tool = Script::tool(&tool_string(TOOL_BYTES), FRAGMENT_BYTES).wire(Layout::Compact);
    let events = |chunks| ours::events(chunks, &mut Sink::default());
    stream(criterion, "frames", &small, |chunks| ours::frames(chunks, &mut Sink::default()));
    stream(criterion, "events, small", &small, events);
    stream(criterion, "events, small, by sse-core and serde_json", &small, |chunks| {
        borrowed::events::<SerdeJson>(Framing::SseCore, chunks, &mut Sink::default())
    });
    stream(criterion, "events, large", &large, events);
    stream(criterion, "message, small", &small, ours::message);
    stream(criterion, "message, tool", &tool, ours::message);
    stream(criterion, "meter", &small, ours::output_tokens);
}

fn stream<T>(
    criterion: &mut Criterion,
    name: &str,
    wire: &StreamBody,
    decode: impl Fn(Vec<Bytes>) -> Result<T>,
) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(wire.events() as u64));
    for (chunks, chunking) in Chunking::BOTH {
        group.bench_function(chunks, |bencher| {
            let decode = |chunks| decode(chunks).unwrap();
            bencher.iter_batched(|| wire.chunks(chunking), decode, BatchSize::PerIteration);
        });
    }
}

fn partial_json(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("partial JSON");
    for (name, text) in [("string", tool_string(TOOL_BYTES)), ("array", tool_array(TOOL_BYTES))] {
        let fragments = fragments(&text, FRAGMENT_BYTES);
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| ours::partial_json(&fragments).unwrap())
        });
    }
}

fn protocol(criterion: &mut Criterion) {
    let text = history(HISTORY_BYTES);
    let request = Request::from_json(&text).unwrap();
    let mut group = criterion.benchmark_group("history");
    group.throughput(Throughput::Bytes(text.len() as u64));
    group.bench_function("parse", |bencher| bencher.iter(|| Request::from_json(&text).unwrap()));
    group.bench_function("write", |bencher| bencher.iter(|| request.to_json()));
    group.bench_function("check", |bencher| {
        bencher.iter(|| request.check(&ModelLimits::MINIMAX_M3_1_FLASH).unwrap());
    });
}

criterion_group!(benches, streams, partial_json, protocol);
criterion_main!(benches);
