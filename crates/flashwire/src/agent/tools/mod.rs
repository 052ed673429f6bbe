//! The functions that the model may call.

mod output;
pub(super) mod references;
mod state;

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use flashwire_protocol::{Json, Request, Tool, ToolUse};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub use self::output::ToolOutput;
pub use self::state::{Call, ToolsWithState};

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
        self.insert_typed(name, description, move |_, input| function(input))
    }

    /// Adds a tool with a definition of your own, in place of any of the same name.
    ///
    /// The function gets the input as the model wrote it: one whole JSON object, but not checked
    /// against the schema. Each `$ref` in the schema is replaced by what it refers to, unless it
    /// leads back to itself, since MiniMax garbles the arguments otherwise.
    #[must_use]
    pub fn add_raw<F>(
        self,
        definition: Tool,
        function: impl Fn(Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        self.insert(definition, move |_, input| function(input))
    }

    /// Adds all of `other`, each in place of any tool of the same name.
    #[must_use]
    pub fn merge(self, other: impl Into<Self>) -> Self {
        other.into().entries.into_iter().fold(self, Self::with_entry)
    }

    /// What the model is told of each tool, in the order in which they were added.
    pub fn definitions(&self) -> impl Iterator<Item = &Tool> {
        self.entries.iter().map(|entry| &entry.definition)
    }

    #[cfg(feature = "schemars")]
    fn insert_typed<A, F>(
        self,
        name: &str,
        description: &str,
        function: impl Fn(&str, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: serde::de::DeserializeOwned + schemars::JsonSchema,
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        use super::typed::schema::{self, Form};

        let (form, schema) = Form::of::<A>();
        let definition = Tool::new(name, description, schema::in_order(&schema));
        self.with_entry(Entry::new(definition, move |id, input| {
            let call =
                form.unwrap(input.as_str()).and_then(schema::read).map(|it| function(id, it));
            async move {
                match call {
                    Ok(call) => call.await.into(),
                    Err(problem) => ToolOutput::error(format!(
                        "This call was not run: its input does not fit the schema: {problem}"
                    )),
                }
            }
        }))
    }

    fn insert<F>(
        self,
        mut definition: Tool,
        function: impl Fn(&str, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let schema = definition.input_schema.as_ref().and_then(|it| it.deserialize_into().ok());
        if let Some(inlined) = schema.as_ref().and_then(references::inline) {
            definition.input_schema = Some(references::in_order(&inlined));
        }
        self.with_entry(Entry::new(definition, function))
    }

    fn with_entry(mut self, entry: Entry) -> Self {
        match self.entries.iter_mut().find(|known| known.definition.name == entry.definition.name) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        self
    }

    /// Puts these tools in the settings, in place of all but those that the server runs.
    pub(crate) fn offer(&self, mut settings: Request) -> Request {
        let mut offered = settings.tools.take().unwrap_or_default();
        offered.retain(|tool| {
            tool.kind.as_ref().is_some_and(|kind| kind != "custom") && !self.has(&tool.name)
        });
        offered.extend(self.definitions().cloned());
        settings.tools = Some(offered).filter(|offered| !offered.is_empty());
        settings
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.definitions().any(|tool| tool.name == name)
    }

    /// Runs a call. Whatever goes wrong is told to the model.
    pub(crate) async fn call(&self, call: &ToolUse, timeout: Duration) -> ToolOutput {
        let Some(entry) = self.entries.iter().find(|it| it.definition.name == call.name) else {
            let name = &call.name;
            return ToolOutput::error(format!(
                "There is no tool {name:?}. The tools are {self:?}."
            ));
        };
        // The function is called inside the block, so that a panic before its first await is caught.
        let running =
            AssertUnwindSafe(async { (entry.function)(&call.id, call.input.clone()).await });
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
    function: Arc<Function>,
}

impl Entry {
    fn new<F>(definition: Tool, function: impl Fn(&str, Json) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let function = move |id: &str, input| function(id, input).map(Into::into).boxed();
        Self { definition, function: Arc::new(function) }
    }
}

/// Takes the call's id and its input.
type Function = dyn Fn(&str, Json) -> BoxFuture<'static, ToolOutput> + Send + Sync;

fn words(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message")
}
