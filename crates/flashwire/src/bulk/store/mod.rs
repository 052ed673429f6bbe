//! A job's results on disk. `docs/formats.md` describes the file.

pub(super) mod fingerprint;
mod line;
mod output;

pub(super) use self::line::{Line, Product, Status, write_line};
pub(super) use self::output::{Output, read_lines};
