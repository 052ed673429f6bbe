//! A metering gateway on loopback.

mod ledger;
mod routes;
mod server;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use tokio::net::TcpSocket;
use tokio::sync::watch;

use self::ledger::Ledger;
use self::routes::Gateway;
use crate::connection::Connection;
use crate::interrupts::Interrupts;
use crate::output::{Exit, Result, Stdout, note};
use crate::settings::variable;

#[derive(Args)]
#[command(
    after_help = r#"Callers must present FLASHWIRE_RELAY_KEY. If that is not set, a key is made up and shown.

Example:
  export FLASHWIRE_RELAY_KEY=$(openssl rand -hex 16)
  flashwire relay --port 8787 --model MiniMax-M3.1-Flash --ledger usage.jsonl &
  ANTHROPIC_BASE_URL=http://127.0.0.1:8787 ANTHROPIC_API_KEY=$FLASHWIRE_RELAY_KEY your-agent"#
)]
pub(crate) struct Relay {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Ask this model, whichever the caller names
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// When a caller hangs up, read on to learn the usage; the whole reply is then billed
    #[arg(long)]
    drain: bool,
    /// Add a JSON line to this file for each message that is forwarded
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Relay {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let client = self.connection.connect()?;
        let ledger =
            self.ledger.as_deref().map(|path| Ledger::open(path, client.provider().is_scripted()));
        let ledger = ledger.transpose()?.map(Arc::new);
        let interrupts = Interrupts::new().map_err(|why| Exit::io("watch for Ctrl-C", &why))?;
        let port = self.port.unwrap_or(0);
        let unavailable = |why| Exit::config(format!("cannot serve on port {port}: {why}"));
        let listener = listen(port).map_err(unavailable)?;
        let address = listener.local_addr().map_err(unavailable)?;
        let key = variable("FLASHWIRE_RELAY_KEY").map_or_else(make_up_key, Ok)?;
        out.line(&format!("http://{address}"))?;
        out.flush()?;

        let (model, drain, stop) = (self.model, self.drain, watch::Sender::new(()));
        let gateway =
            Gateway { client: client.clone(), key, model, drain, ledger: ledger.clone(), stop };
        server::serve(listener, gateway, interrupts).await;
        ledger.map_or(Ok(()), |ledger| ledger.check())
    }
}

fn listen(port: u16) -> std::io::Result<tokio::net::TcpListener> {
    /// Callers that connect all at once must not find the queue full.
    const BACKLOG: u32 = 4096;

    let socket = TcpSocket::new_v4()?;
    // On Windows this would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(BACKLOG)
}

fn make_up_key() -> Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|why| Exit::config(format!("cannot make up a key: {why}")))?;
    let key = format!("relay-{:032x}", u128::from_le_bytes(random));
    note(format_args!("FLASHWIRE_RELAY_KEY is not set, so callers must present this key: {key}"));
    Ok(key)
}
