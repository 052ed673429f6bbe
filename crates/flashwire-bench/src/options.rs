//! The command line.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

pub const USAGE: &str = "\
Usage: flashwire-bench [ROW]... [OPTION]...

Rows: 1 to 11, 12a to 12c, 13 to 17, linear, wrappers. With none, all of them.

  --quick       Three rounds in place of nine, and fewer cases
  --case TEXT   Only the cases whose name holds TEXT, such as \"padded, event\"
  --ours        Only Flashwire, for a profiler
  --write FILE  Rewrite the results in this Markdown file, and draw the chart beside it";

#[derive(Debug, Default)]
pub struct Options {
    pub rows: Vec<String>,
    pub quick: bool,
    pub only_ours: bool,
    pub write: Option<PathBuf>,
    case: Option<String>,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>) -> Result<Self> {
        let mut options = Self::default();
        while let Some(arg) = args.next() {
            let mut value = || args.next().with_context(|| format!("{arg} needs a value"));
            match arg.as_str() {
                "--quick" => options.quick = true,
                "--ours" => options.only_ours = true,
                "--case" => options.case = Some(value()?),
                "--write" => options.write = Some(value()?.into()),
                _ if arg.starts_with('-') => bail!("there is no option {arg}\n\n{USAGE}"),
                _ => options.rows.push(arg),
            }
        }
        let Self { rows, quick, only_ours, write, case } = &options;
        let whole = rows.is_empty() && !quick && !only_ours && case.is_none();
        ensure!(
            write.is_none() || whole && cfg!(feature = "clients"),
            "--write takes a whole run: all rows, no other option, and the `clients` feature"
        );
        Ok(options)
    }

    pub fn wants_case(&self, case: &str) -> bool {
        self.case.as_ref().is_none_or(|wanted| case.contains(wanted))
    }
}
