//! Row 7: partial JSON.

use anyhow::Result;
use flashwire_bench::inputs::{self, FRAGMENT_BYTES, TOOL_BYTES, tool_array, tool_string};
use flashwire_bench::ours;
use flashwire_bench::peers::partial_json;
use jiter::JsonValue;
use serde_json::Value;

use crate::line::{Line, Target};
use crate::options::Options;
use crate::race::{Race, Role, check};

pub fn partial(options: &Options) -> Result<Vec<Line>> {
    let inputs = [("string", tool_string(TOOL_BYTES), 4.0), ("array", tool_array(TOOL_BYTES), 3.0)];
    let mut lines = Vec::new();
    for (name, text, target) in inputs {
        let (fragments, want) = (&inputs::fragments(&text, FRAGMENT_BYTES), &parse(&text)?);
        let mut race = Race::new(options, format!("Partial JSON, 256 KB {name}"), 1);
        race.add(Role::Ours, "flashwire", |lap| {
            check(parse(&lap.time(|| ours::partial_json(fragments))?.to_string())? == *want)
        });
        race.add(Role::Peer, "actson", |lap| {
            check(lap.time(|| partial_json::actson(fragments))? == *want)
        });
        race.add(Role::Peer, "jsonmodem", |lap| {
            check(lap.time(|| partial_json::jsonmodem(fragments))? == string_bytes(want))
        });
        if !options.quick {
            race.add(Role::Peer, "jiter", |lap| {
                // It takes seconds, so it needs no warming up.
                if lap.thorough {
                    return Ok(());
                }
                let value = lap.time(|| partial_json::jiter(&text, fragments))?;
                check(JsonValue::parse(text.as_bytes(), false).is_ok_and(|whole| whole == value))
            });
        }
        race.add(Role::Floor, "one parse", |lap| check(lap.time(|| parse(&text))? == *want));
        lines.extend(Line::timed(&race.run()?, Target::Better(target)));
    }
    Ok(lines)
}

pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

fn string_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(string_bytes).sum(),
        Value::Object(members) => members.values().map(string_bytes).sum(),
        _ => 0,
    }
}
