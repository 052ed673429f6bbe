//! The flags that say where, and how, to connect.

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::{Args, ValueEnum};
use flashwire::http::{HeaderName, HeaderValue, Uri};
use flashwire::transport::Transport;
use flashwire::{Client, Options, Provider, Recorder};
use flashwire_mock::Mock;

use crate::input;
use crate::output::{Exit, Result, note};
use crate::settings::variable;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// Whose key variable, addresses and limits to use [default: FLASHWIRE_PROVIDER, else evolink, or custom with a base URL]
    #[arg(long, value_enum, requires_if("custom", "base_url"))]
    provider: Option<Preset>,
    /// The server's address, in place of the provider's [default: FLASHWIRE_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Talk to a built-in mock, whose replies are scripted; needs no key
    #[arg(long, conflicts_with_all = ["base_url", "proxy"])]
    offline: bool,
    /// How often to retry a request that was turned away [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Also retry after a timeout, a lost connection or a proxy's 502, though both attempts may be billed
    #[arg(long)]
    retry_unconfirmed: bool,
    /// Give up after this long with no byte [default: 600]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    idle_timeout: Option<Duration>,
    /// Give up after this long with only pings [default: 900]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    stall_timeout: Option<Duration>,
    /// Add a header to each request; may be repeated
    #[arg(long, value_name = "'NAME: VALUE'", value_parser = HeaderParser)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// Write each exchange to this folder, without secrets, for `flashwire mock --replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// An http, https, socks5 or socks5h proxy, in place of HTTPS_PROXY and the like
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// Offer HTTP/2
    #[arg(long)]
    http2: bool,
    /// Let the key go over plain http to a host other than loopback
    #[arg(long)]
    allow_key_over_http: bool,
}

impl Connection {
    pub(crate) fn provider(&self) -> Result<Provider> {
        let (preset, base_url) = self.destination()?;
        let preset = match (preset, &base_url) {
            (None | Some(Preset::Custom), Some(url)) => return Ok(Provider::custom(url)),
            (Some(Preset::Custom), None) => {
                return Err(Exit::config(
                    "the custom provider needs FLASHWIRE_BASE_URL".to_owned(),
                ));
            }
            (None | Some(Preset::Evolink), _) => Provider::evolink(),
            (Some(Preset::Minimax), _) => Provider::minimax(),
            (Some(Preset::Anthropic), _) => Provider::anthropic(),
        };
        Ok(match &base_url {
            Some(url) => preset.base_url(url),
            None => preset,
        })
    }

    /// Either flag sets both variables aside, so that no key reaches a host that was not named with it.
    fn destination(&self) -> Result<(Option<Preset>, Option<String>)> {
        if self.provider.is_some() || self.base_url.is_some() {
            return Ok((self.provider, self.base_url.clone()));
        }
        let unknown = |_| {
            Exit::config(
                "FLASHWIRE_PROVIDER must be evolink, minimax, anthropic or custom".to_owned(),
            )
        };
        let preset = variable("FLASHWIRE_PROVIDER").map(|name| Preset::from_str(&name, true));
        Ok((preset.transpose().map_err(unknown)?, variable("FLASHWIRE_BASE_URL")))
    }

    /// Whether `--base-url` alone leads away from the server that `FLASHWIRE_API_KEY` was set with.
    fn leaves_the_keys_server(&self) -> bool {
        let origin = |url: &str| {
            url.parse::<Uri>().ok().map(Uri::into_parts).map(|it| (it.scheme, it.authority))
        };
        match (self.provider, &self.base_url, variable("FLASHWIRE_BASE_URL")) {
            (None, Some(given), Some(default)) => origin(given) != origin(&default),
            _ => false,
        }
    }

    pub(crate) fn connect(&self) -> Result<Connected> {
        let mut client = Client::builder().allow_key_over_http(self.allow_key_over_http);
        if self.leaves_the_keys_server() && variable("FLASHWIRE_API_KEY").is_some() {
            note(
                "FLASHWIRE_API_KEY is kept for FLASHWIRE_BASE_URL; --provider custom sends it to this server",
            );
            client = client.key("");
        }
        let mut provider = self.provider()?;
        let mut transport = Transport::builder().http2(self.http2);
        if let Some(path) = &self.ca_cert {
            transport = transport.root_certificates_pem(input::text(path)?);
        }
        if let Some(url) = &self.proxy {
            transport = transport.proxy(url);
        }
        let mock = self.offline.then(|| Mock::builder().record(false).start()).transpose();
        let mock = mock.map_err(|why| Exit::io("start the mock", &why))?;
        if let Some(mock) = &mock {
            note("offline: the reply is scripted by a local mock, and no model is asked");
            provider = provider.base_url(mock.url()).scripted();
            transport = transport.no_proxy();
            client = client.key("no-key-is-needed-offline");
        }
        let client = client.provider(provider).transport(transport.build()?).build()?;
        let mut client = client.with(|options| self.apply(options));
        let recorder = self.record.as_ref().map(Recorder::create).transpose()?;
        if let Some(recorder) = &recorder {
            client = client.with(|options| options.record(recorder.clone()));
        }
        Ok(Connected { client, recorder, _mock: mock })
    }

    fn apply(&self, mut options: Options) -> Options {
        if let Some(retries) = self.retries {
            options = options.retries(retries);
        }
        if let Some(timeout) = self.idle_timeout {
            options = options.idle_timeout(timeout);
        }
        if let Some(timeout) = self.stall_timeout {
            options = options.stall_timeout(timeout);
        }
        for (name, value) in &self.header {
            options = options.header(name, value.clone());
        }
        options.retry_unconfirmed(self.retry_unconfirmed)
    }
}

/// A client, and the mock that it talks to if it is offline.
pub(crate) struct Connected {
    client: Client,
    recorder: Option<Recorder>,
    _mock: Option<Mock>,
}

impl Drop for Connected {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.recorder.as_ref().map(Recorder::check) {
            note(format_args!("the recording is incomplete: {error}"));
        }
    }
}

impl Deref for Connected {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// Reads EVOLINK_API_KEY
    Evolink,
    /// Reads MINIMAX_API_KEY
    Minimax,
    /// Reads ANTHROPIC_API_KEY
    Anthropic,
    /// Reads FLASHWIRE_API_KEY, and works without it
    Custom,
}

/// Reads `NAME: VALUE`. Unlike clap's own errors, its error does not quote what may be a secret.
#[derive(Clone)]
struct HeaderParser;

impl TypedValueParser for HeaderParser {
    type Value = (HeaderName, HeaderValue);

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let parsed =
            text.to_str().and_then(|text| text.split_once(':')).and_then(|(name, value)| {
                Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
            });
        let problem = "--header takes 'NAME: VALUE', on one line";
        parsed.ok_or_else(|| command.clone().error(clap::error::ErrorKind::InvalidValue, problem))
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let count = text.parse::<f64>().ok().filter(|count| *count > 0.0);
    let count = count.ok_or("expected a number of seconds above 0")?;
    // A time that is too long to hold never passes.
    Ok(Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX))
}
