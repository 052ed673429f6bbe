//! A JSON Schema as a model reads it best: in one piece, and in order.

use std::collections::{HashMap, HashSet};

use flashwire_protocol::Json;
use percent_encoding::percent_decode_str;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// The schema with each `$ref` to a part of itself replaced by that part, or `None` if it has no
/// such reference. MiniMax garbles the arguments of a tool whose schema has one.
///
/// A reference that leads back to itself stays, and so do the definitions that it needs.
pub(crate) fn inline(schema: &Value) -> Option<Value> {
    let copy = |keeps_definitions| {
        let budget = MOST_GROWTH * values(schema).count();
        let (depth, found, recursive) = (0, Found::None, HashMap::new());
        let mut inliner =
            Inliner { root: schema, keeps_definitions, depth, budget, found, recursive };
        Some((inliner.copy(schema, Role::Schema)?, inliner.found))
    };
    match copy(false)? {
        (_, Found::None) => None,
        (inlined, Found::Replaced) => Some(inlined),
        (_, Found::Kept) => Some(copy(true)?.0),
    }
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
    keeps_definitions: bool,
    /// How many references are being replaced.
    depth: usize,
    /// A small schema can refer to its parts often enough to fill any memory.
    budget: usize,
    found: Found,
    /// Whether each part that was referred to leads back to itself.
    recursive: HashMap<*const Value, bool>,
}

impl<'a> Inliner<'a> {
    fn copy(&mut self, value: &'a Value, role: Role) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let members = match (value, role) {
            (Value::Object(members), Role::Schema | Role::Names) => members,
            (Value::Array(items), Role::Schema) => {
                return items.iter().map(|item| self.copy(item, Role::Schema)).collect();
            }
            _ => {
                self.budget = self.budget.checked_sub(values(value).count() - 1)?;
                return Some(value.clone());
            }
        };
        let (mut copy, mut target) = (Map::new(), Map::new());
        for (name, member) in members {
            let inner = match name.as_str() {
                _ if role == Role::Names => Role::Schema,
                "$ref" => {
                    target = self.follow(member, std::ptr::eq(value, self.root))?;
                    continue;
                }
                name if DEFINITIONS.contains(&name) => {
                    if !self.keeps_definitions || self.depth > 0 {
                        continue;
                    }
                    Role::Names
                }
                "properties" | "patternProperties" | "dependentSchemas" => Role::Names,
                "const" | "default" | "enum" | "examples" => Role::Data,
                _ => Role::Schema,
            };
            copy.insert(name.clone(), self.copy(member, inner)?);
        }
        Some(merged(copy, target).into())
    }

    /// The members that stand for a reference. One `at_the_root` is replaced even if it leads back
    /// to itself, since a tool's schema must show that it is an object.
    fn follow(&mut self, reference: &'a Value, at_the_root: bool) -> Option<Map<String, Value>> {
        let root = self.root;
        let target = resolve(root, reference)
            .filter(|it| it.is_object() && !std::ptr::eq(*it, root) && self.depth < DEEPEST)
            .filter(|it| {
                at_the_root || !*self.recursive.entry(*it).or_insert_with(|| leads_back(root, it))
            });
        let Some(target) = target else {
            self.found = Found::Kept;
            return Some(Map::from_iter([("$ref".to_owned(), reference.clone())]));
        };
        self.found = self.found.max(Found::Replaced);
        self.depth += 1;
        let copy = self.copy(target, Role::Schema);
        self.depth -= 1;
        match copy? {
            Value::Object(members) => Some(members),
            _ => None,
        }
    }
}

fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// Whether the references in `part` lead to it again.
fn leads_back(root: &Value, part: &Value) -> bool {
    let (mut seen, mut unread) = (HashSet::new(), vec![part]);
    while let Some(next) = unread.pop() {
        let targets = values(next).filter_map(|value| resolve(root, value.get("$ref")?));
        unread.extend(targets.filter(|it| seen.insert(std::ptr::from_ref(*it))));
    }
    seen.contains(&std::ptr::from_ref(part))
}

/// A value, and all that are inside it.
fn values(value: &Value) -> impl Iterator<Item = &Value> {
    let mut unread = vec![value];
    std::iter::from_fn(move || {
        let value = unread.pop()?;
        unread.extend(value.as_array().into_iter().flatten());
        unread.extend(value.as_object().into_iter().flat_map(Map::values));
        Some(value)
    })
}

/// What stands `beside` a reference, with its `target`. Both have a say in the properties, and
/// otherwise the nearer one wins, as a description should.
fn merged(mut beside: Map<String, Value>, target: Map<String, Value>) -> Map<String, Value> {
    for (name, value) in target {
        match (name.as_str(), beside.get_mut(&name), value) {
            ("properties", Some(Value::Object(near)), Value::Object(far)) => {
                far.into_iter().for_each(|(name, value)| _ = near.entry(name).or_insert(value));
            }
            ("required", Some(Value::Array(near)), Value::Array(mut far)) => {
                far.retain(|name| !near.contains(name));
                near.splice(..0, far);
            }
            (_, None, value) => _ = beside.insert(name, value),
            _ => {}
        }
    }
    beside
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
/// How many times its own size a schema may become. Past that, it stays as it is.
const MOST_GROWTH: usize = 50;
const DEEPEST: usize = 16;
