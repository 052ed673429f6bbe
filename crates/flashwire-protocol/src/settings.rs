//! The small objects that configure a request.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::Json;
use crate::wire::{self, JsonWriter, Parser, Read, Write, deserialize, names, read_number, record};

record! {
    /// A tool that the model may call.
    pub struct Tool {
        /// Absent or `custom` for a tool of the client's; else a server tool's versioned type.
        pub kind: Option<String> = Optional("type"),
        /// What the model calls it by.
        pub name: String = Lenient("name"),
        /// What it does, and when to use it.
        pub description: Option<String> = Optional("description"),
        /// A JSON Schema of its arguments.
        pub input_schema: Option<Json> = Optional("input_schema"),
        /// A cache breakpoint.
        pub cache_control: Option<CacheControl> = Optional("cache_control"),
    }
}

impl Tool {
    /// A tool that the client runs.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: impl Into<Json>,
    ) -> Self {
        Self {
            name: name.into(),
            description: Some(description.into()),
            input_schema: Some(input_schema.into()),
            ..Self::default()
        }
    }
}

record! {
    /// Whether, and which, tools the model must call. The default lets it decide.
    pub struct ToolChoice {
        /// The rule.
        pub kind: ToolMode = Required("type"),
        /// The tool, for [`ToolMode::Tool`].
        pub name: Option<String> = Optional("name"),
        /// Allows one call a turn at most.
        pub disable_parallel_tool_use: Option<bool> = Optional("disable_parallel_tool_use"),
    }
}

impl ToolChoice {
    /// The model must call the tool `name`.
    pub fn tool(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..ToolMode::Tool.into() }
    }
}

impl From<ToolMode> for ToolChoice {
    fn from(kind: ToolMode) -> Self {
        Self { kind, ..Self::default() }
    }
}

names! {
    /// The rule of a [`ToolChoice`].
    #[derive(Default)]
    pub enum ToolMode {
        /// The model decides.
        #[default]
        Auto = "auto",
        /// It must call some tool.
        Any = "any",
        /// It must call the named tool.
        Tool = "tool",
        /// It must call none.
        None = "none",
    }
}

record! {
    /// Whether, and how, the model reasons. The default is adaptive.
    pub struct ThinkingConfig {
        /// The mode.
        pub kind: ThinkingMode = Required("type"),
        /// The most tokens to reason with, for [`ThinkingMode::Enabled`].
        pub budget_tokens: Option<u64> = Optional("budget_tokens"),
        /// How much of the reasoning is returned, such as `summarized` or `omitted`.
        pub display: Option<String> = Optional("display"),
    }
}

impl ThinkingConfig {
    /// Reasoning with a fixed budget.
    pub fn budget(tokens: u64) -> Self {
        Self { budget_tokens: Some(tokens), ..ThinkingMode::Enabled.into() }
    }
}

impl From<ThinkingMode> for ThinkingConfig {
    fn from(kind: ThinkingMode) -> Self {
        Self { kind, ..Self::default() }
    }
}

names! {
    /// The mode of a [`ThinkingConfig`].
    #[derive(Default)]
    pub enum ThinkingMode {
        /// The model decides how much to reason.
        #[default]
        Adaptive = "adaptive",
        /// It reasons within a budget.
        Enabled = "enabled",
        /// It reasons only between tool calls.
        BetweenTools = "between_tools",
        /// It does not reason.
        Disabled = "disabled",
    }
}

record! {
    /// How hard the model works on its reply, and in what form it gives it.
    pub struct OutputConfig {
        /// The depth of reasoning.
        pub effort: Option<Effort> = Optional("effort"),
        /// A schema for the reply. MiniMax's models ignore it.
        pub format: Option<OutputFormat> = Optional("format"),
    }
}

names! {
    /// The depth of reasoning. MiniMax-M3.1-Flash uses `Max` unless told otherwise.
    pub enum Effort {
        /// The least.
        Low = "low",
        /// More than `Low`.
        Medium = "medium",
        /// More than `Medium`.
        High = "high",
        /// More than `High`.
        XHigh = "xhigh",
        /// The most.
        Max = "max",
    }
}

record! {
    /// The form that a reply's text must have.
    pub struct OutputFormat {
        /// `json_schema`.
        pub kind: String = Lenient("type"),
        /// The JSON Schema.
        pub schema: Option<Json> = Optional("schema"),
    }
}

impl OutputFormat {
    /// JSON that fits `schema`.
    pub fn json_schema(schema: impl Into<Json>) -> Self {
        Self { kind: "json_schema".to_owned(), schema: Some(schema.into()), ..Self::default() }
    }
}

record! {
    /// Facts about a request that the model does not see.
    pub struct Metadata {
        /// An opaque id of the end user.
        pub user_id: Option<String> = Optional("user_id"),
    }
}

record! {
    /// Marks the end of a prefix for the server to cache.
    pub struct CacheControl {
        /// `ephemeral`.
        pub kind: String = Lenient("type"),
        /// How long to keep it: `5m` or `1h`.
        pub ttl: Option<String> = Optional("ttl"),
    }
}

impl CacheControl {
    /// A breakpoint with the server's usual lifetime.
    pub fn ephemeral() -> Self {
        Self { kind: "ephemeral".to_owned(), ..Self::default() }
    }
}

/// A real number that remembers whether it was written as an integer, so that `1` stays `1`.
#[derive(Clone, Copy)]
pub struct Number {
    value: f64,
    integer: bool,
}

impl Number {
    /// The value.
    pub fn get(self) -> f64 {
        self.value
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self { value, integer: false }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.integer {
            serializer.serialize_i64(self.value as i64)
        } else {
            serializer.serialize_f64(self.value)
        }
    }
}

impl Write for Number {
    fn write(&self, out: &mut JsonWriter) {
        out.display(serde_json::json!(self));
    }
}

impl Read<'_> for Number {
    fn read(parser: &mut Parser<'_>) -> wire::Result<Self> {
        read_number(parser, "a finite number", |text| {
            let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
            Some(Self { value, integer: text.parse::<i32>().is_ok() })
        })
    }
}

deserialize!(Number);
