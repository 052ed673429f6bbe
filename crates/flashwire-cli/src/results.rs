use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::Args;
use flashwire::Prices;
use flashwire::bulk::Report;

use crate::bulk::{report, summary};
use crate::output::{Exit, Result, Stdout, note, say};
use crate::settings::prices;

#[derive(Args)]
#[command(after_help = "Examples:
  flashwire results out.jsonl
  flashwire results out.jsonl --input reviews.csv --csv > answers.csv")]
pub(crate) struct Results {
    /// The output of `flashwire bulk`
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The job's input: adds each row's own columns, and keeps its order
    #[arg(long, value_name = "IN")]
    input: Option<PathBuf>,
    /// The input's column of ids, if it is not the one that the job used
    #[arg(long, value_name = "COLUMN", requires = "input")]
    id: Option<String>,
    /// Print CSV instead of JSON lines
    #[arg(long)]
    csv: bool,
    /// The prices of a million tokens, to show the cost
    #[arg(long, value_name = "IN,OUT[,CACHED]", value_parser = prices)]
    prices: Option<Prices>,
}

impl Results {
    pub(crate) fn run(self, out: &mut Stdout) -> Result {
        let mut table = Report::new(self.output);
        if let Some(input) = self.input {
            table = table.input(input);
        }
        if let Some(column) = self.id {
            table = table.id_column(column);
        }
        let write = |to: &mut dyn Write| {
            if self.csv { table.write_csv(to) } else { table.write_json_lines(to) }
        };
        let written = if out.is_terminal() {
            let mut text = Vec::new();
            let written = write(&mut text);
            out.text(&String::from_utf8_lossy(&text))?;
            out.flush()?;
            written
        } else {
            write(&mut BufWriter::with_capacity(64 * 1024, io::stdout().lock()))
        };
        match written {
            Ok(progress) => {
                if progress.scripted {
                    note("these answers were scripted by a local mock, and no model was asked");
                }
                say(summary(&progress, self.prices.as_ref()));
            }
            Err(error) if error.io_kind() == Some(io::ErrorKind::BrokenPipe) => {
                return Err(Exit::ReaderLeft);
            }
            Err(error) => return Err(report(&error, out)),
        }
        Ok(())
    }
}
