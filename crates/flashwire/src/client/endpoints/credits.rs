use serde::{Deserialize, Serialize};

use super::Wrapped;
use crate::call::Payload;
use crate::client::Client;
use crate::client::provider::Account;
use crate::error::Error;

/// What is left to spend on EvoLink, in credits.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Credits {
    /// The account's.
    #[serde(alias = "user")]
    pub account: Balance,
    /// This key's.
    #[serde(alias = "token")]
    pub key: Balance,
}

/// The credits of an account or a key.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Balance {
    /// What is left.
    #[serde(alias = "remaining_credits")]
    pub remaining: f64,
    /// What has been spent.
    #[serde(alias = "used_credits")]
    pub used: f64,
    /// Whether a key has no cap of its own, so that only the account's balance counts.
    #[serde(alias = "unlimited_credits", default)]
    pub unlimited: bool,
}

impl Client {
    /// Asks EvoLink what is left to spend.
    ///
    /// # Errors
    ///
    /// Fails as [`send`](Self::send) does, and with `config` for a preset other than EvoLink.
    pub async fn credits(&self) -> Result<Credits, Error> {
        if self.provider().account != Some(Account::EvoLink) {
            let name = self.provider().name();
            return Err(Error::config(format!(
                "the credits endpoint is EvoLink's; {name} has none"
            )));
        }
        let Wrapped { data } = self.call("/v1/credits", Payload::None).json().await?;
        Ok(data)
    }
}
