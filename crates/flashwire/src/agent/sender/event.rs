use std::time::Duration;

use flashwire_protocol::{Event, ToolUse};

use crate::{Compacted, Error, Provider, Reply, ToolOutput};

/// Something that happened in a [`Run`](crate::Run).
#[derive(Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// An event of the reply that is arriving.
    Stream(Event<'a>),
    /// A reply is complete and committed.
    Reply(&'a Reply),
    /// A call starts.
    CallStarted(&'a ToolUse),
    /// A call has ended, or was refused or interrupted, and its result is committed.
    CallFinished(&'a ToolUse, &'a ToolOutput),
    /// A request failed before any content, and is sent again after this wait.
    Retrying(&'a Error, Duration),
    /// A reply broke off, and is [asked for again](crate::Run::repeat_broken). Discard its events.
    Repeating(&'a Error),
    /// A request failed, and goes to [another provider](crate::Run::failover).
    #[non_exhaustive]
    FailingOver {
        /// Why.
        error: &'a Error,
        /// Where it goes.
        provider: &'a Provider,
        /// The model that is asked there.
        model: &'a str,
    },
    /// The model is asked for a summary, whose events are not shown.
    Summarising,
    /// The history was made shorter, and is committed.
    Compacted(&'a Compacted),
    /// No summary came, so the history stays as it was.
    CompactionFailed(&'a Error),
}

/// Whoever is shown a run's events, if anyone is.
#[derive(Default)]
pub(crate) struct Listener<'a>(pub(crate) Option<Box<Show<'a>>>);

type Show<'a> = dyn FnMut(RunEvent<'_>) + Send + 'a;

impl Listener<'_> {
    pub(crate) fn emit(&mut self, event: RunEvent<'_>) {
        if let Some(show) = &mut self.0 {
            show(event);
        }
    }
}
