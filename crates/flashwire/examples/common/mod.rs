//! The server that the examples talk to.

use std::error::Error;

use flashwire::{Client, Provider};
use flashwire_mock::{Mock, Reply};

/// A client of EvoLink if `--live` is among the arguments, and else of a mock that plays `script`.
///
/// The mock stops when it is dropped.
pub(crate) fn connect(
    script: impl IntoIterator<Item = Reply>,
) -> Result<(Client, Option<Mock>), Box<dyn Error>> {
    if std::env::args().any(|argument| argument == "--live") {
        return Ok((Client::from_env()?, None));
    }
    eprintln!("These replies are scripted. For the model's, set EVOLINK_API_KEY and pass --live.");
    let mock = Mock::builder().script(script).start()?;
    let provider = Provider::evolink().base_url(mock.url()).scripted();
    Ok((Client::builder().provider(provider).key("mock").build()?, Some(mock)))
}

/// The first argument that is not `--live`.
pub(crate) fn argument() -> Option<String> {
    std::env::args().skip(1).find(|argument| argument != "--live")
}

/// A model's text without the control characters that could drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "\u{fffd}")
}
