use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use flashwire_mock::Reply;

use crate::input;
use crate::output::{Exit, Result, Stdout};

#[derive(Args)]
pub(crate) struct Mock {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Answer every request with this captured body, SSE or JSON
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Take only this key [default: any, or none]
    #[arg(long)]
    key: Option<String>,
    /// Answer 429 above this many requests a second
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
}

impl Mock {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let port = self.port.unwrap_or(0);
        let mut builder = flashwire_mock::Mock::builder().record(false).port(port);
        if let Some(key) = self.key {
            builder = builder.key(key);
        }
        if let Some(per_second) = self.rate_limit {
            builder = builder.rate_limit(per_second.get());
        }
        if let Some(path) = &self.replay {
            let reply = Reply::file(path).map_err(|why| input::unreadable(path, &why))?;
            builder = builder.respond(move |_| reply.clone());
        }
        let mock = builder
            .start()
            .map_err(|why| Exit::config(format!("cannot serve on port {port}: {why}")))?;
        out.line(mock.url())?;
        out.flush()?;
        std::future::pending().await
    }
}
