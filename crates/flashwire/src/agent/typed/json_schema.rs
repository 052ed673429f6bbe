//! Answers whose schema is given at run time.

use std::fmt;
use std::sync::Arc;

use flashwire_protocol::{ErrorKind, Json, Request};
use serde_json::{Value, json};

use super::Extract;
use super::expected::Expected;
use super::schema::{self, Form};
use crate::agent::tools::references::{self, DEFINITIONS};
use crate::{Client, Error};

/// A JSON Schema that answers are checked against. Clones are cheap.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
/// let stars = serde_json::json!({"type": "integer", "minimum": 1, "maximum": 5});
/// let answer = client.extract_json(&request, &flashwire::Schema::new(stars)?).await?;
/// println!("{answer}");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

impl Schema {
    /// Compiles a schema of any draft from 4 to 2020-12. Nothing is ever fetched.
    ///
    /// # Errors
    ///
    /// Fails with `config` if it is no valid schema, or refers to another document.
    pub fn new(schema: impl Into<Json>) -> Result<Self, Error> {
        let json: Json = schema.into();
        let invalid = |why: &dyn fmt::Display| {
            Error::new(ErrorKind::Config, format!("the schema is not valid: {why}"))
        };
        let tree: Value = json.deserialize_into().map_err(|why| invalid(&why))?;
        let options =
            jsonschema::options().should_validate_formats(true).with_retriever(NoFetching);
        let validator = options.build(&tree).map_err(|why| invalid(&why))?;

        let inlined = references::inline(&tree);
        let is_as_given = inlined.is_none();
        let mut tree = inlined.unwrap_or(tree);
        let (form, shown) = if tree["type"] == "object" && !schema::has_alternatives(&tree) {
            // The order of its members is the order in which the model writes them.
            (Form::Object, if is_as_given { json.clone() } else { schema::in_order(&tree) })
        } else {
            let mut wrapper = json!({"type": "object", "required": ["value"]});
            for name in DEFINITIONS.into_iter().chain(["$schema"]) {
                if let Some(member) = tree.as_object_mut().and_then(|members| members.remove(name))
                {
                    wrapper[name] = member;
                }
            }
            wrapper["properties"] = json!({ "value": tree });
            tree = wrapper;
            (Form::Wrapped, schema::in_order(&tree))
        };
        Ok(Self(Arc::new(Compiled { json, validator, form, asked: (tree, shown) })))
    }

    /// The schema as it was given.
    pub fn as_json(&self) -> &Json {
        &self.0.json
    }

    fn check(&self, text: &str) -> Result<Json, String> {
        let json: Json = text.parse().map_err(|why| format!("{why}"))?;
        let value: Value = json.deserialize_into().map_err(|why| why.to_string())?;
        let problems: Vec<String> = (self.0.validator.iter_errors(&value).take(5))
            .map(|error| format!("at \"{}\", {:.300}", error.instance_path(), error.to_string()))
            .collect();
        if problems.is_empty() { Ok(json) } else { Err(problems.join("; ")) }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(self.as_json()).finish()
    }
}

impl Client {
    /// As [`extract`](Self::extract), for JSON that `schema` accepts. Every keyword is enforced.
    pub fn extract_json<'a>(
        &'a self,
        request: &'a Request,
        schema: &'a Schema,
    ) -> Extract<'a, Json> {
        let Compiled { form, asked, .. } = &*schema.0;
        let read = Box::new(|text: &str| schema.check(text));
        Extract::new(
            self,
            request,
            Expected { name: "answer".into(), form: *form, schema: asked.clone(), read },
        )
    }
}

struct Compiled {
    json: Json,
    validator: jsonschema::Validator,
    form: Form,
    asked: (Value, Json),
}

/// Another crate in the program could turn on the validator's own fetching.
struct NoFetching;

impl jsonschema::Retrieve for NoFetching {
    fn retrieve(
        &self,
        _: &jsonschema::Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("other documents are not fetched; put it under `$defs`".into())
    }
}
