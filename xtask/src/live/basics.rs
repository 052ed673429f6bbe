//! What every user of the client relies on.

use anyhow::{Context, Result, bail, ensure};
use flashwire::protocol::{Json, Tool};
use flashwire::{Block, Client, Compaction, Conversation, ErrorKind, RunEvent, Tools};
use serde_json::json;

use super::Server;

impl Server {
    pub(super) async fn plain(&self) -> Result<String> {
        let reply = self.client.send(&self.question().stream(false)).await?;
        ensure!(!reply.content.is_empty(), "the reply has no content");
        Ok(format!("from {}; usage {}", reply.model, reply.usage.to_json()))
    }

    pub(super) async fn stream(&self) -> Result<String> {
        let mut stream = self.client.stream(&self.question()).await?;
        let (mut events, mut text) = (0, String::new());
        while let Some(event) = stream.next().await? {
            events += 1;
            text.extend(event.text());
        }
        let reply = stream.finish().await?;
        ensure!(
            text == reply.text() && !reply.content.is_empty(),
            "the events do not make the message"
        );
        Ok(format!("{events} events; anomalies {:?}", reply.anomalies()))
    }

    pub(super) async fn thinking(&self) -> Result<String> {
        let riddle = "A bat and a ball cost 1.10, and the bat costs 1 more than the ball. What does the ball cost?";
        let request = self.blank.clone().user(riddle);
        let reply = self.client.send(&request).await?;
        let Some(Block::Thinking(thought)) = reply.content.first() else {
            bail!("no thinking came")
        };
        self.client.send(&request.reply(&reply).user("Thanks.").max_tokens(1)).await?;
        let signature = thought.signature.as_ref().map_or(0, String::len);
        Ok(format!("{} bytes, with a signature of {signature}", thought.thinking.len()))
    }

    pub(super) async fn tool_round_trip(&self) -> Result<String> {
        let city = json!({"type": "string", "enum": ["Paris", "Oslo"]});
        let schema = json!({"type": "object", "properties": {"city": city}, "required": ["city"]});
        let weather = Tool::new("get_weather", "Gets the weather in a city", schema);
        let tools =
            Tools::new().add_raw(weather, |_: Json| async { "It is sunny, and 21 degrees." });
        let mut conversation = Conversation::new(self.question())?;
        let outcome = self.client.run(&mut conversation, &tools).max_turns(3).await?;
        let mut blocks = conversation.turns().iter().flat_map(|turn| turn.content.blocks());
        let answered = blocks.any(
            |block| matches!(block, Block::ToolResult(result) if result.is_error != Some(true)),
        );
        ensure!(answered, "the model made no call that could be run");
        // A small model may reply to the result with thinking alone, which is no fault of its server.
        let answer = outcome.answer().unwrap_or_else(|why| why.to_string());
        Ok(format!("{} turns, and then {answer:?}", conversation.turns().len()))
    }

    pub(super) async fn long_talk(&self, window: u64) -> Result<String> {
        let (mut conversation, tools) = (Conversation::new(self.blank.clone())?, Tools::new());
        let (mut compactions, mut failures) = (0, 0);
        // The usual instructions are too much for a very small model, which then never stops.
        let compaction = Compaction::default()
            .instructions("Summarise this conversation in one short sentence.");
        for day in 1..=30 {
            conversation.push_user(format!(
                "This is day {day} of my journey down the river. I set out at dawn, crossed {} \
                 bridges, ate bread and cheese under a willow, sketched a heron, and reached an inn \
                 before the rain began. Suggest a title for this page of my diary.",
                day % 7 + 2
            ))?;
            let run = self.client.run(&mut conversation, &tools);
            let run =
                run.compact(compaction.clone().window(window)).on_event(|event| match event {
                    RunEvent::Compacted(_) => compactions += 1,
                    RunEvent::CompactionFailed(_) => failures += 1,
                    _ => {}
                });
            // A reply that is cut short does not keep the talk from going on.
            drop(
                run.await
                    .with_context(|| format!("turn {day}, after {compactions} compactions"))?,
            );
        }
        ensure!(compactions > 0, "the window never filled");
        let total = conversation.ledger().total();
        Ok(format!("30 turns, {compactions} compactions and {failures} failed ones; {total:?}"))
    }

    pub(super) async fn bad_key(&self) -> Result<String> {
        let client = Client::builder().base_url(&self.base_url).key("sk-not-a-real-key").build()?;
        match client.send(&self.question().max_tokens(1)).await {
            Err(error) if error.kind() == ErrorKind::Authentication => Ok(error.to_string()),
            Err(error) => bail!("{}: {error}", error.kind()),
            Ok(_) => bail!("the server takes any key"),
        }
    }

    pub(super) async fn models(&self) -> Result<String> {
        let models = self.client.models().await?;
        let listed = models.iter().any(|model| model.id == self.blank.model);
        Ok(format!("{} listed, {} this one", models.len(), if listed { "with" } else { "without" }))
    }
}
