//! A JSON Schema as a model reads it best: in one piece, and in order.

use flashwire_protocol::Json;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// The schema with each `$ref` to a part of itself replaced by that part, or `None` if it has no
/// such reference. MiniMax garbles the arguments of a tool whose schema has one.
///
/// A reference that leads back to itself stays, and so do the definitions that it needs.
pub(crate) fn inline(schema: &Value) -> Option<Value> {
    let mut inliner =
        Inliner { root: schema, open: Vec::new(), budget: MOST_VALUES, found: Found::None };
    let mut inlined = inliner.copy(schema, Role::Schema)?;
    match (inliner.found, &mut inlined) {
        (Found::None, _) => return None,
        (Found::Kept, Value::Object(members)) => {
            let definitions = DEFINITIONS.iter().filter_map(|name| Some((name, schema.get(name)?)));
            members.extend(definitions.map(|(name, all)| (name.to_string(), all.clone())));
        }
        _ => {}
    }
    Some(inlined)
}

/// The schema with each object's required properties first, in the order of the type's fields.
///
/// Models write members in the schema's order, which should be a path before its content. `Value`
/// alone would sort them, or not, by a feature of serde_json.
pub(crate) fn in_order(schema: &Value) -> Json {
    struct Ordered<'a>(&'a Value, &'a Value);

    impl Serialize for Ordered<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let Self(value, first) = *self;
            let members = match value {
                Value::Object(members) => members,
                Value::Array(items) => {
                    return serializer
                        .collect_seq(items.iter().map(|item| Ordered(item, &Value::Null)));
                }
                leaf => return leaf.serialize(serializer),
            };
            let place = |name: &str| first.as_array()?.iter().position(|first| first == name);
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| (place(name).unwrap_or(usize::MAX), *name));
            serializer.collect_map(members.into_iter().map(|(name, member)| {
                let first = if name == "properties" { &value["required"] } else { &Value::Null };
                (name, Ordered(member, first))
            }))
        }
    }

    Json::from_serialize(&Ordered(schema, &Value::Null)).unwrap_or_else(|_| schema.clone().into())
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being replaced, outermost first.
    open: Vec<&'a str>,
    /// A small schema can refer to its parts often enough to fill any memory.
    budget: usize,
    found: Found,
}

impl<'a> Inliner<'a> {
    fn copy(&mut self, value: &'a Value, role: Role) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let members = match (value, role) {
            (Value::Object(members), Role::Schema | Role::Names) => members,
            (Value::Array(items), Role::Schema) => {
                return items.iter().map(|item| self.copy(item, Role::Schema)).collect();
            }
            _ => return Some(value.clone()),
        };
        let mut copy = Map::new();
        for (name, member) in members {
            let inner = match name.as_str() {
                _ if role == Role::Names => Role::Schema,
                "$ref" => {
                    // What stands beside a reference, such as a description, wins over its target.
                    for (name, value) in self.follow(member)? {
                        copy.entry(name).or_insert(value);
                    }
                    continue;
                }
                name if DEFINITIONS.contains(&name) => continue,
                "properties" | "patternProperties" | "dependentSchemas" => Role::Names,
                "const" | "default" | "enum" | "examples" => Role::Data,
                _ => Role::Schema,
            };
            copy.insert(name.clone(), self.copy(member, inner)?);
        }
        Some(copy.into())
    }

    /// The members that stand for a reference.
    fn follow(&mut self, reference: &'a Value) -> Option<Map<String, Value>> {
        let pointer = reference.as_str().and_then(|text| text.strip_prefix('#'));
        let pointer = pointer
            .filter(|it| !it.is_empty() && !self.open.contains(it) && self.open.len() < DEEPEST);
        let Some((pointer, target @ Value::Object(_))) =
            pointer.and_then(|it| Some((it, self.root.pointer(it)?)))
        else {
            self.found = Found::Kept;
            return Some(Map::from_iter([("$ref".to_owned(), reference.clone())]));
        };
        self.found = self.found.max(Found::Replaced);
        self.open.push(pointer);
        let copy = self.copy(target, Role::Schema);
        self.open.pop();
        match copy? {
            Value::Object(members) => Some(members),
            _ => None,
        }
    }
}

/// What a value is to the schema around it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Schema,
    /// An object of schemas, whose names are no keywords.
    Names,
    Data,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Found {
    None,
    Replaced,
    Kept,
}

pub(crate) const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const MOST_VALUES: usize = 100_000;
const DEEPEST: usize = 16;
