//! What differs from one server of the protocol to another.

use std::fmt;
use std::ops::RangeInclusive;

use flashwire_protocol::{
    Block, Encoded, MINIMAX_M3, MINIMAX_M3_1_FLASH, ModelLimits, Number, Request, ThinkingMode,
};

use super::Options;
use crate::error::Error;

/// A server of the Messages protocol: its addresses, how it takes a key, and its models' limits.
///
/// Each preset reads only its own variable, so no vendor's key goes to another host unless you
/// name both the preset and the host.
///
/// ```
/// use flashwire::{Auth, Provider};
///
/// let gateway = Provider::custom("https://llm.example.com").key_variable("GATEWAY_KEY").auth(Auth::ApiKey);
/// assert_eq!(gateway.request("any-model").max_tokens, Some(8192));
/// ```
#[derive(Clone)]
pub struct Provider {
    name: &'static str,
    pub(super) base_url: String,
    pub(super) fallback_url: Option<String>,
    pub(super) upload_url: Option<String>,
    pub(super) key_variable: String,
    pub(super) needs_key: bool,
    pub(super) auth: Auth,
    pub(super) version: String,
    /// Whose endpoints for files and credits it has, or may have.
    pub(super) account: Option<Account>,
    honours_output_format: bool,
    scripted: bool,
    models: Vec<(String, ModelLimits)>,
}

impl Provider {
    /// EvoLink, with the key in `EVOLINK_API_KEY`. This is the default.
    pub fn evolink() -> Self {
        Self {
            fallback_url: Some("https://api.evolink.ai".to_owned()),
            upload_url: Some("https://files-api.evolink.ai".to_owned()),
            account: Some(Account::EvoLink),
            ..Self::preset("evolink", "https://direct.evolink.ai", "EVOLINK_API_KEY")
        }
        .model(MINIMAX_M3_1_FLASH, ModelLimits::MINIMAX_M3_1_FLASH)
    }

    /// MiniMax's own host, with the key in `MINIMAX_API_KEY`.
    pub fn minimax() -> Self {
        let mut limits = ModelLimits::MINIMAX_M3_1_FLASH;
        limits.thinking = Some(&[ThinkingMode::Adaptive, ThinkingMode::Enabled]);
        limits.tool_choice = None;
        limits.plain_tool_names = false;
        Self {
            account: Some(Account::MiniMax),
            ..Self::preset("minimax", "https://api.minimax.io/anthropic", "MINIMAX_API_KEY")
        }
        .model(MINIMAX_M3_1_FLASH, limits)
        .model(MINIMAX_M3, ModelLimits::MINIMAX_M3)
    }

    /// Anthropic, with the key in `ANTHROPIC_API_KEY`.
    pub fn anthropic() -> Self {
        Self {
            auth: Auth::ApiKey,
            honours_output_format: true,
            ..Self::preset("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
        }
    }

    /// Any other server. It gets the key in `FLASHWIRE_API_KEY` if there is one.
    pub fn custom(base_url: &str) -> Self {
        Self {
            needs_key: false,
            account: Some(Account::EvoLink),
            ..Self::preset("custom", base_url, "FLASHWIRE_API_KEY")
        }
    }

    fn preset(name: &'static str, base_url: &str, key_variable: &str) -> Self {
        Self {
            name,
            base_url: base_url.to_owned(),
            fallback_url: None,
            upload_url: None,
            key_variable: key_variable.to_owned(),
            needs_key: true,
            auth: Auth::Bearer,
            // Later versions refuse `temperature` and `top_p`.
            version: "2023-06-01".to_owned(),
            account: None,
            honours_output_format: false,
            scripted: false,
            models: Vec::new(),
        }
    }

    /// Replaces all of its addresses: there is no fallback any more, and uploads go here too.
    ///
    /// The URL may end in nothing, `/`, `/v1` or `/v1/messages`. Any path before that is kept.
    #[must_use]
    pub fn base_url(self, url: &str) -> Self {
        Self { base_url: url.to_owned(), fallback_url: None, upload_url: None, ..self }
    }

    /// Sets a host to try when the base URL's cannot be connected to. It gets the same key.
    #[must_use]
    pub fn fallback_url(self, url: &str) -> Self {
        Self { fallback_url: Some(url.to_owned()), ..self }
    }

    /// Sets the environment variable that must hold the key.
    #[must_use]
    pub fn key_variable(self, name: &str) -> Self {
        Self { key_variable: name.to_owned(), needs_key: true, ..self }
    }

    /// Sets the header that carries the key.
    #[must_use]
    pub fn auth(self, auth: Auth) -> Self {
        Self { auth, ..self }
    }

    /// Sets the `anthropic-version` header, which is `2023-06-01` by default.
    #[must_use]
    pub fn version(self, version: &str) -> Self {
        Self { version: version.to_owned(), ..self }
    }

    /// Sets the limits that requests for the model `name` are checked against.
    #[must_use]
    pub fn model(mut self, name: &str, limits: ModelLimits) -> Self {
        self.models.push((name.to_owned(), limits));
        self
    }

    /// Says whether the server keeps a reply to the schema in `output_config.format`.
    #[must_use]
    pub fn output_format(self, honoured: bool) -> Self {
        Self { honours_output_format: honoured, ..self }
    }

    /// Marks the server as a mock. Saved conversations and bulk results record that, so that its
    /// replies are never later taken for a model's.
    #[must_use]
    pub fn scripted(self) -> Self {
        Self { scripted: true, ..self }
    }

    /// `evolink`, `minimax`, `anthropic` or `custom`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether the server keeps a reply to the schema in `output_config.format`.
    pub fn honours_output_format(&self) -> bool {
        self.honours_output_format
    }

    /// Whether the server is marked as a mock.
    pub fn is_scripted(&self) -> bool {
        self.scripted
    }

    /// A model's limits. A model that the provider does not know has none.
    pub fn limits(&self, model: &str) -> &ModelLimits {
        let known = self.models.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(model));
        known.map_or(&ModelLimits::NONE, |(_, limits)| limits)
    }

