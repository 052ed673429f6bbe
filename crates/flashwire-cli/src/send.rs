use std::path::PathBuf;

use clap::Args;
use flashwire::Options;

use crate::connection::Connection;
use crate::input;
use crate::output::{Result, Stdout, note_anomalies};

#[derive(Args)]
pub(crate) struct Send {
    /// The request as JSON; - is stdin. Only "stream":true is added, if it has no stream
    file: PathBuf,
    /// Print the body instead of sending it; needs no key
    #[arg(long)]
    dry_run: bool,
    /// Skip the local checks
    #[arg(long)]
    no_check: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Send {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let request = input::request(&self.file)?;
        let checked = |options: Options| options.check(!self.no_check);
        if self.dry_run {
            let body =
                self.connection.provider()?.encode(&request, &checked(Options::default()))?;
            return out.line(&String::from_utf8_lossy(&body.chunks().collect::<Vec<_>>().concat()));
        }
        let reply = self.connection.connect()?.with(checked).send(&request).await?;
        note_anomalies(reply.anomalies());
        out.line(&reply.to_json())
    }
}
