//! The scripts in other languages: what they need, and their linters and type checkers.

use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, command, root};

pub(super) fn set_up() -> Result<()> {
    command("python3", "-m venv target/venv").run()?;
    python("-m pip install --quiet --disable-pip-version-check -r xtask/interop/requirements.txt")
        .run()?;
    for tool in [
        "ruff check --no-cache",
        "ruff format --check --no-cache",
        "mypy --strict --cache-dir target/mypy",
    ] {
        python(&format!("-m {tool} xtask/interop")).run()?;
    }
    Ok(())
}

pub(super) fn python(words: &str) -> Command {
    command(root().join("target/venv/bin/python"), words)
}
