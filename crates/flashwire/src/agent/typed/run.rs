//! A run that ends in a typed answer.

use flashwire_protocol::{Block, ErrorKind, Message, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::expected::{Expected, answer_tool_name};
use super::schema;
use crate::{Error, Run, ToolOutput, Tools};

impl Run<'_> {
    /// Runs until the model gives its answer as a `T`.
    ///
    /// The model gets one more tool, `give_answer`, and JSON in its last text is accepted too. An
    /// answer that does not fit goes back with the reason. The conversation keeps the answer's
    /// JSON as its [last word](crate::Conversation::answer), so one that has finished gives it
    /// again, and asks nothing.
    ///
    /// ```no_run
    /// # async fn f(client: flashwire::Client, mut conversation: flashwire::Conversation, tools: flashwire::Tools) -> Result<(), flashwire::Error> {
    /// let failing_tests: Vec<String> = client.run(&mut conversation, &tools).extract().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the run does, as [`Outcome::answer`](crate::Outcome::answer) does if it stops
    /// early, and with `malformed` at the third answer that does not fit.
    pub async fn extract<T: DeserializeOwned + JsonSchema>(self) -> Result<T, Error> {
        let check: fn(&str) -> _ = |json| schema::read::<T>(json).map(|_| json.to_owned());
        let mut expected = Expected::with_schema_of::<T>(Box::new(check));
        let name = answer_tool_name(self.tools().definitions());
        let tool = Tool::new(&name, DESCRIPTION, expected.schema.1.clone());
        // It runs only for a call that stands beside others, whose results the answer cannot know.
        let tools = Tools::new().add_raw(tool, |_| async { ToolOutput::error(TOO_EARLY) });
        let judge = move |reply: &Message| {
            let is_at_work = reply.content.iter().any(|block| match block {
                Block::ToolUse(call) => call.name != name,
                Block::IncompleteToolUse(call) => call.name != name,
                _ => false,
            });
            (!is_at_work).then(|| expected.find(reply, Some(&name)))
        };
        let mut run = self.ending_in(tools, Box::new(judge));
        if !run.conversation().is_finished() {
            run.finish().await?.answer()?;
        }
        schema::read(&run.conversation().answer()?)
            .map_err(|problem| Error::new(ErrorKind::Malformed, problem))
    }
}

const DESCRIPTION: &str = "Gives your final answer, and ends the task. When your work is done, call \
    this once and by itself, in place of answering in text.";
const TOO_EARLY: &str = "Give your answer by itself, once your other calls have their results.";