    /// A request for `model` with the `max_tokens` that is recommended for it, or else 8,192.
    pub fn request(&self, model: &str) -> Request {
        // The recommendation belongs to the model, whoever serves it.
        let own = [
            (MINIMAX_M3_1_FLASH, ModelLimits::MINIMAX_M3_1_FLASH),
            (MINIMAX_M3, ModelLimits::MINIMAX_M3),
        ];
        let own = own.iter().find(|(name, _)| name.eq_ignore_ascii_case(model)).map(|it| &it.1);
        let recommended =
            self.limits(model).recommended_max_tokens.or_else(|| own?.recommended_max_tokens);
        Request::new(model).max_tokens(recommended.unwrap_or(8192))
    }

    /// The request for another model, with each setting that is known to be refused there brought
    /// into its range or left out. A `max_tokens` that was the old model's default becomes the new
    /// one's.
    #[must_use]
    pub fn adapt(&self, mut request: Request, model: &str) -> Request {
        let limits = self.limits(model);
        if request.max_tokens.is_none()
            || request.max_tokens == self.request(&request.model).max_tokens
        {
            request.max_tokens = self.request(model).max_tokens;
        }
        model.clone_into(&mut request.model);
        let (least, most) = limits.max_tokens.clone().into_inner();
        request.max_tokens = request.max_tokens.map(|tokens| tokens.min(most).max(least));

        let fit = |number: &mut Option<Number>, range: &RangeInclusive<f64>| {
            if let Some(value) = number.map(Number::get).filter(|value| !range.contains(value)) {
                *number = Some(value.min(*range.end()).max(*range.start()).into());
            }
        };
        fit(&mut request.temperature, &limits.temperature);
        fit(&mut request.top_p, &limits.top_p);
        if self.name == "anthropic" {
            fit(&mut request.temperature, &(0.0..=1.0));
        }

        request.thinking.take_if(|thinking| {
            is_refused(&thinking.kind, limits.thinking)
                || thinking.budget_tokens >= request.max_tokens
        });
        request.tool_choice.take_if(|choice| is_refused(&choice.kind, limits.tool_choice));
        if let Some(config) = &mut request.output_config {
            config.effort.take_if(|effort| is_refused(effort, limits.effort));
        }
        request
    }

    /// Checks a request, and gives the body that a client with these `options` would send.
    ///
    /// # Errors
    ///
    /// Fails with `invalid_request`, naming the field, if the server would refuse the request.
    pub fn encode(&self, request: &Request, options: &Options) -> Result<Encoded, Error> {
        let limits = self.limits(&request.model);
        // No server knows this block, which is ours, so a request that has one is always checked.
        let mut blocks = request.messages.iter().flat_map(|turn| turn.content.blocks());
        if !options.check && !blocks.any(|block| matches!(block, Block::IncompleteToolUse(_))) {
            return Ok(request.encode(&options.body_fields));
        }
        request.check(limits)?;
        let body = request.encode(&options.body_fields);
        limits.check_body(body.length())?;
        Ok(body)
    }

    pub(super) fn quota_advice(&self) -> &'static str {
        if self.name == "evolink" {
            "Add credit, or lower max_tokens: EvoLink reserves credit in proportion to max_tokens"
        } else {
            "Add credit, or raise the key's spending cap"
        }
    }
}

fn is_refused<T: PartialEq>(value: &T, taken: Option<&[T]>) -> bool {
    taken.is_some_and(|taken| !taken.contains(value))
}

impl Default for Provider {
    fn default() -> Self {
        Self::evolink()
    }
}

/// Leaves out the URLs, whose queries can hold secrets.
impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name)
            .field("key_variable", &self.key_variable)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Account {
    EvoLink,
    MiniMax,
}

/// The header that carries the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// `Authorization: Bearer KEY`.
    Bearer,
    /// `x-api-key: KEY`.
    ApiKey,
}
