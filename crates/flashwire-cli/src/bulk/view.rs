//! A job's progress on stderr: a bar on a terminal, and a line now and then elsewhere.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flashwire::Error;
use flashwire::bulk::Progress;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use tokio::time::sleep;

use crate::output::{note, say};

#[derive(Clone)]
pub(super) struct View {
    bar: ProgressBar,
    /// `None` while the files are being checked.
    state: Arc<Mutex<Option<State>>>,
}

impl View {
    pub(super) fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:16} {wide_msg}").expect("the template is valid");
        Self { bar: ProgressBar::new(1).with_style(style), state: Arc::default() }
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
        loop {
            sleep(if plain { Duration::from_secs(10) } else { Duration::from_millis(200) }).await;
            let state = self.state().clone();
            let line = state.as_ref().map_or_else(|| "checking the files".to_owned(), State::line);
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
        say(format_args!(
            "{} of {} answered, {} failed, {} left. This run: {} results, {} tokens in and {} out, {:.1} s",
            HumanCount(progress.answered),
            HumanCount(progress.total),
            HumanCount(progress.failed),
            HumanCount(progress.left()),
            HumanCount(progress.written),
            HumanCount(progress.usage.prompt_tokens()),
            HumanCount(progress.usage.output_tokens.unwrap_or(0)),
            began.elapsed().as_secs_f64(),
        ));
        if progress.cut_short > 0 {
            let count = HumanCount(progress.cut_short);
            note(format_args!(
                "{count} of this run's answers were cut short; see their stop_reason"
            ));
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
struct State {
    progress: Progress,
    began: Instant,
    failures: u64,
}

impl State {
    fn line(&self) -> String {
        let Self { progress, began, .. } = self;
        let rate = progress.written as f64 / began.elapsed().as_secs_f64();
        let time_left = Duration::try_from_secs_f64(progress.left() as f64 / rate);
        format!(
            "{}/{} done, {} failed, {} tokens, {:.0}/min, {} left",
            progress.answered,
            progress.total,
            progress.failed,
            HumanCount(progress.usage.total_tokens()),
            rate * 60.0,
            time_left.map_or_else(|_| "?".to_owned(), |time| format!("{:#}", HumanDuration(time))),
        )
    }
}
