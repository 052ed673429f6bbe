//! The endpoints beside `/v1/messages`.

mod count;
mod credits;
mod models;
mod upload;

use flashwire_protocol::{ApiError, ErrorKind, Place};
use serde::de::DeserializeOwned;

pub use self::credits::{Balance, Credits};
pub use self::models::Model;
pub use self::upload::Upload;
use crate::call::{Call, Response, Trace};
use crate::error::Error;

impl Call<'_> {
    /// Makes the call, and reads its answer as JSON.
    async fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        Ok(self.run(&Trace::default(), read_json).await?.value)
    }
}

async fn read_json<T: DeserializeOwned>(mut response: Response) -> Result<T, Error> {
    const LONGEST: usize = 32 << 20;

    let mut body = Vec::new();
    response.read(&mut body, LONGEST).await.map_err(|error| response.broken(error, false))?;
    let text = String::from_utf8_lossy(&body);
    if let Some(report) = ApiError::in_body(&text) {
        return Err(response.reported(&report, false));
    }
    let clean = response.settings.secrets.remove_from_reply(&text, Place::Field);
    serde_json::from_slice(clean.as_ref().map_or(&body, String::as_bytes)).map_err(|why| {
        let kind = if why.is_eof() { ErrorKind::Truncated } else { ErrorKind::Malformed };
        let text = response.settings.secrets.redact(&text);
        let message = format!("the answer was not understood: {why}: {text:.200}");
        response.broken(Error::new(kind, message), false)
    })
}

/// The wrapping of EvoLink's answers.
#[derive(serde::Deserialize)]
struct Wrapped<T> {
    data: T,
}
