//! The flags that `ask` and `bulk` share.

use std::env;
use std::path::PathBuf;

use clap::Args;
use flashwire::protocol::{Detail, Json};
use flashwire::{Attachment, Effort, MINIMAX_M3_1_FLASH, Prices, Request, Schema};

use crate::input;
use crate::output::{Exit, Result};

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub(crate) struct Settings {
    /// The model [default: FLASHWIRE_MODEL, or else MiniMax-M3.1-Flash]
    #[arg(short, long, value_name = "NAME")]
    pub(crate) model: Option<String>,
    /// The system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The depth of reasoning [the model's default: max]
    #[arg(long, value_parser = ["low", "medium", "high", "xhigh", "max"])]
    effort: Option<String>,
    /// The most tokens to generate, reasoning included [default: 131072 for MiniMax-M3 and later, else 8192]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The sampling temperature
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// The threshold of nucleus sampling
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Take only JSON that this JSON Schema accepts, in at most three attempts
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
}

impl Settings {
    /// Lays the flags that were given over the settings so far.
    pub(crate) fn apply(&self, mut request: Request) -> Request {
        if let Some(model) = &self.model {
            request.model.clone_from(model);
        }
        if let Some(system) = &self.system {
            request = request.system(system);
        }
        if let Some(effort) = &self.effort {
            request = request.effort(Effort::from(effort.as_str()));
        }
        request.max_tokens = self.max_tokens.or(request.max_tokens);
        request.temperature = self.temperature.map(Into::into).or(request.temperature);
        request.top_p = self.top_p.map(Into::into).or(request.top_p);
        request
    }

    pub(crate) fn schema(&self) -> Result<Option<Schema>> {
        let Some(path) = &self.schema else { return Ok(None) };
        let json = input::text(path)?.parse::<Json>();
        let json =
            json.map_err(|why| Exit::config(format!("{} is not JSON: {why}", path.display())))?;
        Ok(Some(Schema::new(json)?))
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Media")]
pub(crate) struct MediaSettings {
    /// How closely the model looks at the media
    #[arg(long, value_parser = ["low", "default", "high"])]
    detail: Option<String>,
    /// The frames of a video to sample a second [the model's default: 1]
    #[arg(long, value_name = "X", requires = "video")]
    fps: Option<f64>,
    /// Scale the media down to this longer side
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u64).range(1..))]
    max_long_side_pixel: Option<u64>,
}

impl MediaSettings {
    pub(crate) fn apply(&self, mut media: Attachment) -> Attachment {
        if let Some(detail) = &self.detail {
            media = media.detail(Detail::from(detail.as_str()));
        }
        if let Some(pixels) = self.max_long_side_pixel {
            media = media.max_long_side_pixel(pixels);
        }
        if let Some(fps) = self.fps.filter(|_| media.is_video()) {
            media = media.fps(fps);
        }
        media
    }
}

pub(crate) fn default_model() -> String {
    variable("FLASHWIRE_MODEL").unwrap_or_else(|| MINIMAX_M3_1_FLASH.to_owned())
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Reads `IN,OUT[,CACHED]`.
pub(crate) fn prices(text: &str) -> Result<Prices, &'static str> {
    let prices: Result<Vec<f64>, _> = text.split(',').map(amount).collect();
    match prices.as_deref() {
        Ok(&[input, output]) => Ok(Prices::per_million(input, output)),
        Ok(&[input, output, cached]) => Ok(Prices::per_million(input, output).cache_read(cached)),
        _ => Err("expected two or three prices of a million tokens, such as 0.30,1.20,0.06"),
    }
}

pub(crate) fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.ok_or("expected a number that is not negative")
}
