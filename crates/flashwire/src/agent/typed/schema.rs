//! A Rust type as a JSON Schema that servers take, and JSON as that type.

use std::fmt::Write;

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub(crate) use crate::agent::tools::references::in_order;

/// How a type travels as a JSON object, which is all that a tool's input can be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// It is one.
    Object,
    /// It holds nothing, and is `{}`.
    Unit,
    /// It is the member `value`.
    Wrapped,
}

impl Form {
    /// The form of `T`, and the schema of that object.
    pub(crate) fn of<T: JsonSchema>() -> (Self, Value) {
        let schema = generate::<T>();
        match schema["type"].as_str() {
            Some("object") if !has_alternatives(&schema) => (Self::Object, schema),
            Some("null") => (Self::Unit, json!({ "type": "object", "properties": {} })),
            _ => {
                let mut schema = generate::<Wrapper<T>>();
                schema["required"] = json!(["value"]);
                (Self::Wrapped, schema)
            }
        }
    }

    /// The value's own JSON in an object of this form.
    pub(crate) fn unwrap(self, json: &str) -> Result<&str, String> {
        match self {
            // serde would take an array for a struct.
            _ if !json.starts_with('{') => Err("expected a JSON object".to_owned()),
            Self::Object => Ok(json),
            Self::Unit => Ok("null"),
            Self::Wrapped => match serde_json::from_str::<Wrapper<&RawValue>>(json) {
                Ok(wrapper) => Ok(wrapper.value.get()),
                Err(error) => Err(error.to_string()),
            },
        }
    }
}

/// Reads JSON text, or names the member that does not fit.
pub(crate) fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut de = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut de).map_err(|error| error.to_string())?;
    de.end().map(|()| value).map_err(|error| error.to_string())
}

/// The schema in the subset that `output_config.format` takes, unless that cannot express it.
pub(crate) fn for_output_format(schema: &Value) -> Option<Value> {
    let mut schema = Schema::try_from(schema.clone()).ok()?;
    let mut size = Size::default();
    // Past these, Anthropic refuses the schema as too complex.
    let fits = restrict(&mut schema, &mut size) && size.unions <= 16 && size.optional <= 24;
    fits.then(|| schema.to_value())
}

/// The members of a schema's objects that have several types, and those that may be left out.
#[derive(Default)]
struct Size {
    unions: usize,
    optional: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
#[schemars(bound = "T: JsonSchema")]
struct Wrapper<T> {
    // Naming the function keeps serde from reading a missing member as `None`.
    #[serde(deserialize_with = "T::deserialize")]
    value: T,
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        // Models follow a schema in one piece best. Only a recursive type is left with a `$ref`.
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    if schema.get("type").is_some_and(|kind| kind == "object") {
        // Some servers refuse an object without the member.
        schema.ensure_object().entry("properties").or_insert(json!({}));
    }
    schema.to_value()
}

pub(crate) fn has_alternatives(schema: &Value) -> bool {
    ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some())
}

/// Closes every object and moves other constraints into descriptions. False if that would keep
/// out values of the type, as for a map, a tuple, a recursive type or free-form JSON.
fn restrict(schema: &mut Schema, size: &mut Size) -> bool {
    let alternatives = has_alternatives(schema.as_value());
    let Some(node) = schema.as_object_mut() else { return false };
    let open = node.remove("additionalProperties").is_some_and(|others| others != false);
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| node.contains_key(*keyword));
    let is_object = node.get("type").is_some_and(|kind| {
        kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("object")))
    });
    if open
        || has(&["$ref", "prefixItems", "patternProperties"])
        || !(alternatives || has(&["type", "enum", "const"]))
        || (is_object && alternatives)
    {
        return false;
    }

    if let Some(variants) = node.remove("oneOf") {
        node.insert("anyOf".to_owned(), variants);
    }
    let has_several_types = node.get("type").is_some_and(Value::is_array);
    size.unions += usize::from(has_several_types || node.contains_key("anyOf"));
    if has_several_types && (node.contains_key("enum") || node.contains_key("const")) {
        // Anthropic refuses the two together, and the values say all that the types do.
        node.remove("type");
    }
    let required = node.get("required").and_then(Value::as_array).map_or(0, Vec::len);
    let members = node.get("properties").and_then(Value::as_object).map_or(0, Map::len);
    size.optional += members.saturating_sub(required);
    describe_unsupported(node);
    let mut expressible = true;
    transform_subschemas(&mut |inner: &mut Schema| expressible &= restrict(inner, size), schema);
    if is_object {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
    expressible
}

fn describe_unsupported(node: &mut Map<String, Value>) {
    let mut description = node.get("description").and_then(Value::as_str).unwrap_or("").to_owned();
    node.retain(|keyword, value| {
        let supported = match keyword.as_str() {
            "format" => FORMATS.iter().any(|format| value == format),
            "minItems" => value.as_u64().is_some_and(|least| least <= 1),
            keyword => KEYWORDS.contains(&keyword),
        };
        if !supported {
            write!(description, " ({keyword}: {value})").expect("a String takes any text");
        }
        supported
    });
    if !description.is_empty() {
        node.insert("description".to_owned(), description.trim_start().into());
    }
}

const KEYWORDS: [&str; 10] = [
    "type",
    "properties",
    "required",
    "items",
    "anyOf",
    "allOf",
    "enum",
    "const",
    "title",
    "description",
];
const FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];
