//! Having the model summarise the start of a conversation.

use flashwire_protocol::{ErrorKind, Turn};

use crate::agent::Conversation;
use crate::agent::sender::{Purpose, Sender};
use crate::{Delivery, Error, RunEvent};

/// Asks for a summary of `turns`, which stand for the start of the conversation.
///
/// The request keeps the system prompt and the tools, so that it is read from the prompt cache.
pub(super) async fn ask(
    sender: &mut Sender<'_>,
    conversation: &Conversation,
    turns: &[Turn],
    instructions: &str,
) -> Result<String, Error> {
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
    // MiniMax cannot be kept from calling a tool, so it gets a second chance if it does.
    for words in [instructions, "No tool can be used now. Write the summary."] {
        start.push_user(words)?;
        let reply = sender.ask(&mut start, None, Purpose::Summary).await?;
        if reply.tool_calls().next().is_none() {
            return reply.answer().map_err(|cut| {
                let error = Error::from(cut);
                failure(error.kind(), &error.to_string())
            });
        }
        start.take(&reply, sender.routes.client_of(&start).provider().is_scripted());
    }
    Err(failure(ErrorKind::Malformed, "the model called tools instead"))
}

/// The turn that stands for the summarised ones.
pub(super) fn turn(summary: &str) -> Turn {
    Turn::user(format!(
        "The earlier part of this conversation was replaced by this summary:\n\n<summary>\n{}\n</summary>",
        summary.trim()
    ))
}

pub(super) fn instructions(most_words: u64) -> String {
    format!(
        "Pause the work and call no tool. Summarise this conversation so far, in at most {most_words} \
         words, for you to go on from when it is gone. Keep what the user asked for and decided, \
         what is done and what is left, and any names, paths and figures that are still needed."
    )
}

pub(super) fn failure(kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format!("the history could not be summarised: {why}"))
        .with_delivery(Delivery::Worked)
}
