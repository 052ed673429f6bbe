//! A few cheap requests to a real server, and what they show.

mod basics;
mod forwarding;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flashwire::protocol::Json;
use flashwire::{Client, MINIMAX_M3_1_FLASH, Provider, Recorder, Request};

#[derive(Args)]
pub(crate) struct Live {
    /// The server. Its key, if it needs one, is read from FLASHWIRE_API_KEY
    #[arg(long, value_name = "URL")]
    base_url: String,
    /// The model
    #[arg(long, default_value = MINIMAX_M3_1_FLASH)]
    model: String,
    /// The most tokens of each reply
    #[arg(long, value_name = "N", default_value_t = 1024)]
    max_tokens: u64,
    /// A short video, by path or URL, to find out whether `fps` gets through
    #[arg(long, value_name = "PATH|URL")]
    video: Option<String>,
    /// Only talk for 30 turns, and compact to stay within this many tokens
    #[arg(long, value_name = "TOKENS")]
    window: Option<u64>,
    /// Where to record the exchanges, without the key
    #[arg(long, value_name = "DIR", default_value = "target/live")]
    record: PathBuf,
    /// Add a member to every request
    #[arg(long, value_name = "NAME=JSON")]
    field: Vec<String>,
}

impl Live {
    pub(crate) async fn run(self) -> Result<()> {
        let client = Client::builder().provider(Provider::custom(&self.base_url)).build()?;
        let recorder = Recorder::create(&self.record)?;
        // A retry would hide what the server said.
        let client =
            client.with(|options| options.retries(0).check(false).record(recorder.clone()));
        println!("Recording to {}", self.record.display());
        let mut blank = Request::new(&self.model).max_tokens(self.max_tokens).temperature(0.0);
        for field in &self.field {
            let (name, json) = field.split_once('=').context("expected NAME=JSON")?;
            blank = blank.extra(name, json.parse::<Json>()?);
        }
        let server = Server { client, blank, base_url: self.base_url };
        if let Some(window) = self.window {
            ensure!(show("compaction", server.long_talk(window).await), "the talk broke off");
            return Ok(());
        }

        println!("What Flashwire needs:");
        let needed = [
            show("plain reply", server.plain().await),
            show("stream", server.stream().await),
            show("thinking, sent back", server.thinking().await),
            show("tool round trip", server.tool_round_trip().await),
            show("bad key refused", server.bad_key().await),
        ];
        println!("What else the server does:");
        show("models", server.models().await);
        show("count_tokens", server.count().await);
        show("effort", server.efforts().await);
        show("cache_control", server.cache_control().await);
        show("detail", server.detail().await);
        show("max_long_side_pixel", server.max_long_side().await);
        show("fps", server.fps(self.video.as_deref()).await);
        show("error, not streamed", server.envelope(false).await);
        show("error, streamed", server.envelope(true).await);
        ensure!(!needed.contains(&false), "the server lacks something that Flashwire needs");
        Ok(recorder.check()?)
    }
}

struct Server {
    client: Client,
    /// The settings of every request.
    blank: Request,
    base_url: String,
}

impl Server {
    fn question(&self) -> Request {
        self.blank.clone().user("What is the weather in Paris?")
    }
}

/// Prints a finding, and says whether it was a yes.
fn show(what: &str, finding: Result<String>) -> bool {
    let (verdict, detail) = match &finding {
        Ok(detail) => ("yes", detail.clone()),
        Err(why) => ("no", format!("{why:#}")),
    };
    println!("  {what:<22}{verdict:<5}{:.400}", detail.replace(char::is_control, " "));
    finding.is_ok()
}
