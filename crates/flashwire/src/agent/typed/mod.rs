//! Rust types and JSON Schemas as tool arguments and as answers.

mod expected;
mod extract;
#[cfg(feature = "jsonschema")]
mod json_schema;
mod run;
pub(super) mod schema;

pub use self::extract::{Extract, Extracted};
#[cfg(feature = "jsonschema")]
pub use self::json_schema::Schema;
