use anyhow::Result;

use crate::shell::{Run, cargo};

pub(crate) fn run() -> Result<()> {
    // The benchmarks and the fuzz targets are workspaces of their own.
    for manifest in ["Cargo.toml", "fuzz/Cargo.toml", "crates/flashwire-bench/Cargo.toml"] {
        cargo(&format!("fmt --all --check --manifest-path {manifest}")).run()?;
        let everything = "--locked --workspace --all-targets --all-features";
        cargo(&format!("clippy {everything} --manifest-path {manifest} -- --deny warnings"))
            .run()?;
    }
    cargo("doc --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    cargo("test --workspace").run()?;
    cargo("test --workspace --all-features").run()
}
