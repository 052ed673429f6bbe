use crate::wire::{json_text, record};
use crate::{
    CacheControl, Content, Effort, Encoded, Extra, Json, Message, Metadata, Number, OutputConfig,
    ThinkingConfig, Tool, ToolChoice, Turn,
};

record! {
    /// The body of `POST /v1/messages`.
    ///
    /// ```
    /// # use flashwire_protocol::{Effort, MINIMAX_M3_1_FLASH, Request};
    /// let request = Request::new(MINIMAX_M3_1_FLASH).effort(Effort::Low).user("Hello!");
    /// assert_eq!(request.messages[0].content.text(), "Hello!");
    /// ```
    pub struct Request {
        /// The model's name.
        pub model: String = Required("model"),
        /// The most tokens to generate, reasoning included. Anthropic requires it; EvoLink does not.
        pub max_tokens: Option<u64> = Optional("max_tokens"),
        /// The system prompt.
        pub system: Option<Content> = Optional("system"),
        /// The tools that the model may call.
        pub tools: Option<Vec<Tool>> = Optional("tools"),
        /// Whether it must call one.
        pub tool_choice: Option<ToolChoice> = Optional("tool_choice"),
        /// The conversation so far.
        pub messages: Vec<Turn> = Required("messages"),
        /// The sampling temperature.
        pub temperature: Option<Number> = Optional("temperature"),
        /// The threshold of nucleus sampling.
        pub top_p: Option<Number> = Optional("top_p"),
        /// How many of the likeliest tokens are sampled from. MiniMax ignores it.
        pub top_k: Option<u64> = Optional("top_k"),
        /// Texts that end the reply. MiniMax ignores them.
        pub stop_sequences: Option<Vec<String>> = Optional("stop_sequences"),
        /// Whether, and how, the model reasons.
        pub thinking: Option<ThinkingConfig> = Optional("thinking"),
        /// Effort and format.
        pub output_config: Option<OutputConfig> = Optional("output_config"),
        /// Facts that the model does not see.
        pub metadata: Option<Metadata> = Optional("metadata"),
        /// A cache breakpoint that the server places.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
        /// Such as `standard` or `priority`.
        pub service_tier: Option<String> = Optional("service_tier"),
        /// Whether the reply comes as events.
        pub stream: Option<bool> = Optional("stream"),
    }
}

impl Request {
    /// A request for `model`, with no turns yet.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), ..Self::default() }
    }

    /// Adds a turn of the user's.
    #[must_use]
    pub fn user(mut self, content: impl Into<Content>) -> Self {
        self.messages.push(Turn::user(content));
        self
    }

    /// Adds a turn of the model's.
    #[must_use]
    pub fn assistant(mut self, content: impl Into<Content>) -> Self {
        self.messages.push(Turn::assistant(content));
        self
    }

    /// Adds a reply as the model's turn, by [`Message::to_turn`].
    #[must_use]
    pub fn reply(mut self, reply: &Message) -> Self {
        self.messages.extend(reply.to_turn());
        self
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn system(self, prompt: impl Into<Content>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Sets the most tokens to generate, reasoning included.
    #[must_use]
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature.into()), ..self }
    }

    /// Sets the threshold of nucleus sampling.
    #[must_use]
    pub fn top_p(self, top_p: f64) -> Self {
        Self { top_p: Some(top_p.into()), ..self }
    }

    /// Sets the depth of reasoning.
    #[must_use]
    pub fn effort(mut self, effort: Effort) -> Self {
        self.output_config.get_or_insert_default().effort = Some(effort);
        self
    }

    /// Sets whether, and how, the model reasons.
    #[must_use]
    pub fn thinking(self, thinking: impl Into<ThinkingConfig>) -> Self {
        Self { thinking: Some(thinking.into()), ..self }
    }

    /// Adds a tool.
    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.get_or_insert_default().push(tool);
        self
    }

    /// Sets whether the model must call a tool.
    #[must_use]
    pub fn tool_choice(self, choice: impl Into<ToolChoice>) -> Self {
        Self { tool_choice: Some(choice.into()), ..self }
    }

    /// Sets the opaque id of the end user.
    #[must_use]
    pub fn user_id(mut self, id: impl Into<String>) -> Self {
        self.metadata.get_or_insert_default().user_id = Some(id.into());
        self
    }

    /// Asks the server to cache the prompt up to its last block, for the next request that begins
    /// alike. Anthropic caches only when asked. MiniMax-M3 and later always do.
    #[must_use]
    pub fn cached(self) -> Self {
        Self { cache_control: Some(CacheControl::ephemeral()), ..self }
    }

    /// Sets whether the reply comes as events.
    #[must_use]
    pub fn stream(self, stream: bool) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Sets a member that has no field of its own.
    #[must_use]
    pub fn extra(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.extra.insert(name, value);
        self
    }

    /// Prepares the body for sending, with each of the `defaults` that the request does not set.
    pub fn encode(&self, defaults: &Extra) -> Encoded {
        let mut extra = defaults.clone();
        extra.overlay(&self.extra);
        Encoded::new(|out| out.object(|out| self.members_with(&extra, false, out)))
    }
}

json_text!(Request);
