//! Typed answers.

use std::fmt;

use flashwire_protocol::{
    Block, Content, CutShort, ErrorKind, Message, OutputFormat, Request, Tool, ToolUse, Usage,
};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::conversation::is_paused;
use super::schema::{self, Form};
use super::{Conversation, ToolOutput};
use crate::{Client, Delivery, Error};

impl Client {
    /// Asks for the answer to `request` as a `T`. Await the [`Extract`], or set it up first.
    pub fn extract<'a, T>(&'a self, request: &'a Request) -> Extract<'a, T>
    where
        T: DeserializeOwned + JsonSchema,
    {
        Extract { client: self, request, attempts: 3, validate: Box::new(|_| Ok(())) }
    }
}

/// A request for a typed answer. Await it for the `T`.
///
/// The schema goes in `output_config.format` if the provider honours that and it can express `T`.
/// Otherwise the model is asked to call a tool, and JSON in its text is accepted too. An answer
/// that does not deserialise is sent back with the reason, for the model to correct.
///
/// # Errors
///
/// Fails if a request does, with `malformed` and the last reason once the attempts are used up,
/// and at once, as [`Message::answer`] does, if a reply is cut short or refused. After `malformed`,
/// [`Error::partial`] is the last reply, with the usage of all attempts.
#[must_use = "nothing is sent until it is awaited"]
pub struct Extract<'a, T> {
    client: &'a Client,
    request: &'a Request,
    attempts: u32,
    validate: Validator<'a, T>,
}

impl<'a, T: DeserializeOwned + JsonSchema> Extract<'a, T> {
    /// The most replies to ask for, and at least 1. The default is 3.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: attempts.max(1), ..self }
    }

    /// Adds a check of your own. The reason that it gives goes to the model, which is asked again.
    pub fn validate(self, validate: impl FnMut(&T) -> Result<(), String> + Send + 'a) -> Self {
        Self { validate: Box::new(validate), ..self }
    }

    /// Gives the answer together with the tokens of all attempts.
    ///
    /// # Errors
    ///
    /// As for [`Extract`].
    pub async fn with_usage(mut self) -> Result<(T, Usage), Error> {
        let provider = self.client.provider();
        let (form, schema) = Form::of::<T>();
        let mut request = self.request.clone();
        let tool = ask_for(schema, &mut request, provider.honours_output_format());
        let mut conversation = Conversation::new(request)?;
        let (mut problem, mut last) = (String::new(), None);
        for _ in 0..self.attempts {
            let reply = self.client.send(conversation.next_request(provider)?).await;
            let reply = reply.map_err(|error| {
                if last.is_some() { error.with_delivery(Delivery::Worked) } else { error }
            })?;
            conversation.commit(&reply, provider)?;
            problem = if is_paused(&reply) {
                "the server paused the turn".to_owned()
            } else {
                if let Some(cut @ (CutShort::Stopped(_) | CutShort::NoStopReason)) =
                    reply.cut_short()
                {
                    return Err(cut.into());
                }
                let found = find(&reply, &reply.text(), tool.as_deref(), form);
                match found.and_then(|value| (self.validate)(&value).map(|()| value)) {
                    Ok(value) => return Ok((value, conversation.usage)),
                    Err(problem) => problem,
                }
            };
            ask_again(&mut conversation, &problem, is_paused(&reply))?;
            last = Some(reply.into_message());
        }
        let (wanted, attempts) = (T::schema_name(), self.attempts);
        let problem = format!("the model gave no valid {wanted} (attempts: {attempts}): {problem}");
        let last = last.map(|mut last| {
            last.usage = conversation.usage;
            last
        });
        Err(Error::new(ErrorKind::Malformed, problem)
            .with_delivery(Delivery::Worked)
            .with_partial(last))
    }
}

impl<'a, T: DeserializeOwned + JsonSchema + 'a> IntoFuture for Extract<'a, T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.with_usage().await?.0) })
    }
}

impl<T> fmt::Debug for Extract<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extract").field("attempts", &self.attempts).finish_non_exhaustive()
    }
}

type Validator<'a, T> = Box<dyn FnMut(&T) -> Result<(), String> + Send + 'a>;

/// Puts the schema in the request, and gives the name of the tool that carries it, if one does.
fn ask_for(schema: Value, request: &mut Request, format_is_honoured: bool) -> Option<String> {
    if format_is_honoured && let Some(schema) = schema::for_output_format(&schema) {
        request.output_config.get_or_insert_default().format =
            Some(OutputFormat::json_schema(schema::in_order(&schema)));
        return None;
    }
    let tools = request.tools.get_or_insert_default();
    let mut name = "give_answer".to_owned();
    while tools.iter().any(|tool| tool.name == name) {
        name.push('_');
    }
    tools.push(Tool::new(&name, "Gives your final answer.", schema::in_order(&schema)));
    // MiniMax cannot be made to call a tool, so it is asked to.
    request.tool_choice = None;
    let instruction = format!("Give your whole answer in one call of the tool `{name}`.");
    match request.system.get_or_insert_default() {
        Content::Text(prompt) => *prompt = format!("{prompt}\n\n{instruction}"),
        Content::Blocks(blocks) => blocks.push(Block::text(instruction)),
    }
    Some(name)
}

/// The answer in a reply, or what is wrong with it.
fn find<T: DeserializeOwned>(
    reply: &Message,
    text: &str,
    tool: Option<&str>,
    form: Form,
) -> Result<T, String> {
    if reply.content.iter().any(|block| matches!(block, Block::IncompleteToolUse(_))) {
        return Err("the input of a call was not one valid JSON object".to_owned());
    }
    let calls: Vec<&ToolUse> = reply.tool_calls().collect();
    if let Some(other) = calls.iter().find(|call| Some(call.name.as_str()) != tool) {
        return Err(format!("the tool {:?} cannot be used now", other.name));
    }
    match calls.split_first() {
        Some((first, rest)) if rest.iter().all(|call| call.input == first.input) => {
            form.read(first.input.as_str())
        }
        Some(_) => Err("there were several different answers, not one".to_owned()),
        None => {
            let json = json_in(text).ok_or("the reply held no answer in JSON")?;
            form.read(json).or_else(|problem| match form {
                Form::Wrapped if !has_wrapper(json) => schema::read(json),
                _ => Err(problem),
            })
        }
    }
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

fn has_wrapper(json: &str) -> bool {
    Form::Wrapped.read::<serde::de::IgnoredAny>(json).is_ok()
}

fn ask_again(conversation: &mut Conversation, problem: &str, paused: bool) -> Result<(), Error> {
    let complaint = format!("That is not a valid answer: {problem}. Answer again, by the schema.");
    let calls: Vec<String> = conversation.pending_calls().map(|call| call.id.clone()).collect();
    for id in &calls {
        conversation.push_result(id, ToolOutput::error(&complaint))?;
    }
    if calls.is_empty() && !paused { conversation.push_user(complaint) } else { Ok(()) }
}
