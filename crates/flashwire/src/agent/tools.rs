use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use flashwire_protocol::{Json, Tool, ToolUse};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::ToolOutput;

/// The functions that the model may call. Clones share them.
///
/// A tool runs in the task that awaits the [`Run`](crate::Run), and is dropped with it. Like any
/// future, it should hand blocking work to `tokio::task::spawn_blocking`.
#[derive(Clone, Default)]
pub struct Tools {
    entries: Vec<Entry>,
}

impl Tools {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an async function of one typed argument, in place of any tool of the same name.
    ///
    /// The model is shown the argument's schema, doc comments included. Input that does not
    /// deserialise goes back to it as an error, and the function is not called. Take `()` for no
    /// arguments. Any other type that is not a JSON object is asked for as `{"value": ...}`.
    #[cfg(feature = "schemars")]
    #[must_use]
    pub fn add<A, F>(
        self,
        name: &str,
        description: &str,
        function: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: serde::de::DeserializeOwned + schemars::JsonSchema,
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let (form, schema) = super::schema::Form::of::<A>();
        let schema = super::schema::in_order(&schema);
        self.add_raw(Tool::new(name, description, schema), move |input| {
            let call = form.unwrap(input.as_str()).and_then(super::schema::read).map(&function);
            async move {
                match call {
                    Ok(call) => call.await.into(),
                    Err(problem) => ToolOutput::error(format!(
                        "This call was not run: its input does not fit the schema: {problem}"
                    )),
                }
            }
        })
    }

    /// Adds a tool with a definition of your own, in place of any of the same name.
    ///
    /// The function gets the input as the model wrote it: one whole JSON object, but not checked
    /// against the schema.
    #[must_use]
    pub fn add_raw<F>(
        mut self,
        definition: Tool,
        function: impl Fn(Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let function = Arc::new(move |input| function(input).map(Into::into).boxed());
        let entry = Entry { definition, function };
        match self.entries.iter_mut().find(|known| known.definition.name == entry.definition.name) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        self
    }

    /// What the model is told of each tool, in the order in which they were added.
    pub fn definitions(&self) -> impl Iterator<Item = &Tool> {
        self.entries.iter().map(|entry| &entry.definition)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.definitions().any(|tool| tool.name == name)
    }

    /// Runs a call. Whatever goes wrong is told to the model.
    pub(super) async fn call(&self, call: &ToolUse, timeout: Duration) -> ToolOutput {
        let Some(entry) = self.entries.iter().find(|it| it.definition.name == call.name) else {
            let name = &call.name;
            return ToolOutput::error(format!(
                "There is no tool {name:?}. The tools are {self:?}."
            ));
        };
        // The function is called inside the block, so that a panic before its first await is caught.
        let running = AssertUnwindSafe(async { (entry.function)(call.input.clone()).await });
        match tokio::time::timeout(timeout, running.catch_unwind()).await {
            Ok(Ok(output)) => output,
            Ok(Err(panic)) => ToolOutput::error(format!("The tool panicked: {}", words(&*panic))),
            Err(_) => ToolOutput::error(format!(
                "The tool timed out after {timeout:?}. It may or may not have taken effect."
            )),
        }
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.definitions().map(|tool| &tool.name)).finish()
    }
}

#[derive(Clone)]
struct Entry {
    definition: Tool,
    function: Arc<dyn Fn(Json) -> BoxFuture<'static, ToolOutput> + Send + Sync>,
}

fn words(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message")
}
