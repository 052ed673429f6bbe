//! Conversations, tools, the tool loop and typed answers.

mod compaction;
mod conversation;
mod ledger;
mod run;
mod sender;
mod tools;
#[cfg(feature = "schemars")]
mod typed;

pub use self::compaction::{Compacted, Compaction};
pub use self::conversation::{Conversation, Session};
pub use self::ledger::{Ledger, PriceList, Tally};
pub use self::run::{Approval, Outcome, Run, SpawnedRun};
pub use self::sender::{Control, RunEvent};
pub use self::tools::{Call, ToolOutput, Tools, ToolsWithState};
#[cfg(feature = "jsonschema")]
pub use self::typed::Schema;
#[cfg(feature = "schemars")]
pub use self::typed::{Extract, Extracted};
