//! JSON that can be read while it is still arriving.
//!
//! ```
//! use flashwire_decode::partial_json::{Growth, Parser};
//!
//! let mut parser = Parser::new();
//! parser.push(r#"{"path":"a.rs","content":"fn"#)?;
//! parser.push(r#" ma\u00"#)?;
//!
//! // The value so far. Half an escape is held back.
//! let content = parser.preview().and_then(|root| root.get("content"));
//! assert_eq!(content.and_then(|value| value.as_str()), Some("fn ma"));
//!
//! // Or only what the last fragment added.
//! let change = parser.changes().next().unwrap();
//! assert!(change.path == "/content" && change.growth == Growth::Text(" ma"));
//!
//! parser.push(r#"69n"}"#)?;
//! assert_eq!(parser.finish()?.to_string(), r#"{"path":"a.rs","content":"fn main"}"#);
//! # Ok::<(), flashwire_decode::partial_json::Error>(())
//! ```

mod change;
mod parser;
mod tree;
mod value;

pub use flashwire_json::{Error, Fault, Kind, MAX_DEPTH};

pub use self::{
    change::{Change, Growth, Path, Segment},
    parser::Parser,
    value::{Document, Value},
};
