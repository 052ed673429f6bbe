//! A table of items to a file of results, in as many runs as it takes.

mod input;
mod item;
mod plan;
mod template;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, iter};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use self::input::Input;
pub use self::item::Item;
use self::item::{ItemReader, Recipe};
use self::plan::Plan;
use super::control::lock;
use super::runner::{Ended, Ending, Runner};
use super::store::{Output, Product, Status, write_line};
use super::{Bulk, JobError, Progress, Trouble};
use crate::protocol::Json;
use crate::{Attachment, Client, Error, ErrorKind, MINIMAX_M3_1_FLASH, Request};

/// Sends a request for each row of a table, and adds the results to a file of JSON lines.
///
/// The table is JSON lines, a JSON array or, with the `csv` feature, CSV or TSV. Without a
/// [`prompt`](Self::prompt), each row has a `prompt` of its own, or a whole request in `params`.
/// Running the job again sends only the items that have no result, or whose failure cost nothing.
///
/// ```no_run
/// # use flashwire::bulk::{Bulk, Job};
/// # use flashwire::{Client, Effort, MINIMAX_M3_1_FLASH, Request};
/// # async fn f(client: Client) -> Result<(), flashwire::bulk::JobError> {
/// let job = Job::new(&Bulk::new(&client), "reviews.jsonl", "out.jsonl")
///     .settings(Request::new(MINIMAX_M3_1_FLASH).system("Be brief.").effort(Effort::Low))
///     .prompt("Translate into French: {text}");
/// println!("{} answered", job.run().await?.answered);
/// # Ok(()) }
/// ```
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    bulk: Bulk,
    input: PathBuf,
    output: PathBuf,
    recipe: Recipe,
    work: Work,
    retry_failed: bool,
    on_progress: Box<dyn FnMut(&Progress) + Send>,
    on_failure: Box<OnFailure>,
}

impl Job {
    /// A job that sends through `bulk`, and stops when that does. The input may be a pipe, or `-`
    /// for stdin. A [cost limit](Bulk::max_cost) counts all runs of the job.
    pub fn new(bulk: &Bulk, input: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        let (id_column, prompt, media, adjust_media, schema) = Default::default();
        let settings = Request::new(MINIMAX_M3_1_FLASH);
        Self {
            bulk: bulk.clone(),
            input: input.into(),
            output: output.into(),
            recipe: Recipe { settings, id_column, prompt, media, adjust_media, schema },
            work: Box::new(|client, item| send(client, item).boxed()),
            retry_failed: false,
            on_progress: Box::new(|_| {}),
            on_failure: Box::new(|_, _| {}),
        }
    }

    /// The request to which each row's prompt is added as a turn. Without `max_tokens`, it gets the
    /// provider's recommendation. A row with `params` gets only the settings that it lacks.
    pub fn settings(mut self, settings: Request) -> Self {
        self.recipe.settings = settings;
        self
    }

