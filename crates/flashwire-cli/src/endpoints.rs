//! The commands for the endpoints beside `/v1/messages`.

use std::path::PathBuf;

use clap::Args;
use flashwire::Request;

use crate::connection::Connection;
use crate::input;
use crate::output::{Result, Stdout};
use crate::settings::default_model;

#[derive(Args)]
pub(crate) struct Count {
    /// The request as JSON; - is stdin
    #[arg(default_value = input::STDIN)]
    file: PathBuf,
    /// Count this prompt instead of a file's request
    #[arg(long, value_name = "TEXT", conflicts_with = "file")]
    prompt: Option<String>,
    /// The model for --prompt [default: FLASHWIRE_MODEL, or else MiniMax-M3.1-Flash]
    #[arg(short, long, value_name = "NAME", requires = "prompt")]
    model: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Count {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let request = match self.prompt {
            Some(prompt) => Request::new(self.model.unwrap_or_else(default_model)).user(prompt),
            None => input::request(&self.file)?,
        };
        out.json(&self.connection.connect()?.count_tokens(&request).await?)
    }
}

#[derive(Args)]
pub(crate) struct Models {
    /// Print all that the provider says of each model, as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Models {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let models = self.connection.connect()?.models().await?;
        models
            .iter()
            .try_for_each(|model| if self.json { out.json(model) } else { out.line(&model.id) })
    }
}

#[derive(Args)]
pub(crate) struct Credits {
    #[command(flatten)]
    connection: Connection,
}

impl Credits {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        out.json(&self.connection.connect()?.credits().await?)
    }
}

#[derive(Args)]
pub(crate) struct Upload {
    /// The file: at most 100 MiB on EvoLink, or a video of 512 MiB on MiniMax
    file: PathBuf,
    /// Print all that the provider says of the file, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Upload {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let upload = self.connection.connect()?.upload_path(&self.file).await?;
        if self.json { out.json(&upload) } else { out.line(&upload.file_url) }
    }
}
