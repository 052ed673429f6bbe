//! Tools that share a state.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use flashwire_protocol::{Json, Tool};

use super::{ToolOutput, Tools};

impl Tools {
    /// Starts on tools that are each given a [`Call`], with this `state` and the call's id.
    ///
    /// ```
    /// use std::sync::Mutex;
    /// use flashwire::{Call, Tools};
    ///
    /// let tools = Tools::with_state(Mutex::new(Vec::new()))
    ///     .add("note", "Keeps a note", |call: Call<Mutex<Vec<String>>>, text: String| async move {
    ///         call.state.lock().unwrap().push(format!("{}: {text}", call.id));
    ///     });
    /// assert!(tools.state().lock().unwrap().is_empty());
    /// ```
    pub fn with_state<S: Send + Sync + 'static>(state: S) -> ToolsWithState<S> {
        ToolsWithState { tools: Self::new(), state: Arc::new(state) }
    }
}

/// [`Tools`], which it derefs and converts to, and the state that they share.
pub struct ToolsWithState<S> {
    tools: Tools,
    state: Arc<S>,
}

/// What a tool knows of the call that it is running.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<S> {
    /// The state that was given to [`Tools::with_state`].
    pub state: Arc<S>,
    /// The call's id. It stays the same if the call is started again after a crash, so a tool can
    /// keep it to know that it has acted.
    pub id: String,
}

impl<S: Send + Sync + 'static> ToolsWithState<S> {
    /// As [`Tools::add`], for a function that also takes the [`Call`].
    #[cfg(feature = "schemars")]
    #[must_use]
    pub fn add<A, F>(
        self,
        name: &str,
        description: &str,
        function: impl Fn(Call<S>, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: serde::de::DeserializeOwned + schemars::JsonSchema + 'static,
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let function = self.given_the_call(function);
        Self { tools: self.tools.insert_typed(name, description, function), ..self }
    }

    /// As [`Tools::add_raw`], for a function that also takes the [`Call`].
    #[must_use]
    pub fn add_raw<F>(
        self,
        definition: Tool,
        function: impl Fn(Call<S>, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let function = self.given_the_call(function);
        Self { tools: self.tools.insert(definition, function), ..self }
    }

    /// As [`Tools::merge`].
    #[must_use]
    pub fn merge(self, other: impl Into<Tools>) -> Self {
        Self { tools: self.tools.merge(other), ..self }
    }

    /// The state that the tools share.
    pub fn state(&self) -> &Arc<S> {
        &self.state
    }

    fn given_the_call<A, F, G>(&self, function: G) -> impl Fn(&str, A) -> F + use<S, A, F, G>
    where
        G: Fn(Call<S>, A) -> F,
    {
        let state = self.state.clone();
        move |id, input| function(Call { state: state.clone(), id: id.to_owned() }, input)
    }
}

impl<S> Deref for ToolsWithState<S> {
    type Target = Tools;

    fn deref(&self) -> &Tools {
        &self.tools
    }
}

impl<S> From<ToolsWithState<S>> for Tools {
    fn from(tools: ToolsWithState<S>) -> Self {
        tools.tools
    }
}

impl<S> Clone for ToolsWithState<S> {
    fn clone(&self) -> Self {
        Self { tools: self.tools.clone(), state: self.state.clone() }
    }
}

impl<S> fmt::Debug for ToolsWithState<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tools.fmt(f)
    }
}
