//! A job's progress on stderr: a bar on a terminal, and a line now and then elsewhere.

use std::convert::Infallible;
use std::mem::discriminant;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flashwire::bulk::{Bulk, Progress};
use flashwire::{Error, Prices};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use tokio::time::sleep;

use crate::output::{harmless, note, say, tokens};

#[derive(Clone)]
pub(super) struct View {
    bar: ProgressBar,
    bulk: Bulk,
    prices: Option<Prices>,
    /// `None` while the files are being checked.
    state: Arc<Mutex<Option<State>>>,
}

impl View {
    pub(super) fn new(bulk: &Bulk, prices: Option<Prices>) -> Self {
        let style =
            ProgressStyle::with_template("{bar:16} {wide_msg}").expect("the template is valid");
        Self {
            bar: ProgressBar::new(1).with_style(style),
            bulk: bulk.clone(),
            prices,
            state: Arc::default(),
        }
    }

    pub(super) fn update(&self, progress: &Progress) {
        let mut state = self.state();
        match &mut *state {
            Some(state) => state.progress.clone_from(progress),
            None => {
                *state =
                    Some(State { progress: progress.clone(), began: Instant::now(), failures: 0 })
            }
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.state().is_some()
    }

    pub(super) fn failure(&self, id: &str, error: &Error) {
        const MOST_SHOWN: u64 = 20;

        let earlier = self.state().as_mut().map_or(0, |state| {
            state.failures += 1;
            state.failures - 1
        });
        match earlier {
            ..MOST_SHOWN => {
                self.suspend(|| say(format_args!("failed: {id:?}: {}: {error}", error.kind())))
            }
            MOST_SHOWN => self.suspend(|| note("further failures are only written to OUT")),
            _ => {}
        }
    }

    /// Prints without garbling the bar.
    pub(super) fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub(super) async fn keep_drawing(&self) -> Infallible {
        let plain = self.bar.is_hidden();
        let (mut last_line, mut last_trouble) = (Instant::now(), None);
        loop {
            sleep(Duration::from_millis(200)).await;
            // A log gets a line every 10 s, and one as soon as there is a new kind of trouble.
            let trouble = self.bulk.trouble();
            let kind = trouble.as_ref().map(discriminant);
            let is_news = kind.is_some() && kind != last_trouble;
            if plain && !is_news && last_line.elapsed() < Duration::from_secs(10) {
                continue;
            }
            (last_line, last_trouble) = (Instant::now(), kind);
            let state = self.state().clone();
            let mut line = match &state {
                Some(state) => state.line(self.prices.as_ref()),
                None => "checking the files".to_owned(),
            };
            if let Some(trouble) = trouble {
                // A bar has room for one line, and this is what matters now.
                line =
                    if plain { format!("{line}; {trouble}") } else { format!("{trouble}; {line}") };
                line = harmless(&line).replace('\n', " ");
            }
            if plain {
                say(line);
                continue;
            }
            if let Some(State { progress, .. }) = state {
                self.bar.set_length(progress.total);
                self.bar.set_position(progress.total - progress.left());
            }
            self.bar.set_message(line);
        }
    }

    /// Replaces the bar with the summary.
    pub(super) fn close(&self) {
        self.bar.finish_and_clear();
        let Some(State { progress, began, .. }) = self.state().clone() else { return };
        say(summary(&progress, self.prices.as_ref()));
        say(format_args!(
            "This run: {} results, {}, {:.1} s",
            HumanCount(progress.written),
            tokens(&progress.usage),
            began.elapsed().as_secs_f64(),
        ));
        if progress.total == 0 {
            note("the input has no rows");
        }
        if let Some(trouble) = self.bulk.trouble().filter(|_| progress.left() > 0) {
            note(format_args!("at its end the job was {trouble}"));
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All runs of a job in one line.
pub(crate) fn summary(progress: &Progress, prices: Option<&Prices>) -> String {
    let [answered, total, unanswered, failed, left] =
        [progress.answered, progress.total, progress.unanswered, progress.failed, progress.left()]
            .map(HumanCount);
    let (tokens, cost) = (tokens(&progress.total_usage), cost(progress, prices));
    format!(
        "{answered} of {total} answered, {unanswered} unanswered, {failed} failed, {left} left; {tokens}{cost}"
    )
}

fn cost(progress: &Progress, prices: Option<&Prices>) -> String {
    let Some(prices) = prices.filter(|_| !progress.scripted) else { return String::new() };
    let usage = &progress.total_usage;
    let (cost, bound) = (prices.cost(usage), if usage.is_final() { "" } else { "at least " });
    format!(", cost {bound}{cost:.*}", if cost < 1.0 { 4 } else { 2 })
}

#[derive(Clone)]
struct State {
    progress: Progress,
    began: Instant,
    failures: u64,
}

impl State {
    fn line(&self, prices: Option<&Prices>) -> String {
        let Self { progress, began, .. } = self;
        let rate = progress.written as f64 / began.elapsed().as_secs_f64();
        let time_left = Duration::try_from_secs_f64(progress.left() as f64 / rate);
        format!(
            "{}/{} done, {} failed, {} tokens{}, {:.0}/min, {} left",
            progress.answered,
            progress.total,
            progress.failed + progress.unanswered,
            HumanCount(progress.total_usage.total_tokens()),
            cost(progress, prices),
            rate * 60.0,
            time_left.map_or_else(|_| "?".to_owned(), |time| format!("{:#}", HumanDuration(time))),
        )
    }
}
