//! The API key: where it comes from, and keeping it out of sight.

use std::collections::HashSet;
use std::env;

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::{Auth, Error, Provider};

/// The key, which may be empty. It has no `Debug` on purpose.
pub(crate) struct Key {
    secret: String,
    /// The variable that it was looked for in, unless it was given in code.
    variable: Option<String>,
}

impl Key {
    pub(crate) fn find(given: Option<String>, provider: &Provider) -> Result<Self, Error> {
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

    pub(crate) fn is_empty(&self) -> bool {
        self.secret.is_empty()
    }

    pub(crate) fn header(&self, auth: Auth) -> Option<(HeaderName, HeaderValue)> {
        let (name, value) = match auth {
            _ if self.is_empty() => return None,
            Auth::Bearer => (AUTHORIZATION, format!("Bearer {}", self.secret)),
            Auth::ApiKey => (HeaderName::from_static("x-api-key"), self.secret.clone()),
        };
        let mut value = HeaderValue::try_from(value).expect("the key is visible ASCII");
        value.set_sensitive(true);
        Some((name, value))
    }

    /// What to do about a server that refused the key.
    pub(crate) fn advice(&self) -> String {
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

    /// The text without the key, or any telling part of it: an excerpt can cut an echo, and
    /// escapes can split it.
    pub(crate) fn redact(&self, text: &str) -> String {
        let Some(width) = self.telltale().map(str::len) else { return text.to_owned() };
        let parts: HashSet<&[u8]> = self.secret.as_bytes().windows(width).collect();
        let mut clean = String::with_capacity(text.len());
        let mut shown_from = 0;
        // The key is ASCII, so a match begins and ends between characters.
        for (at, _) in
            text.as_bytes().windows(width).enumerate().filter(|(_, it)| parts.contains(it))
        {
            if at >= shown_from {
                clean.extend([&text[shown_from..at], REDACTED]);
            }
            shown_from = at + width;
        }
        clean + &text[shown_from..]
    }

    pub(crate) fn redact_headers(&self, headers: &mut HeaderMap) {
        let Some(start) = self.telltale() else { return };
        for value in headers.values_mut().filter(|value| value.len() >= self.secret.len()) {
            let text = String::from_utf8_lossy(value.as_bytes());
            if text.contains(start) {
                *value =
                    self.redact(&text).try_into().unwrap_or(HeaderValue::from_static(REDACTED));
            }
        }
    }

    /// The start of the key by which an echo is known. A key of a few letters is a placeholder,
    /// and to hide it would garble every message.
    fn telltale(&self) -> Option<&str> {
        (self.secret.len() >= 4).then(|| &self.secret[..self.secret.len().min(10)])
    }
}

const REDACTED: &str = "[redacted]";
