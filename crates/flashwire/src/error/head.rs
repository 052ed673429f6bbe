//! What a response's status and headers say.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

#[derive(Clone)]
pub(crate) struct ResponseHead {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
}

impl ResponseHead {
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        text(&self.headers, name)
    }

    pub(crate) fn request_id(&self) -> Option<&str> {
        const NAMES: [&str; 6] = [
            "request-id",
            "x-request-id",
            "x-oneapi-request-id",
            "trace-id",
            "x-mm-request-id",
            "minimax-request-id",
        ];
        NAMES.into_iter().find_map(|name| self.text(name))
    }

    pub(crate) fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let millis = self.text("retry-after-ms").and_then(|count| duration(count, 0.001));
        millis.or_else(|| {
            let value = self.text("retry-after")?;
            duration(value, 1.0)
                .or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
        })
    }

    pub(crate) fn should_retry(&self) -> Option<bool> {
        self.text("x-should-retry")?.to_ascii_lowercase().parse().ok()
    }
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|text| !text.is_empty())
}

/// A count of `unit` seconds. More than a year is a way of saying never, and counts as a year.
pub(crate) fn duration(count: &str, unit: f64) -> Option<Duration> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;

    let count = count.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
    Some(Duration::from_secs_f64((count * unit).min(YEAR)))
}
