mod view;

use std::io;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use flashwire::bulk::{self, Halt, Job, JobError};
use flashwire::{MINIMAX_M3_1_FLASH, Pacer};

use self::view::View;
use crate::connection::Connection;
use crate::output::{Exit, Result, Stdout, note, say};

#[derive(Args)]
pub(crate) struct Bulk {
    /// Lines of {"custom_id":"a","prompt":"..."} or {"custom_id":"a","params":{...a request...}}
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where results are added; run again with the same file to go on
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The most requests in flight
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// The most requests a minute, evenly spaced [default: as many as the server takes]
    #[arg(long, value_name = "N")]
    rpm: Option<NonZeroU32>,
    /// The most tokens a minute [default: as many as the server takes]
    #[arg(long, value_name = "N")]
    tpm: Option<NonZeroU64>,
    /// Also send again the failed items that may have been billed, or would likely fail again
    #[arg(long)]
    retry_failed: bool,
    /// The model for lines with a prompt
    #[arg(long, default_value = MINIMAX_M3_1_FLASH)]
    model: String,
    #[command(flatten)]
    connection: Connection,
}

impl Bulk {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let client = self.connection.connect()?;
        let mut pacer = Pacer::new();
        if let Some(requests) = self.rpm {
            pacer = pacer.requests_per_minute(requests.get());
        }
        if let Some(tokens) = self.tpm {
            pacer = pacer.tokens_per_minute(tokens.get());
        }
        let bulk = bulk::Bulk::new(&client.with(|options| options.pacer(pacer)));
        let bulk = bulk.concurrency(self.concurrency.get());

        let view = View::new();
        let (progress_view, failure_view) = (view.clone(), view.clone());
        let job = Job::new(&bulk, self.input, self.output)
            .model(self.model)
            .retry_failed(self.retry_failed)
            .on_progress(move |progress| progress_view.update(progress))
            .on_failure(move |id, error| failure_view.failure(id, error));
        let mut interrupts =
            Interrupts::new().map_err(|why| Exit::io("listen for Ctrl-C", &why))?;
        let interrupted = async {
            interrupts.next().await;
            bulk.stop();
            if view.has_begun() {
                view.suspend(|| {
                    note("finishing the requests in flight; Ctrl-C again gives them up")
                });
                interrupts.next().await;
            }
        };
        let ended = tokio::select! {
            ended = job.run() => Some(ended),
            () = interrupted => None,
            never = view.keep_drawing() => match never {},
        };
        view.close();

        match (ended, bulk.halt()) {
            (Some(Ok(progress)), _) if progress.is_complete() => return Ok(()),
            (Some(Err(error)), _) => report(&error, out),
            (_, Some(Halt::Requested)) => say("error: interrupted. Run the same command to go on"),
            (_, Some(halt)) => {
                say(format_args!("error: stopped, {halt}. Run the same command to go on"))
            }
            (_, None) => say(
                "error: some items failed. Running again sends those that cost nothing and may now succeed; \
                 --retry-failed sends them all",
            ),
        }
        Err(Exit::Reported)
    }
}

fn report(error: &JobError, out: &mut Stdout) {
    error.to_string().lines().for_each(|problem| say(format_args!("error: {problem}")));
    let rows = error.unwritten();
    if rows.is_empty() {
        return;
    }
    let count = rows.len();
    match rows.iter().try_for_each(|row| out.line(row)).and_then(|()| out.flush()) {
        Ok(()) => note(format_args!(
            "the {count} results that could not be written are on stdout; add them to OUT, or they are sent again"
        )),
        Err(_) => {
            note(format_args!("{count} results could not be written, and will be sent again"))
        }
    }
    note("once there is room, run the same command to go on");
}

/// Ctrl-C, and on Unix also the signal by which a service manager asks for the same.
struct Interrupts {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
}

#[cfg(unix)]
impl Interrupts {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        // Once this is handled, a limit on file size fails a write as a full disk does, and kills nothing.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self { signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(not(unix))]
impl Interrupts {
    fn new() -> io::Result<Self> {
        Ok(Self {})
    }

    async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}
