use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use flashwire_mock::Reply;

use crate::output::{Exit, Result, Stdout};

#[derive(Args)]
pub(crate) struct Mock {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Answer every request with this captured body, SSE or JSON; or only those of a folder that --record wrote
    #[arg(long, value_name = "FILE|DIR")]
    replay: Option<PathBuf>,
    /// Take only this key [default: any, or none]
    #[arg(long)]
    key: Option<String>,
    /// Answer 429 above this many requests a second
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
    /// Count --rate-limit in windows of this many seconds, and take N requests in each
    #[arg(long, value_name = "SECONDS", requires = "rate_limit")]
    window: Option<NonZeroU64>,
    /// Answer 429 while this many requests are under way
    #[arg(long, value_name = "N")]
    max_in_flight: Option<NonZeroUsize>,
    /// Refuse this many requests in a hundred at random, the same ones on every run
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100))]
    refuse: Option<u8>,
    /// The status of those refusals
    #[arg(long, value_name = "STATUS", default_value = "529", requires = "refuse")]
    #[arg(value_parser = clap::value_parser!(u16).range(400..600))]
    refuse_with: u16,
    /// Another seed for --refuse
    #[arg(long, value_name = "N", default_value = "0", requires = "refuse")]
    seed: u64,
    /// Send this retry-after with every refusal
    #[arg(long, value_name = "SECONDS")]
    retry_after: Option<u64>,
    /// Take this long over each answer
    #[arg(long, value_name = "MILLISECONDS", default_value = "0")]
    delay: u64,
}

impl Mock {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let port = self.port.unwrap_or(0);
        let mut builder = flashwire_mock::Mock::builder().record(false).port(port);
        if let Some(key) = self.key {
            builder = builder.key(key);
        }
        if let Some(requests) = self.rate_limit {
            builder = match self.window {
                Some(seconds) => builder.window(requests.get(), Duration::from_secs(seconds.get())),
                None => builder.rate_limit(requests.get()),
            };
        }
        if let Some(requests) = self.max_in_flight {
            builder = builder.max_in_flight(requests.get());
        }
        if let Some(percent) = self.refuse {
            let share = f64::from(percent) / 100.0;
            builder = builder.refuse_at_random(share, self.refuse_with, self.seed);
        }
        if let Some(seconds) = self.retry_after {
            builder = builder.retry_after(Duration::from_secs(seconds));
        }
        let delay = Duration::from_millis(self.delay);
        let always = |reply: Reply| move |_: &_| reply.clone().delay(delay);
        builder = match &self.replay {
            Some(path) if path.is_dir() => builder.replay(path),
            Some(path) => Reply::file(path).map(|reply| builder.respond(always(reply))),
            None => Ok(builder.respond(always(Reply::default()))),
        }
        .map_err(|why| Exit::config(why.to_string()))?;
        let mock = builder
            .start()
            .map_err(|why| Exit::config(format!("cannot serve on port {port}: {why}")))?;
        out.line(mock.url())?;
        out.flush()?;
        std::future::pending().await
    }
}
