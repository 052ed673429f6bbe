mod view;

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use flashwire::bulk::{self, Halt, Job, JobError};
use flashwire::{Pacer, Prices, Request};

use self::view::View;
pub(crate) use self::view::summary;
use crate::connection::Connection;
use crate::interrupts::Interrupts;
use crate::output::{Exit, Result, Stdout, note, say};
use crate::settings::{MediaSettings, Settings, amount, default_model, prices};

#[derive(Args)]
#[command(after_help = "Examples:
  flashwire bulk reviews.csv out.jsonl --prompt 'Translate into French: {text}' --effort low
  flashwire bulk photos.csv out.jsonl --prompt 'What is this?' --image 'img/{file}' --schema label.json
  flashwire bulk prompts.jsonl out.jsonl --prices 0.30,1.20 --max-cost 25")]
pub(crate) struct Bulk {
    /// A table: CSV, TSV, JSON lines or a JSON array; - is stdin
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where results are added; run again with the same file to go on
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Each row's prompt, in which {column} stands for a cell [default: the row's prompt or params]
    #[arg(long, value_name = "TEMPLATE")]
    prompt: Option<String>,
    /// Each row's image, as a template for its path or URL; may be repeated
    #[arg(long, value_name = "TEMPLATE")]
    image: Vec<String>,
    /// Each row's video, likewise
    #[arg(long, value_name = "TEMPLATE")]
    video: Vec<String>,
    /// The column of ids [default: custom_id, else id, else the row's number]
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// The prices of a million tokens, to show the cost
    #[arg(long, value_name = "IN,OUT[,CACHED]", value_parser = prices)]
    prices: Option<Prices>,
    /// Stop once all runs of the job together have cost this much
    #[arg(long, value_name = "X", value_parser = amount, requires = "prices")]
    max_cost: Option<f64>,
    /// The most requests in flight
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// The most requests a minute, evenly spaced [default: as many as the server takes]
    #[arg(long, value_name = "N")]
    rpm: Option<NonZeroU32>,
    /// The most tokens a minute [default: as many as the server takes]
    #[arg(long, value_name = "N")]
    tpm: Option<NonZeroU64>,
    /// Also send again the failed items that may have been billed, and the unanswered ones
    #[arg(long)]
    retry_failed: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    media: MediaSettings,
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
        let mut bulk = bulk.concurrency(self.concurrency.get());
        if let (Some(prices), Some(limit)) = (&self.prices, self.max_cost) {
            bulk = bulk.max_cost(*prices, limit);
        }

        let view = View::new(&bulk, self.prices);
        let (progress_view, failure_view) = (view.clone(), view.clone());
        let job = self
            .job(&bulk)?
            .on_progress(move |progress| progress_view.update(progress))
            .on_failure(move |id, error| failure_view.failure(id, error));
        let mut interrupts =
            Interrupts::new().map_err(|why| Exit::io("listen for Ctrl-C", &why))?;
        let interrupted = async {
            interrupts.first().await;
            bulk.stop();
            if view.has_begun() {
                interrupts.settle().await;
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
            (Some(Err(error)), _) => return Err(report(&error, out)),
            (_, Some(Halt::Requested)) => say("error: interrupted. Run the same command to go on"),
            (Some(Ok(progress)), Some(halt @ Halt::CostLimit(_)))
                if !progress.total_usage.is_final() =>
            {
                say(format_args!(
                    "error: stopped, {halt}, if each request without final counts cost as much as the \
                 dearest. Raise --max-cost to go on"
                ))
            }
            (_, Some(halt @ Halt::CostUnknown)) => {
                say(format_args!("error: stopped, {halt}. Leave out --max-cost to go on"))
            }
            (_, Some(halt @ Halt::CostLimit(_))) => {
                say(format_args!("error: stopped, {halt}. Raise --max-cost to go on"))
            }
            (_, Some(halt)) => {
                say(format_args!("error: stopped, {halt}. Run the same command to go on"))
            }
            (_, None) => say(
                "error: some items have no answer. Running again sends those that cost nothing; \
                 --retry-failed sends them all",
            ),
        }
        Err(Exit::Reported)
    }

    fn job(&self, bulk: &bulk::Bulk) -> Result<Job> {
        let media = self.media.clone();
        let mut job = Job::new(bulk, &self.input, &self.output)
            .settings(self.settings.apply(Request::new(default_model())))
            .adjust_media(move |attachment| media.apply(attachment))
            .retry_failed(self.retry_failed);
        if let Some(template) = &self.prompt {
            job = job.prompt(template);
        }
        for template in &self.image {
            job = job.image(template);
        }
        for template in &self.video {
            job = job.video(template);
        }
        if let Some(column) = &self.id {
            job = job.id_column(column);
        }
        if let Some(schema) = self.settings.schema()? {
            job = job.schema(schema);
        }
        Ok(job)
    }
}

pub(crate) fn report(error: &JobError, out: &mut Stdout) -> Exit {
    error.to_string().lines().for_each(|problem| say(format_args!("error: {problem}")));
    let rows = error.unwritten();
    if rows.is_empty() {
        return Exit::Reported;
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
    note("once OUT can be written, run the same command to go on");
    Exit::Reported
}
