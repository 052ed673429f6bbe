//! Conversations, tools, the tool loop and typed answers.

mod atomic_file;
mod conversation;
#[cfg(feature = "schemars")]
mod extract;
mod format;
mod history;
#[cfg(feature = "jsonschema")]
mod json_schema;
mod outcome;
#[cfg(feature = "jsonschema")]
mod references;
mod run;
#[cfg(feature = "schemars")]
mod schema;
mod session;
mod tool_output;
mod tools;
#[cfg(feature = "schemars")]
mod typed;

pub use conversation::Conversation;
#[cfg(feature = "schemars")]
pub use extract::{Extract, Extracted};
#[cfg(feature = "jsonschema")]
pub use json_schema::Schema;
pub use outcome::Outcome;
pub use run::{Approval, Run, RunEvent};
pub use session::Session;
pub use tool_output::ToolOutput;
pub use tools::Tools;
