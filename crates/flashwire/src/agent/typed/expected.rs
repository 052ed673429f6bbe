//! Asking the model for JSON of a given shape, and finding it in a reply.

use flashwire_protocol::{Block, Content, Json, Message, OutputFormat, Request, Tool, ToolUse};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema::{self, Form};

/// The answer that is wanted.
pub(super) struct Expected<'a, T> {
    /// What to call it in an error.
    pub(super) name: String,
    pub(super) form: Form,
    /// The schema of the object that holds it, as a tree and as it is shown to the model.
    pub(super) schema: (Value, Json),
    /// Reads the answer's own JSON, or says what is wrong with it.
    pub(super) read: Reader<'a, T>,
}

pub(super) type Reader<'a, T> = Box<dyn FnMut(&str) -> Result<T, String> + Send + 'a>;

impl<'a, T: 'a> Expected<'a, T> {
    pub(super) fn of_type() -> Self
    where
        T: DeserializeOwned + JsonSchema,
    {
        Self::with_schema_of::<T>(Box::new(schema::read))
    }

    pub(super) fn with_schema_of<S: JsonSchema>(read: Reader<'a, T>) -> Self {
        let (form, tree) = Form::of::<S>();
        let shown = schema::in_order(&tree);
        Self { name: S::schema_name().into(), form, schema: (tree, shown), read }
    }

    pub(super) fn validate(
        self,
        mut validate: impl FnMut(&T) -> Result<(), String> + Send + 'a,
    ) -> Self {
        let mut read = self.read;
        let checked =
            move |json: &str| read(json).and_then(|value| validate(&value).map(|()| value));
        Self { read: Box::new(checked), ..self }
    }

    /// Puts the schema in the request, and gives the name of the tool that carries it, if one does.
    pub(super) fn ask_for(
        &self,
        request: &mut Request,
        format_is_honoured: bool,
    ) -> Option<String> {
        if format_is_honoured && let Some(schema) = schema::for_output_format(&self.schema.0) {
            request.output_config.get_or_insert_default().format =
                Some(OutputFormat::json_schema(schema::in_order(&schema)));
            return None;
        }
        let tools = request.tools.get_or_insert_default();
        let name = answer_tool_name(tools.iter());
        tools.push(Tool::new(&name, "Gives your final answer.", self.schema.1.clone()));
        // MiniMax cannot be made to call a tool, so it is asked to.
        request.tool_choice = None;
        let instruction = format!("Give your whole final answer in one call of the tool `{name}`.");
        match request.system.get_or_insert_default() {
            Content::Text(prompt) => *prompt = format!("{prompt}\n\n{instruction}"),
            Content::Blocks(blocks) => blocks.push(Block::text(instruction)),
        }
        Some(name)
    }

    /// The answer in a reply, or what is wrong with it.
    pub(super) fn find(&mut self, reply: &Message, tool: Option<&str>) -> Result<T, String> {
        if reply.content.iter().any(|block| matches!(block, Block::IncompleteToolUse(_))) {
            return Err("the input of a call was not one valid JSON object".to_owned());
        }
        let calls: Vec<&ToolUse> = reply.tool_calls().collect();
        if let Some(other) = calls.iter().find(|call| Some(call.name.as_str()) != tool) {
            return Err(format!("the tool {:?} cannot be used now", other.name));
        }
        match calls.split_first() {
            Some((first, rest)) if rest.iter().all(|call| call.input == first.input) => {
                (self.read)(self.form.unwrap(first.input.as_str())?)
            }
            Some(_) => Err("there were several different answers, not one".to_owned()),
            None => {
                let text = reply.text();
                let json = json_in(&text).ok_or("the reply held no answer in JSON")?;
                match self.form.unwrap(json) {
                    // In its text, a model may well leave the wrapper out.
                    Err(_) if self.form == Form::Wrapped => (self.read)(json),
                    unwrapped => (self.read)(unwrapped?),
                }
            }
        }
    }
}

pub(super) fn answer_tool_name<'a>(tools: impl Iterator<Item = &'a Tool>) -> String {
    let (taken, mut name) =
        (Vec::from_iter(tools.map(|tool| &tool.name)), "give_answer".to_owned());
    while taken.contains(&&name) {
        name.push('_');
    }
    name
}

/// The one JSON value of a text: all of it, or its only code block. JSON amid prose may be an
/// example and not the answer.
fn json_in(text: &str) -> Option<&str> {
    let fenced = match text.split("```").collect::<Vec<_>>()[..] {
        [_, block, _] => block.split_once('\n').map(|(_language, code)| code),
        _ => None,
    };
    let mut candidates = [Some(text), fenced].into_iter().flatten().map(str::trim);
    candidates.find(|json| serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok())
}
