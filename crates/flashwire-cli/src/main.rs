//! The `flashwire` command: flags and printing over the library.

mod ask;
mod bulk;
mod connection;
mod decode;
mod endpoints;
mod input;
mod interrupts;
mod mock;
mod output;
mod relay;
mod results;
mod send;
mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::output::{Exit, Result, Stdout};

/// A client for MiniMax-M3.1-Flash on EvoLink, and for any server of the Anthropic Messages protocol
///
/// Results go to stdout; thinking, progress and notes go to stderr. The exit status is 0 on
/// success, 1 on failure and 2 on a usage error.
#[derive(Parser)]
#[command(name = "flashwire", version)]
#[command(after_help = r#"Examples:
  flashwire ask --offline "Hello!"
  git diff | flashwire ask "Review this change"
  flashwire bulk reviews.csv out.jsonl --prompt 'Translate: {text}'
  flashwire results out.jsonl --input reviews.csv --csv > answers.csv

The key comes from EVOLINK_API_KEY, or from the variable of the --provider."#)]
enum Command {
    /// Stream the answer to a prompt
    Ask(Box<ask::Ask>),
    /// Send a request body, and print the reply as JSON
    Send(send::Send),
    /// Turn a captured response body, SSE or JSON, into its message
    Decode(decode::Decode),
    /// Send a request for each row of a table, and keep the results in a file that a restart goes on with
    Bulk(Box<bulk::Bulk>),
    /// Print a job's answers as JSON lines or CSV
    Results(results::Results),
    /// Serve the provider on loopback to any Anthropic SDK, with metering, and print the base URL
    Relay(relay::Relay),
    /// Count the tokens of a prompt
    Count(endpoints::Count),
    /// List the provider's models
    Models(endpoints::Models),
    /// Show the EvoLink credits that are left
    Credits(endpoints::Credits),
    /// Put a file in the provider's store, and print its URL
    Upload(endpoints::Upload),
    /// Serve scripted replies on loopback, and print the base URL
    Mock(mock::Mock),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether a failure is to be printed as an object on stdout.
    fn prints_json(&self) -> bool {
        match self {
            Self::Send(_) | Self::Decode(_) => true,
            Self::Ask(ask) => ask.json,
            _ => false,
        }
    }

    async fn run(self, out: &mut Stdout) -> Result {
        match self {
            Self::Ask(command) => command.run(out).await,
            Self::Send(command) => command.run(out).await,
            Self::Decode(command) => command.run(out),
            Self::Bulk(command) => command.run(out).await,
            Self::Results(command) => command.run(out),
            Self::Relay(command) => command.run(out).await,
            Self::Count(command) => command.run(out).await,
            Self::Models(command) => command.run(out).await,
            Self::Credits(command) => command.run(out).await,
            Self::Upload(command) => command.run(out).await,
            Self::Mock(command) => command.run(out).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "flashwire", &mut script);
                out.text(&String::from_utf8_lossy(&script))
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let prints_json = command.prints_json();
    let mut out = Stdout::new();
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(command.run(&mut out));
            // A name lookup that timed out may still be running, and is not worth waiting for.
            runtime.shutdown_background();
            outcome
        }
        Err(why) => Err(Exit::io("start a runtime", &why)),
    };
    match outcome.and_then(|()| out.finish()) {
        Ok(()) | Err(Exit::ReaderLeft) => return ExitCode::SUCCESS,
        Err(Exit::Reported) => {}
        Err(Exit::Failed(error)) => out.report(&error, prints_json),
    }
    ExitCode::FAILURE
}
