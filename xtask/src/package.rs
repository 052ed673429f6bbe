//! Whether the crates work for someone who has no checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use crate::shell::{Run, cargo, command, root};

#[derive(Args)]
pub(crate) struct Package {
    /// The `bin` folder of the oldest supported Rust [default: rustup's]
    #[arg(long, value_name = "FOLDER")]
    oldest_rust: Option<PathBuf>,
}

impl Package {
    pub(crate) fn run(self) -> Result<()> {
        cargo("deny --all-features check licenses bans sources").run()?;
        count_dependencies()?;
        check_tls_providers()?;
        build_each_feature_alone()?;
        self.oldest_cargo("check --locked --workspace --all-features").run()?;
        cargo("test --workspace --all-features")
            .args(["--features", "serde_json/preserve_order,serde_json/arbitrary_precision"])
            .run()?;

        let outside = tempfile::tempdir()?;
        let outside = outside.path();
        // In a folder of its own, since cargo caches what it has unpacked by path and version.
        cargo("package --locked --allow-dirty --workspace --exclude xtask --target-dir")
            .arg(outside)
            .run()?;
        let patches = unpack(outside)?;
        let cli = outside.join(format!("flashwire-cli-{VERSION}"));
        install(outside, cargo("install --path").arg(cli).args(&patches))?;
        let git = format!("file://{}", root().display());
        install(outside, cargo("install --locked flashwire-cli --git").arg(git))?;
        for (name, program, others) in SCRATCH {
            run_scratch(&outside.join("scratch"), name, program, others, &patches)?;
        }
        Ok(())
    }

    fn oldest_cargo(&self, words: &str) -> Command {
        let mut cargo = match &self.oldest_rust {
            Some(bin) => command(bin.join("cargo"), words),
            None => cargo(&format!("+{} {words}", env!("CARGO_PKG_RUST_VERSION"))),
        };
        cargo.envs(self.oldest_rust.iter().map(|bin| ("RUSTC", bin.join("rustc"))));
        cargo.env("CARGO_TARGET_DIR", root().join("target/oldest"));
        cargo
    }
}

fn count_dependencies() -> Result<()> {
    const MOST: usize = 80;

    let tree = cargo("tree --package flashwire --edges normal --prefix none").read()?;
    let below: BTreeSet<_> =
        tree.lines().skip(1).map(|line| line.trim_end_matches(" (*)")).collect();
    println!("flashwire has {} crates below it", below.len());
    ensure!(below.len() <= MOST, "that is more than {MOST}");
    Ok(())
}

/// Each choice of provider must compile that one alone, and shake hands with it.
fn check_tls_providers() -> Result<()> {
    for (features, wanted) in [
        ("", Some("aws-lc-rs")),
        ("--no-default-features --features ring", Some("ring")),
        ("--no-default-features", None),
    ] {
        for package in ["flashwire-transport", "flashwire", "flashwire-cli"] {
            let words = format!("tree --package {package} {features} --edges normal --prefix none");
            let tree = cargo(&words).read()?;
            let names = tree.lines().filter_map(|line| line.split(' ').next());
            let found: BTreeSet<_> =
                names.filter(|it| matches!(*it, "aws-lc-rs" | "ring")).collect();
            ensure!(found.iter().eq(&wanted), "{package} {features} compiles {found:?}");
        }
        cargo(&format!("test --package flashwire-transport {features} --test it provider"))
            .run()?;
    }
    Ok(())
}

fn build_each_feature_alone() -> Result<()> {
    let metadata: serde_json::Value =
        cargo("metadata --no-deps --format-version 1").read()?.parse()?;
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let features = package["features"].as_object().into_iter().flat_map(|all| all.keys());
        for feature in features.map(String::as_str).filter(|name| *name != "default").chain([""]) {
            cargo("clippy --no-default-features --package")
                .args(package["name"].as_str())
                .args(["--features", feature, "--", "--deny", "warnings"])
                .run()?;
        }
    }
    Ok(())
}

/// Unpacks the packages, and gives the arguments that make cargo use them in place of a registry's.
fn unpack(into: &Path) -> Result<Vec<String>> {
    let mut patches = Vec::new();
    for name in LIBRARIES.into_iter().chain(["flashwire-cli"]) {
        command("tar", &format!("-xzf package/{name}-{VERSION}.crate")).current_dir(into).run()?;
    }
    for name in LIBRARIES {
        let path = into.join(format!("{name}-{VERSION}"));
        patches.push(format!("--config=patch.crates-io.{name}.path='{}'", path.display()));
    }
    Ok(patches)
}

fn install(outside: &Path, install: &mut Command) -> Result<()> {
    from_outside(install.args(["--debug", "--force", "--root"]).arg(outside), outside).run()?;
    let answer = command(outside.join("bin/flashwire"), "ask --offline Packaged?").read()?;
    ensure!(answer.contains("Packaged?"), "the installed command answered {answer:?}");
    Ok(())
}

fn run_scratch(
    folder: &Path,
    name: &str,
    program: &str,
    others: &str,
    patches: &[String],
) -> Result<()> {
    let folder = folder.join(name);
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/main.rs"), program)?;
    let package = "[package]\nname = 'scratch'\nedition = '2024'\n";
    fs::write(
        folder.join("Cargo.toml"),
        format!("{package}[dependencies]\n{name} = '{VERSION}'\n{others}"),
    )?;
    from_outside(cargo("run").args(patches), &folder).run()
}

/// Only the build cache is shared with the checkout.
fn from_outside<'a>(cargo: &'a mut Command, folder: &Path) -> &'a mut Command {
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", root().join("target/outside"))
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 7] = [
    "flashwire-json",
    "flashwire-protocol",
    "flashwire-decode",
    "flashwire-transport",
    "flashwire",
    "flashwire-mcp",
    "flashwire-mock",
];

/// For each kind of user: the crate, a program on it, and what else that depends on.
const SCRATCH: [(&str, &str, &str); 3] = [
    ("flashwire-protocol", include_str!("../examples/protocol_only.rs"), ""),
    ("flashwire-decode", include_str!("../examples/decoder_only.rs"), ""),
    (
        "flashwire",
        include_str!("../examples/facade.rs"),
        "flashwire-mock = '*'\ntokio = { version = '1', features = ['macros', 'rt'] }\n",
    ),
];
