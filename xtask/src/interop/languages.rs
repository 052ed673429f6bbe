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
    for tool in [
        "install --no-package-lock --no-audit --no-fund --ignore-scripts",
        "exec --no -- biome check --error-on-warnings --indent-style=space --line-width=120 official_sdk.ts",
        "exec --no -- tsc",
    ] {
        command("npm", tool).current_dir(root().join("xtask/interop/typescript")).run()?;
    }
    Ok(())
}

pub(super) fn python(words: &str) -> Command {
    command(root().join("target/venv/bin/python"), words)
}
