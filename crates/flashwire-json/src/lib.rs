#![doc = include_str!("../README.md")]

mod cursor;
mod error;
mod escape;
mod mend;
mod number;
mod reader;
mod scan;
mod unescape;
mod utf8;
mod vector;

pub use error::{Error, Fault};
pub use escape::{needs_escapes, write_string};
pub use mend::{replace_lone_surrogates, replace_strings};
pub use number::NumberState;
pub use reader::{Kind, Reader, is_cut_short};
pub use scan::find_line_end;
pub use unescape::{Unescaper, unescape_into};
pub use utf8::to_str;

/// How deep the arrays and objects of one value may nest.
pub const MAX_DEPTH: usize = 127;
