//! Ways to have a JSON value readable after each of its fragments.

use std::hint::black_box;

use actson::feeder::PushJsonFeeder;
use actson::{JsonEvent, JsonParser};
use anyhow::{Context, Result};
use jiter::{JsonValue, PartialMode};
use jsonmodem::{ParseEvent, ParserOptions, StreamingParser};
use serde_json::{Map, Value};

/// actson's events, built into a tree. It cannot show a string before its end.
pub fn actson(fragments: &[&str]) -> Result<Value> {
    let mut parser = JsonParser::new(PushJsonFeeder::new());
    let mut fragments = fragments.iter();
    let mut open = vec![(None, Value::Array(Vec::new()))];
    let mut key = None;
    while let Some(event) = parser.next_event()? {
        let value = match event {
            JsonEvent::NeedMoreInput => {
                black_box(&open);
                match fragments.next() {
                    Some(fragment) => _ = parser.feeder.push_bytes(fragment.as_bytes()),
                    None => parser.feeder.done(),
                }
                continue;
            }
            JsonEvent::FieldName => {
                key = Some(parser.current_str()?.to_owned());
                continue;
            }
            JsonEvent::StartObject | JsonEvent::StartArray => {
                let is_object = event == JsonEvent::StartObject;
                let empty = if is_object { Map::new().into() } else { Value::Array(Vec::new()) };
                open.push((key.take(), empty));
                continue;
            }
            JsonEvent::EndObject | JsonEvent::EndArray => {
                let closed;
                (key, closed) = open.pop().context("nothing is open")?;
                closed
            }
            JsonEvent::ValueString => parser.current_str()?.into(),
            JsonEvent::ValueInt => parser.current_int::<i64>()?.into(),
            JsonEvent::ValueFloat => parser.current_float()?.into(),
            JsonEvent::ValueTrue => true.into(),
            JsonEvent::ValueFalse => false.into(),
            JsonEvent::ValueNull => Value::Null,
        };
        match (open.last_mut(), key.take()) {
            (Some((_, Value::Object(members))), Some(key)) => _ = members.insert(key, value),
            (Some((_, Value::Array(items))), _) => items.push(value),
            _ => unreachable!("only containers are open"),
        }
    }
    Ok(open[0].1[0].take())
}

/// jsonmodem's events by path, with no tree built. Gives the bytes of all string values.
pub fn jsonmodem(fragments: &[&str]) -> Result<usize> {
    let mut parser = StreamingParser::new(ParserOptions::default());
    let mut bytes = 0;
    for fragment in fragments {
        parser.feed(fragment);
        for event in parser.by_ref() {
            if let ParseEvent::String { fragment, .. } = black_box(event?) {
                bytes += fragment.len();
            }
        }
    }
    Ok(bytes)
}

/// jiter over the whole prefix each time, as the official Python SDK has it.
pub fn jiter<'a>(text: &'a str, fragments: &[&str]) -> Result<JsonValue<'a>> {
    let (mut end, mut value) = (0, JsonValue::Null);
    for fragment in fragments {
        end += fragment.len();
        let prefix = &text.as_bytes()[..end];
        value =
            black_box(JsonValue::parse_with_config(prefix, false, PartialMode::TrailingStrings)?);
    }
    Ok(value)
}
