//! What every user of the client relies on.

use anyhow::{Result, bail, ensure};
use flashwire::protocol::{Json, Tool};
use flashwire::{Block, Client, Conversation, ErrorKind, Tools};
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
        Ok(format!("{} turns; the answer is {:?}", conversation.turns().len(), outcome.answer()?))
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
