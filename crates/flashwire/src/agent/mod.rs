//! Conversations, tools, the tool loop and typed answers.

mod atomic_file;
mod conversation;
#[cfg(feature = "schemars")]
mod extract;
mod history;
mod outcome;
mod run;
mod saved;
#[cfg(feature = "schemars")]
mod schema;
mod tool_output;
mod tools;

pub use conversation::Conversation;
#[cfg(feature = "schemars")]
pub use extract::Extract;
pub use outcome::Outcome;
pub use run::{Approval, Run, RunEvent};
pub use tool_output::ToolOutput;
pub use tools::Tools;
