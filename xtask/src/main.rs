//! The project's development tasks: `cargo xtask --help`.

mod ci;
mod cross;
mod fuzz;
mod interop;
mod live;
mod package;
mod shell;

use anyhow::Result;
use clap::Parser;

use crate::shell::{Run, cargo};

/// Flashwire's development tasks
#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Check formatting, lints and docs, and run the tests
    Ci,
    /// Measure Flashwire beside its peers; the arguments go to flashwire-bench
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Test on ARM under emulation, build for WebAssembly, and check for macOS and Windows
    Cross(cross::Cross),
    /// Run the fuzz targets; needs cargo-fuzz and a nightly toolchain
    Fuzz(fuzz::Fuzz),
    /// Go through real proxies, and run Anthropic's SDKs against the mock and the relay
    Interop,
    /// Find out what a real server supports, with a few cheap requests
    Live(live::Live),
    /// Package the crates, and use them from outside the checkout
    Package(package::Package),
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match Task::parse() {
        Task::Ci => ci::run(),
        Task::Bench { arguments } => {
            cargo("run --release --manifest-path crates/flashwire-bench/Cargo.toml --")
                .args(arguments)
                .run()
        }
        Task::Cross(task) => task.run(),
        Task::Fuzz(task) => task.run(),
        Task::Interop => runtime.block_on(interop::run()),
        Task::Live(task) => runtime.block_on(task.run()),
        Task::Package(task) => task.run(),
    }
}
