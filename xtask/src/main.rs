//! The project's development tasks.

fn main() {}
