//! The built command, run as a user runs it.

mod ask;
mod bulk;
mod daily;
mod json;
mod relay;
mod session;
mod support;
