//! Arguments that fit a tool's JSON Schema.

use flashwire_protocol::Json;
use serde_json::{Map, Value, json};

/// An object with the schema's required properties, or with all of them if it requires none.
///
/// A value is the first that the schema suggests, or else a plain one of its type and bounds.
/// `pattern` and `format` are not read.
pub(crate) fn arguments(schema: Option<&Json>) -> Json {
    let root = schema.and_then(|schema| schema.deserialize_into().ok()).unwrap_or(Value::Null);
    let arguments = Maker { root: &root, values_left: MAX_VALUES }.make(&root, 0);
    if arguments.is_object() { arguments.into() } else { Json::default() }
}

struct Maker<'a> {
    root: &'a Value,
    values_left: usize,
}

impl Maker<'_> {
    fn make(&mut self, schema: &Value, depth: usize) -> Value {
        // A schema may refer to itself, from any number of places.
        if depth > MAX_DEPTH || self.values_left == 0 {
            return Value::Null;
        }
        self.values_left -= 1;

        let hints =
            [&schema["const"], &schema["default"], &schema["examples"][0], &schema["enum"][0]];
        if let Some(hint) = hints.into_iter().find(|hint| !hint.is_null()) {
            return hint.clone();
        }
        let target =
            schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let branch = ["anyOf", "oneOf", "allOf"].into_iter().find_map(|key| schema[key].get(0));
        if let Some(other) = target.or(branch).filter(|_| schema["properties"].is_null()) {
            return self.make(other, depth + 1);
        }

        let count = |key: &str| schema[key].as_u64().map(|n| n.min(MAX_VALUES as u64) as usize);
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("null") => Value::Null,
            Some("boolean") => json!(true),
            Some(kind @ ("integer" | "number")) => number(schema, kind == "integer"),
            Some("array") => match schema["prefixItems"].as_array() {
                Some(items) => items.iter().map(|item| self.make(item, depth + 1)).collect(),
                None => {
                    let wanted = usize::from(depth <= 2).min(count("maxItems").unwrap_or(1));
                    let len = wanted.max(count("minItems").unwrap_or(0)).min(self.values_left);
                    (0..len).map(|_| self.make(&schema["items"], depth + 1)).collect()
                }
            },
            Some("object") => self.object(schema, depth),
            None if schema["properties"].is_object() => self.object(schema, depth),
            _ => {
                let len =
                    count("maxLength").unwrap_or(7).min(7).max(count("minLength").unwrap_or(0));
                json!("example".chars().cycle().take(len).collect::<String>())
            }
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Value {
        let required = schema["required"].as_array().into_iter().flatten();
        let mut names: Vec<&str> = required.filter_map(Value::as_str).collect();
        if names.is_empty() && depth == 0 {
            names.extend(
                schema["properties"]
                    .as_object()
                    .iter()
                    .flat_map(|all| all.keys())
                    .map(String::as_str),
            );
        }
        names.sort_unstable();
        let member = |name: &str| (name.into(), self.make(&schema["properties"][name], depth + 1));
        names.into_iter().map(member).collect::<Map<_, _>>().into()
    }
}

/// 1 if the bounds allow it, and otherwise a value close to it that they do.
fn number(schema: &Value, whole: bool) -> Value {
    let bound = |key: &str| schema[key].as_f64();
    let low = bound("minimum").or(bound("exclusiveMinimum").map(f64::next_up)).unwrap_or(f64::MIN);
    let high =
        bound("maximum").or(bound("exclusiveMaximum").map(f64::next_down)).unwrap_or(f64::MAX);
    let nearest = 1f64.max(low.ceil()).min(high.floor());
    if whole || nearest >= low { json!(nearest as i64) } else { json!(low.midpoint(high)) }
}

const MAX_DEPTH: usize = 16;
const MAX_VALUES: usize = 1_000;
