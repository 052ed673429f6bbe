//! The endpoints beside `/v1/messages`.

mod count;
mod credits;
mod models;
mod upload;

use flashwire_protocol::{ApiError, ErrorKind};
use serde::de::DeserializeOwned;

pub use self::credits::{Balance, Credits};
pub use self::models::Model;
pub use self::upload::Upload;
use crate::call::Call;
use crate::exchange::Exchange;
use crate::trace::Trace;
use crate::{Client, Error};

impl Call<'_> {
    /// Makes the call, and reads its answer as JSON.
    async fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.run(&Trace::default(), read_json).await
    }
}

async fn read_json<T: DeserializeOwned>(mut exchange: Exchange) -> Result<T, Error> {
    const LONGEST: usize = 32 << 20;

    let mut body = Vec::new();
    exchange.read(&mut body, LONGEST).await.map_err(|error| exchange.fail(error))?;
    let text = String::from_utf8_lossy(&body);
    if let Some(report) = ApiError::in_body(&text) {
        return Err(exchange.reported(&report));
    }
    serde_json::from_slice(&body).map_err(|why| {
        let kind = if why.is_eof() { ErrorKind::Truncated } else { ErrorKind::Malformed };
        exchange
            .fail(Error::new(kind, format!("the answer was not understood: {why}: {text:.200}")))
    })
}

impl Client {
    fn expect_account_endpoint(&self, what: &str) -> Result<(), Error> {
        match self.provider().has_account_endpoints {
            true => Ok(()),
            false => Err(Error::config(format!(
                "{what} is EvoLink's; {} has none",
                self.provider().name()
            ))),
        }
    }
}

/// The wrapping of EvoLink's answers.
#[derive(serde::Deserialize)]
struct Wrapped<T> {
    data: T,
}
