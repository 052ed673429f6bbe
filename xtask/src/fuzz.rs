use anyhow::Result;
use clap::Args;

use crate::shell::{Run, cargo};

#[derive(Args)]
pub(crate) struct Fuzz {
    /// The targets to run [default: all]
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 300)]
    seconds: u32,
}

impl Fuzz {
    pub(crate) fn run(mut self) -> Result<()> {
        if self.targets.is_empty() {
            self.targets = cargo("+nightly fuzz list").read()?.lines().map(str::to_owned).collect();
        }
        for target in &self.targets {
            let limits = format!("-max_total_time={}", self.seconds);
            cargo("+nightly fuzz run")
                .args([target, "--", "-dict=fuzz/words.dict", &limits])
                .run()?;
        }
        Ok(())
    }
}
