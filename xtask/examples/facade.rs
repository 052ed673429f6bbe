//! One answer through the whole client.

use flashwire::{Client, MINIMAX_M3_1_FLASH, Request};
use flashwire_mock::{Mock, Reply};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mock = Mock::builder().reply(Reply::text("Hello.")).start()?;
    let client = Client::builder().base_url(mock.url()).build()?;
    assert_eq!(
        client.send(&Request::new(MINIMAX_M3_1_FLASH).user("Hi")).await?.answer()?,
        "Hello."
    );
    Ok(())
}
