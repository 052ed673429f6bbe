//! Having the model summarise the start of a conversation.

use flashwire_protocol::{ErrorKind, Message, StopReason, Turn};

use super::size::weight;
use crate::agent::Conversation;
use crate::agent::conversation::goes_on;
use crate::agent::sender::{Purpose, Sender};
use crate::{Delivery, Error, Reply, RunEvent};

/// Asks for a summary of `turns`, which stand for the start of the conversation.
///
/// The request keeps the system prompt and the tools, so that it is read from the prompt cache.
pub(super) async fn ask(
    sender: &mut Sender<'_>,
    conversation: &Conversation,
    turns: &[Turn],
    instructions: &str,
) -> Result<Reply, Error> {
    let mut start = conversation.clone();
    start.truncate(turns.len());
    start.edit(|all| turns.clone_into(all))?;
    start.history.change_settings(|mut settings| {
        (settings.tool_choice, settings.stop_sequences) = (None, None);
        if let Some(config) = &mut settings.output_config {
            config.format = None;
        }
        settings
    });
    sender.listener.emit(RunEvent::Summarising);
    start.push_user(instructions)?;
    let reply = sender.ask(&mut start, None, Purpose::Summary).await?;
    if !is_at_work(&reply) {
        return Ok(reply);
    }
    // MiniMax cannot be kept from calling a tool, so it gets a second chance if it does.
    sender.commit(&mut start, &reply);
    start.push_user("No tool can be used now. Write the summary.")?;
    sender.ask(&mut start, None, Purpose::Summary).await
}

/// The turn that stands for the `older` ones, if the reply is a summary and much shorter than they.
pub(super) fn turn(reply: &Message, older: &[Turn]) -> Result<Turn, Error> {
    if is_at_work(reply) {
        return Err(failure(ErrorKind::Malformed, "the model went on with its work instead"));
    }
    let summary = reply.answer().map_err(Error::from);
    let turn = Turn::user(format!(
        "The earlier part of this conversation was replaced by this summary:\n\n<summary>\n{}\n</summary>",
        summary.map_err(|cut| failure(cut.kind(), &cut.to_string()))?.trim()
    ));
    if weight(std::slice::from_ref(&turn)) > weight(older) / 4 * 3 {
        return Err(failure(ErrorKind::Malformed, "the summary was hardly shorter"));
    }
    Ok(turn)
}

/// The text beside a call, even a broken or a missing one, only introduces it.
fn is_at_work(reply: &Message) -> bool {
    goes_on(reply) || reply.stop_reason == Some(StopReason::ToolUse)
}

pub(super) fn instructions(most_words: u64) -> String {
    format!(
        "Pause the work and call no tool. Summarise this conversation so far, in at most {most_words} \
         words, for you to go on from when it is gone. Keep what the user asked for and decided, \
         what is done and what is left, and any names, paths and figures that are still needed."
    )
}

fn failure(kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format!("the history could not be summarised: {why}"))
        .with_delivery(Delivery::Worked)
}
