//! The built command, run as a user runs it.

mod ask;
mod bulk;
mod json;
mod session;
mod support;
