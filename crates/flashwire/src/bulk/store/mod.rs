//! A job's results on disk. `docs/formats.md` describes the file.

pub(super) mod fingerprint;
mod line;
mod output;
mod source;

pub(super) use self::line::{Label, Line, Product, Status, write_line};
pub(super) use self::output::{Output, read_lines};
pub(super) use self::source::Source;
