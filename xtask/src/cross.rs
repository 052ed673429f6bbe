//! The processors and systems that there is no machine for.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::shell::{Run, cargo, command, root};

#[derive(Args)]
pub(crate) struct Cross {
    /// The `bin` folder of a Rust that has the four targets [default: rustup's]
    #[arg(long, value_name = "FOLDER")]
    rust: Option<PathBuf>,
}

impl Cross {
    pub(crate) fn run(self) -> Result<()> {
        const SANS_IO: &str = "-p flashwire-json -p flashwire-protocol -p flashwire-decode";
        // aws-lc and ring need the C compiler of the system that they are built for.
        const ALL_BUT_CRYPTOGRAPHY: &str = "--workspace --exclude xtask --no-default-features \
            --features flashwire/blocking,flashwire/csv,flashwire/jsonschema";

        self.cargo("test --tests --all-features --target aarch64-unknown-linux-gnu", SANS_IO)
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
            .env(
                "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER",
                "qemu-aarch64 -L /usr/aarch64-linux-gnu",
            )
            // Unoptimised code takes minutes under emulation. Debug assertions stay on.
            .env("CARGO_PROFILE_TEST_OPT_LEVEL", "1")
            .run()?;
        // The vector code is chosen at run time, so one processor tests only one choice.
        for processor in ["Nehalem", "Haswell"] {
            self.cargo("test --tests --target x86_64-unknown-linux-gnu", "-p flashwire-json")
                .env(
                    "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER",
                    format!("qemu-x86_64 -cpu {processor},check=off"),
                )
                .env("CARGO_PROFILE_TEST_OPT_LEVEL", "1")
                .run()?;
        }
        self.cargo("build --all-features --target wasm32-unknown-unknown", SANS_IO).run()?;
        let systems = "--target aarch64-apple-darwin --target x86_64-pc-windows-msvc";
        self.cargo(&format!("check {systems}"), ALL_BUT_CRYPTOGRAPHY).run()
    }

    fn cargo(&self, words: &str, packages: &str) -> Command {
        let words = format!("{words} {packages} --locked");
        let mut cargo = match &self.rust {
            Some(bin) => command(bin.join("cargo"), &words),
            None => cargo(&words),
        };
        cargo.envs(self.rust.iter().map(|bin| ("RUSTC", bin.join("rustc"))));
        // conda-forge's Rust would look for a linker of its own.
        cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc");
        cargo.env("CARGO_TARGET_DIR", root().join("target/cross"));
        // Code for one system alone can leave an import unused on another.
        cargo.env("RUSTFLAGS", "--deny warnings");
        cargo
    }
}
