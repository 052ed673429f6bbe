//! Work that needs a fresh process, because its peak memory is what is measured.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use flashwire::bulk::{Bulk, Job};
use flashwire_bench::Sink;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::clients::{self, ENTRANTS};
use crate::loopback::text_script;
use crate::race::cpu_time;

#[derive(Deserialize, Serialize)]
pub enum Task {
    /// So many streams at once, through one client.
    Crowd { entrant: usize, url: String, streams: usize, deltas: usize },
    /// A bulk job.
    Bulk { url: String, input: PathBuf, output: PathBuf },
}

#[derive(Deserialize, Serialize)]
pub struct Footprint {
    /// Resident bytes before the work, and at their most.
    pub before: f64,
    pub peak: f64,
    pub cpu_nanos: f64,
    pub failures: u64,
}

impl Task {
    pub fn run_in_child(&self) -> Result<Footprint> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--child", &serde_json::to_string(self)?]).stderr(Stdio::inherit());
        let output = command.output()?;
        ensure!(output.status.success(), "the child process failed: {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Does the work here, and prints its footprint.
    pub fn run(self) -> Result<()> {
        let runtime = Runtime::new()?;
        let before;
        let failures = match self {
            Self::Crowd { entrant, url, streams, deltas } => {
                let client = ENTRANTS[entrant].connect(&url)?;
                let want: &str = text_script(deltas).words().leak();
                before = peak_resident()?;
                let mut tasks = JoinSet::new();
                for client in std::iter::repeat_n(client, streams) {
                    let read = async move {
                        let mut sink = Sink::keeping(want.len());
                        let read = client.stream(&mut |text| sink.take(text)).await;
                        read.is_ok() && sink.holds(want)
                    };
                    tasks.spawn_on(read, runtime.handle());
                }
                runtime.block_on(tasks.join_all()).iter().filter(|&&right| !right).count() as u64
            }
            Self::Bulk { url, input, output } => {
                let bulk = Bulk::new(&clients::connect(&url)?).concurrency(64);
                before = peak_resident()?;
                let progress = runtime.block_on(Job::new(&bulk, input, output).run())?;
                progress.total - progress.answered
            }
        };
        let cpu_nanos = cpu_time().as_nanos() as f64;
        let footprint = Footprint { before, peak: peak_resident()?, cpu_nanos, failures };
        println!("{}", serde_json::to_string(&footprint)?);
        Ok(())
    }
}

/// `getrusage` would report the parent's peak, which a child inherits.
fn peak_resident() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(line.context("the kernel gives no VmHWM")?.trim().parse::<f64>()? * 1024.0)
}
