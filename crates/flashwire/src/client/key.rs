//! The API key: where it comes from, and how it is sent.

use std::env;

use http::header::{AUTHORIZATION, HeaderName, HeaderValue};

use super::{Auth, Provider};
use crate::error::{Error, Secrets};

/// The key, which may be empty. It has no `Debug` on purpose.
pub(super) struct Key {
    secret: String,
    /// The variable that it was looked for in, unless it was given in code.
    variable: Option<String>,
}

impl Key {
    pub(super) fn find(given: Option<String>, provider: &Provider) -> Result<Self, Error> {
        let variable = given.is_none().then(|| provider.key_variable.clone());
        let from_env = || env::var_os(&provider.key_variable).unwrap_or_default();
        let secret = given.unwrap_or_else(|| from_env().to_string_lossy().into_owned());
        let secret = secret.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_owned();
        let key = Self { secret, variable };
        if key.is_empty() && provider.needs_key {
            return Err(Error::config(match &key.variable {
                Some(variable) => format!("there is no API key: set {variable}"),
                None => format!("{} is empty", key.origin()),
            }));
        }
        if !key.secret.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let origin = key.origin();
            return Err(Error::config(format!("{origin} has a character that no key can have")));
        }
        Ok(key)
    }

    fn is_empty(&self) -> bool {
        self.secret.is_empty()
    }

    pub(super) fn header(&self, auth: Auth) -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = match auth {
            _ if self.is_empty() => return None,
            Auth::Bearer => (AUTHORIZATION, format!("Bearer {}", self.secret)),
            Auth::ApiKey => (HeaderName::from_static("x-api-key"), self.secret.clone()),
        };
        let mut value = HeaderValue::try_from(value).expect("the key is visible ASCII");
        value.set_sensitive(true);
        Some((name, value))
    }

    pub(super) fn guard(&self, secrets: &mut Secrets) {
        secrets.add_credential(self.secret.as_bytes());
    }

    /// What to do about a server that refused the key.
    pub(super) fn advice(&self) -> String {
        match &self.variable {
            Some(variable) if self.is_empty() => format!("No key was sent: set {variable}"),
            None if self.is_empty() => "No key was sent".to_owned(),
            _ => format!("Check {}", self.origin()),
        }
    }

    fn origin(&self) -> String {
        match &self.variable {
            Some(variable) => format!("the key in {variable}"),
            None => "the key that was given in code".to_owned(),
        }
    }
}