    /// Changes the model of the [`settings`](Self::settings). The default is MiniMax-M3.1-Flash.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.recipe.settings.model = model.into();
        self
    }

    /// Makes each row's prompt from a template, in which `{name}` stands for a column, and `{{`
    /// and `}}` for braces.
    pub fn prompt(mut self, template: impl Into<String>) -> Self {
        self.recipe.prompt = Some(template.into());
        self
    }

    /// Adds an image to each prompt, by a template for its path or URL.
    pub fn image(mut self, template: impl Into<String>) -> Self {
        self.recipe.media.push((template.into(), Attachment::image_url));
        self
    }

    /// Adds a video to each prompt, by a template for its path or URL.
    pub fn video(mut self, template: impl Into<String>) -> Self {
        self.recipe.media.push((template.into(), Attachment::video_url));
        self
    }

    /// Passes each image and video through `adjust`, to set its detail or its frame rate.
    pub fn adjust_media(
        mut self,
        adjust: impl Fn(Attachment) -> Attachment + Send + Sync + 'static,
    ) -> Self {
        self.recipe.adjust_media = Some(Arc::new(adjust));
        self
    }

    /// The column of the ids. The default is `custom_id`, or else `id`, or else the row's number.
    pub fn id_column(mut self, column: impl Into<String>) -> Self {
        self.recipe.id_column = Some(column.into());
        self
    }

    /// Asks for each answer as JSON that `schema` accepts, as [`Client::extract_json`] does.
    #[cfg(feature = "jsonschema")]
    pub fn schema(mut self, schema: crate::Schema) -> Self {
        self.recipe.schema = Some(schema.as_json().clone());
        self.work = Box::new(move |client, item| {
            let schema = schema.clone();
            Box::pin(async move {
                let found = client.extract_json(&item.request, &schema).with_reply().await?;
                Ok(Product { reply: Some(found.reply), answer: Some(found.value) })
            })
        });
        self
    }

    /// Runs `work` for each item in place of one request, as [`Bulk::run`] does. What it gives is
    /// stored as the item's `answer`.
    ///
    /// A restart knows an item only by its [`request`](Item::request), so give other work another
    /// output. An item that a stop or a kill broke off is started over.
    pub fn work<F, T>(self, mut work: impl FnMut(Client, Item) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
        T: Serialize,
    {
        let store = |value: Result<T, Error>| match Json::from_serialize(&value?) {
            Ok(answer) => Ok(Product { reply: None, answer: Some(answer) }),
            Err(why) => {
                Err(Error::new(ErrorKind::Misuse, format!("the answer has no JSON form: {why}")))
            }
        };
        Self { work: Box::new(move |client, item| work(client, item).map(store).boxed()), ..self }
    }

    /// Also sends the failed items that may have been billed, and the unanswered ones.
    pub fn retry_failed(self, retry_failed: bool) -> Self {
        Self { retry_failed, ..self }
    }

    /// Sets a function to call when the files have passed their checks, and after each result.
    pub fn on_progress(self, on_progress: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// Sets a function to call with the id of each item that fails or is unanswered in this run,
    /// and the reason.
    pub fn on_failure(self, on_failure: impl FnMut(&str, &Error) + Send + 'static) -> Self {
        Self { on_failure: Box::new(on_failure), ..self }
    }

    /// Runs until every item has a result, or the [`Bulk`] halts.
    ///
    /// Files are read and written on a thread of the runtime's blocking pool. Dropping the future
    /// is like [`Bulk::stop`]: requests in flight are still written, while the runtime lasts.
    ///
    /// # Errors
    ///
    /// Fails before anything is sent if a row is wrong, an id is repeated, an answered request or
    /// the ids have changed, or the output is not a job's or is in use. Fails later, once the requests in flight
    /// have finished, if the output cannot be written or the input changes. An item's own failure
    /// is not an error: [`Progress::is_complete`] says whether there was none.
    pub async fn run(self) -> Result<Progress, JobError> {
        let (mut guard, runtime) = (StopOnDrop(Some(self.bulk.clone())), Handle::current());
        let joined = spawn_blocking(move || self.run_on(&runtime)).await;
        guard.0 = None;
        joined.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(JobError::new("the runtime shut down before the job began".to_owned())),
        })
    }

    fn run_on(self, runtime: &Handle) -> Result<Progress, JobError> {
        let Self { mut bulk, mut on_progress, mut on_failure, .. } = self;
        let scripted = bulk.client.provider().is_scripted();
        let opens_files = !self.recipe.media.is_empty();
        Output::check_path(&self.output, &self.input)?;
        let reader = ItemReader::new(&bulk.client, self.recipe).map_err(JobError::new)?;
        let (mut input, entries) = Input::check(&self.input, reader)?;
        let mut plan = Plan::new(entries, scripted, self.retry_failed);
        plan.max_cost = bulk.max_cost.as_ref().map(|limit| lock(limit).unspent());
        let mut output = Output::open(&self.output, |place, line| plan.note(place, line))?;
        bulk.max_cost = plan.max_cost.take().map(|limit| Arc::new(limit.into()));
        let (mut due, mut progress) = plan.finish(&mut input)?;
        output.mend()?;
        on_progress(&progress);
        if due.is_empty() {
            return Ok(progress);
        }

        // Idle connections keep their descriptors, so a job that ran out could open no file. It
        // keeps fewer in flight than there are descriptors, and holds one back for the next file.
        let spare = || opens_files.then(|| File::open(&self.output).ok()).flatten();
        if opens_files {
            let all: Vec<_> =
                iter::from_fn(spare).take(bulk.concurrency.saturating_add(RESERVE)).collect();
            bulk.concurrency = all.len().saturating_sub(RESERVE).max(1);
        }
        let (mut held, mut unread, mut panic) = (spare(), None, None);
        let items = (0..due.len()).map_while(|next| {
            // The next rows may be what the server fails at, so a probe is taken from anywhere.
            if matches!(bulk.trouble(), Some(Trouble::Paused(_))) {
                let other = fastrand::usize(next..due.len());
                due.swap(next, other);
            }
            let entry = &due[next];
            drop(held.take());
            let item = input.item(entry).map_err(|error| unread = Some(error)).ok()?;
            held = spare();
            Some((input.label(entry, &item), item, entry.had_server_error))
        });
        let mut results = Runner::new(&bulk, stream::iter(items), self.work, progress.answered > 0);
        // A place is filled only when the next result is asked for, which is after the last was
        // written. So a kill loses no more results than there are places.
        while let Some(ended) = runtime.block_on(results.next()) {
            let Ended { id: label, result, usage, ending } = ended;
            let status = match ending {
                Ending::Withheld => continue,
                Ending::Interrupted => Status::Interrupted,
                Ending::Unanswered => Status::Unanswered,
                Ending::Finished => Status::of(&result),
            };
            if output.add(write_line(&label, scripted, &result, status, &usage)) {
                progress.written += 1;
                progress.count(status);
            }
            if output.has_failed() {
                bulk.stop();
            }
            progress.usage += &usage;
            progress.total_usage += &usage;
            let error = result.map_or_else(Some, |product| Some(product.cut_short()?.into()));
            let tell = || {
                if let Some(error) = error.filter(|_| status != Status::Interrupted) {
                    on_failure(&label.id, &error);
                }
                on_progress(&progress);
            };
            // A listener's panic waits until the results in flight are written.
            if panic.is_none()
                && let Err(caught) = catch_unwind(AssertUnwindSafe(tell))
            {
                bulk.stop();
                panic = Some(caught);
            }
        }
        drop(results);

        let written = output.finish();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        written?;
        unread.map_or_else(|| input.finish(), Err).map(|()| progress)
    }
}

/// The work of a job that was given no other.
async fn send(client: Client, Item { request, .. }: Item) -> Result<Product, Error> {
    const ONLY_A_CALL: &str =
        "the reply is no answer: it only calls a tool, and none was offered; ask again";

    let reply = client.send(&request).await?;
    let has_tools = request.tools.is_some_and(|tools| !tools.is_empty());
    if !has_tools && reply.answer().is_ok_and(|text| text.trim().is_empty()) {
        let error = Error::new(ErrorKind::Truncated, ONLY_A_CALL);
        return Err(error.with_partial(Some(reply.into_message())));
    }
    Ok(Product { reply: Some(reply), answer: None })
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("input", &self.input)
            .field("output", &self.output)
            .finish_non_exhaustive()
    }
}

type Work = Box<dyn FnMut(Client, Item) -> BoxFuture<'static, Result<Product, Error>> + Send>;
type OnFailure = dyn FnMut(&str, &Error) + Send;

struct StopOnDrop(Option<Bulk>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(bulk) = &self.0 {
            bulk.stop();
        }
    }
}

/// The descriptors that are kept for media, name lookups and the connections that are watched.
const RESERVE: usize = 16;
