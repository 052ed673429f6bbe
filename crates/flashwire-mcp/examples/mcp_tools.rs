//! An agent that calls the tool of an MCP server. It starts that server itself, and a mock plays
//! the model, so it needs no key.

use std::error::Error;

use flashwire::{Client, Conversation, MINIMAX_M3_1_FLASH, Provider, Request, RunEvent};
use flashwire_mock::Mock;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let (ours, theirs) = tokio::io::duplex(4096);
    let (server, _running) = tokio::join!(().serve(ours), Almanac.serve(theirs));
    let server = server?;
    let tools = flashwire_mcp::tools(&server).await?;
    println!("The server has {tools:?}");

    let model = Mock::start()?;
    let provider = Provider::custom(model.url()).scripted();
    let client = Client::builder().provider(provider).key("mock").build()?;
    let question = Request::new(MINIMAX_M3_1_FLASH).user("Is it a leap year?");
    let mut conversation = Conversation::new(question)?;
    let run = client.run(&mut conversation, &tools).on_event(|event| {
        if let RunEvent::CallFinished(call, output) = event {
            println!("{} {} gave {:?}", call.name, call.input, output.content().text());
        }
    });
    println!("{}", run.await?.answer()?);
    Ok(())
}

struct Almanac;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Year {
    year: u16,
}

#[tool_router]
impl Almanac {
    #[tool(name = "calendar.days", description = "The days in a year")]
    fn days(&self, Parameters(Year { year }): Parameters<Year>) -> String {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        format!("The year {year} has {} days.", 365 + u16::from(is_leap))
    }
}

#[tool_handler]
impl ServerHandler for Almanac {}
