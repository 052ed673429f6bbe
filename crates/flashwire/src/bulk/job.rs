use std::fmt;
use std::panic::resume_unwind;
use std::path::PathBuf;

use flashwire_protocol::{MINIMAX_M3_1_FLASH, Usage};
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::input::{Input, ItemReader};
use super::output::Output;
use super::plan::Plan;
use super::runner::{Ended, Runner};
use super::{Bulk, JobError, row};
use crate::{Error, Reply};

/// Sends the requests in one file of JSON lines, and adds their results to another.
///
/// An input line is `{"custom_id":"a","params":{…}}` or `{"custom_id":"a","prompt":"…"}`. An output
/// line has the `custom_id`, and a `message` or an `error`. Running the job again sends only the
/// items that have no result, or whose failure was free and may have passed.
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    bulk: Bulk,
    input: PathBuf,
    output: PathBuf,
    model: String,
    retry_failed: bool,
    on_progress: Box<dyn FnMut(&Progress) + Send>,
    on_failure: Box<OnFailure>,
}

impl Job {
    /// A job that sends through `bulk`, and stops when that does. The input may be a pipe.
    pub fn new(bulk: &Bulk, input: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        Self {
            bulk: bulk.clone(),
            input: input.into(),
            output: output.into(),
            model: MINIMAX_M3_1_FLASH.to_owned(),
            retry_failed: false,
            on_progress: Box::new(|_| {}),
            on_failure: Box::new(|_, _| {}),
        }
    }

    /// The model for lines with a `prompt`. The default is MiniMax-M3.1-Flash.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Also sends the failed items that may have been billed, or that are likely to fail again.
    pub fn retry_failed(self, retry_failed: bool) -> Self {
        Self { retry_failed, ..self }
    }

    /// Sets a function to call when the files have passed their checks, and after each result.
    pub fn on_progress(self, on_progress: impl FnMut(&Progress) + Send + 'static) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// Sets a function to call with the id and the error of each item that fails in this run.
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
    /// Fails before anything is sent if a line is wrong, an id is repeated, an answered request has
    /// changed, or the output is not a job's or is in use. Fails later, once the requests in flight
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

    fn run_on(mut self, runtime: &Handle) -> Result<Progress, JobError> {
        let scripted = self.bulk.client.provider().is_scripted();
        Output::check_path(&self.output, &self.input)?;
        let reader = ItemReader { client: self.bulk.client.clone(), model: self.model };
        let (mut input, entries) = Input::check(&self.input, reader)?;
        let mut plan = Plan { entries, scripted, retry_failed: self.retry_failed };
        let mut output = Output::open(&self.output, |row| plan.note(row))?;
        let (due, mut progress) = plan.finish(&mut input)?;
        output.mend()?;
        (self.on_progress)(&progress);

        let (mut unread, mut unwritable, mut unwritten) = (None, None, Vec::new());
        let items = due
            .iter()
            .map_while(|entry| input.item(entry).map_err(|error| unread = Some(error)).ok());
        let items = items.map(|item| ((item.id, item.fingerprint), item.request));
        let send = |client: crate::Client, request| async move { client.send(&request).await };
        let mut results = Runner::new(&self.bulk, stream::iter(items), send, progress.answered > 0);
        // A place is filled only when the next result is asked for, which is after the last was
        // written. So a kill loses no more results than there are places.
        while let Some(Ended { id: (id, fingerprint), result, was_withheld, usage }) =
            runtime.block_on(results.next())
        {
            if was_withheld {
                continue;
            }
            let row = row::write(&id, fingerprint, scripted, &result);
            let written = output.append(&row);
            match &written {
                Ok(()) => progress.count(&result, &usage),
                Err(_) => unwritten.push(row),
            }
            if let Err(error) = written.and_then(|()| output.sync_if_due()) {
                self.bulk.stop();
                unwritable.get_or_insert(error);
            }
            if let Err(error) = &result {
                (self.on_failure)(&id, error);
            }
            (self.on_progress)(&progress);
        }
        drop(results);

        let synced = output.sync();
        match unwritable.or(unread) {
            Some(error) => Err(error.with_unwritten(unwritten)),
            None => synced.and(input.finish()).map(|()| progress),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("input", &self.input)
            .field("output", &self.output)
            .finish_non_exhaustive()
    }
}

/// How far a [`Job`] has come.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The items in the input.
    pub total: u64,
    /// The items that have a message, from this run or an earlier one.
    pub answered: u64,
    /// The items that have an error, and that this run will not send any more.
    pub failed: u64,
    /// The results that this run has written.
    pub written: u64,
    /// The messages of this run that the token budget, a refusal or the like cut short.
    pub cut_short: u64,
    /// The tokens of this run, those of partial messages included.
    pub usage: Usage,
}

impl Progress {
    /// The items that are still to be sent, or in flight.
    pub fn left(&self) -> u64 {
        self.total.saturating_sub(self.answered + self.failed)
    }

    /// Whether every item has a message.
    pub fn is_complete(&self) -> bool {
        self.answered == self.total
    }

    fn count(&mut self, result: &Result<Reply, Error>, usage: &Usage) {
        self.written += 1;
        self.usage += usage;
        match result {
            Ok(reply) => {
                self.answered += 1;
                self.cut_short += u64::from(reply.cut_short().is_some());
            }
            Err(_) => self.failed += 1,
        }
    }
}

type OnFailure = dyn FnMut(&str, &Error) + Send;

struct StopOnDrop(Option<Bulk>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if let Some(bulk) = &self.0 {
            bulk.stop();
        }
    }
}
