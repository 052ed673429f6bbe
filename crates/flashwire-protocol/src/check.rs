//! Checks that save a round trip which the server would refuse.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use crate::{
    Block, Content, Effort, InlineSource, Number, Request, Role, Source, ThinkingMode, Tool,
    ToolMode, Turn, UrlSource,
};

/// What a provider documents as valid for one model. The default allows everything.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelLimits {
    /// The range of `max_tokens`.
    pub max_tokens: RangeInclusive<u64>,
    /// The `max_tokens` that the provider recommends.
    pub recommended_max_tokens: Option<u64>,
    /// The tokens that a prompt and its reply may have between them. No check uses this.
    pub context_tokens: Option<u64>,
    /// The range of `temperature`.
    pub temperature: RangeInclusive<f64>,
    /// The range of `top_p`.
    pub top_p: RangeInclusive<f64>,
    /// The range of a video's `fps`.
    pub fps: RangeInclusive<f64>,
    /// The modes of `thinking`, if only some are taken.
    pub thinking: Option<&'static [ThinkingMode]>,
    /// The modes of `tool_choice`, if only some are taken.
    pub tool_choice: Option<&'static [ToolMode]>,
    /// The efforts, if only some are taken.
    pub effort: Option<&'static [Effort]>,
    /// Whether it takes document blocks, such as a PDF.
    pub documents: bool,
    /// Whether a tool's name must be 1 to 64 of `a-z`, `A-Z`, `0-9`, `_` and `-`.
    pub plain_tool_names: bool,
    /// The most bytes of an inline image, before base64.
    pub image_bytes: u64,
    /// The most bytes of an inline video, before base64.
    pub video_bytes: u64,
    /// The most bytes of a request's body.
    pub body_bytes: u64,
}

impl ModelLimits {
    /// No limits: only what every server needs is checked.
    pub const NONE: Self = Self {
        max_tokens: 0..=u64::MAX,
        recommended_max_tokens: None,
        context_tokens: None,
        temperature: f64::MIN..=f64::MAX,
        top_p: f64::MIN..=f64::MAX,
        fps: f64::MIN..=f64::MAX,
        thinking: None,
        tool_choice: None,
        effort: None,
        documents: true,
        plain_tool_names: false,
        image_bytes: u64::MAX,
        video_bytes: u64::MAX,
        body_bytes: u64::MAX,
    };

    /// MiniMax-M3.1-Flash, as EvoLink serves it.
    pub const MINIMAX_M3_1_FLASH: Self = Self {
        max_tokens: 1..=524_288,
        recommended_max_tokens: Some(131_072),
        context_tokens: Some(1_000_000),
        temperature: 0.0..=2.0,
        top_p: 0.0..=1.0,
        fps: 0.2..=5.0,
        thinking: Some(&[ThinkingMode::Adaptive]),
        tool_choice: Some(&[ToolMode::Auto]),
        effort: Some(&[Effort::Low, Effort::Medium, Effort::High, Effort::XHigh, Effort::Max]),
        documents: false,
        plain_tool_names: true,
        image_bytes: 10 << 20,
        video_bytes: 50 << 20,
        body_bytes: 64 << 20,
    };

    /// MiniMax-M3. It can do without thinking, and ignores the effort.
    pub const MINIMAX_M3: Self = Self {
        // It is documented with a million, but has been seen to refuse more than this.
        context_tokens: Some(512_000),
        thinking: None,
        tool_choice: None,
        effort: None,
        plain_tool_names: false,
        ..Self::MINIMAX_M3_1_FLASH
    };

    /// Checks the length of an [`Encoded`](crate::Encoded) body.
    ///
    /// # Errors
    ///
    /// Names the limit that the body is past.
    pub fn check_body(&self, length: u64) -> Result<(), InvalidRequest> {
        at_most(&"body", length, self.body_bytes, "send less, or pass its media by URL")
    }

    fn check_block(&self, at: &dyn Display, block: &Block) -> Result<(), InvalidRequest> {
        const IMAGE_ADVICE: &str = "shrink the image, since the limit holds for a URL too";
        const VIDEO_ADVICE: &str = "shrink the video, or upload it to MiniMax's file store and \
            pass its mm_file:// address, since the limit holds for any other URL too";

        let (source, most, advice) = match block {
            Block::Image(image) => (&image.source, self.image_bytes, IMAGE_ADVICE),
            Block::Video(video) => (&video.source, self.video_bytes, VIDEO_ADVICE),
            Block::Document(document) => {
                if matches!(&document.source, Source::Text(text) if !text.data.is_utf8()) {
                    let problem = "a text document must be UTF-8; convert it".to_owned();
                    return Err(InvalidRequest::new(&format_args!("{at}.source.data"), problem));
                }
                return Ok(());
            }
            Block::ToolResult(result) => {
                return result.content.iter().try_for_each(|inner| self.check_content(at, inner));
            }
            Block::IncompleteToolUse(call) => {
                let id = &call.tool_use_id;
                let problem =
                    format!("call {id} is incomplete; add replies with `Message::to_turn`");
                return Err(InvalidRequest::new(at, problem));
            }
            _ => return Ok(()),
        };
        if let Source::Base64(inline) = source {
            at_most(
                &format_args!("{at}.source.data"),
                inline.data.file_len() as u64,
                most,
                advice,
            )?;
        }
        match source {
            Source::Base64(InlineSource { fps, .. }) | Source::Url(UrlSource { fps, .. }) => {
                let field = format_args!("{at}.source.fps");
                within(&field, finite(&field, *fps)?, &self.fps)
            }
            _ => Ok(()),
        }
    }

    fn check_content(&self, at: &dyn Display, content: &Content) -> Result<(), InvalidRequest> {
        let mut blocks = content.blocks().iter().enumerate();
        blocks
            .try_for_each(|(n, block)| self.check_block(&format_args!("{at}.content[{n}]"), block))
    }
}

impl Default for ModelLimits {
    fn default() -> Self {
        Self::NONE
    }
}

impl Request {
    /// Checks the request against a model's `limits`, and against what every server needs: at
    /// least one turn, each call answered by the user turns that follow it, each result answering
    /// a call, and no incomplete call.
    ///
    /// # Errors
    ///
    /// Names the first field, or the id of the first call, that a server would refuse.
    pub fn check(&self, limits: &ModelLimits) -> Result<(), InvalidRequest> {
        if self.messages.is_empty() {
            return Err(InvalidRequest::new(&"messages", "there must be at least one".to_owned()));
        }
        within(&"max_tokens", self.max_tokens, &limits.max_tokens)?;
        within(&"temperature", finite(&"temperature", self.temperature)?, &limits.temperature)?;
        within(&"top_p", finite(&"top_p", self.top_p)?, &limits.top_p)?;
        one_of("thinking.type", self.thinking.as_ref().map(|it| &it.kind), limits.thinking)?;
        one_of(
            "tool_choice.type",
            self.tool_choice.as_ref().map(|it| &it.kind),
            limits.tool_choice,
        )?;
        let effort = self.output_config.as_ref().and_then(|config| config.effort.as_ref());
        one_of("output_config.effort", effort, limits.effort)?;
        if limits.plain_tool_names {
            check_tool_names(self.tools.as_deref().unwrap_or_default())?;
        }
        for (n, turn) in self.messages.iter().enumerate() {
            limits.check_content(&format_args!("messages[{n}]"), &turn.content)?;
        }
        // With a `thread`, the server holds the earlier turns, and so the calls.
        match self.extra.get("thread") {
            Some(thread) if !thread.is_null() => Ok(()),
            _ => check_calls(&self.messages),
        }
    }
}

/// A request that a server would refuse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidRequest {
    field: String,
    problem: String,
}

impl InvalidRequest {
    fn new(field: &dyn Display, problem: String) -> Self {
        Self { field: field.to_string(), problem }
    }

    /// The way to the field at fault, such as `messages[2].content[0]`.
    pub fn field(&self) -> &str {
        &self.field
    }
}

impl Display for InvalidRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.problem)
    }
}

impl std::error::Error for InvalidRequest {}

fn check_tool_names(tools: &[Tool]) -> Result<(), InvalidRequest> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    for (n, Tool { kind, name, .. }) in tools.iter().enumerate() {
        // The server's own tools have their own rules, and some have no name.
        let is_ours = matches!(kind.as_deref(), None | Some("custom"));
        if is_ours && !((1..=64).contains(&name.len()) && name.bytes().all(is_allowed)) {
            let problem =
                format!("{name:?} is not 1 to 64 of a-z, A-Z, 0-9, _ and -; rename the tool");
            return Err(InvalidRequest::new(&format_args!("tools[{n}].name"), problem));
        }
    }
    Ok(())
}

fn check_calls(turns: &[Turn]) -> Result<(), InvalidRequest> {
    let fail =
        |turn: usize, problem| Err(InvalidRequest::new(&format_args!("messages[{turn}]"), problem));
    // Every call so far, with the turn that made it for as long as it waits for its result.
    let mut calls = HashMap::<&str, Option<usize>>::new();
    let mut latest = Vec::new();
    let mut user_spoke = false;
    for (n, turn) in turns.iter().map(Some).chain([None]).enumerate() {
        // Turns of one role count as one, so the results are due once the user has finished.
        if turn.is_none_or(|turn| user_spoke && turn.role == Role::Assistant) {
            let waiting = latest.drain(..).find_map(|id| Some((id, calls[id]?)));
            if let Some((id, turn)) = waiting.filter(|(_, turn)| turn + 1 < turns.len()) {
                return fail(
                    turn,
                    format!("call {id} has no tool_result in the user turn that follows"),
                );
            }
            user_spoke = false;
        }
        let Some(turn) = turn else { break };
        user_spoke |= turn.role == Role::User;
        for block in turn.content.blocks() {
            match block {
                Block::ToolUse(call) => {
                    calls.insert(&call.id, Some(n));
                    latest.push(call.id.as_str());
                }
                // Some servers answer their own calls with a plain result, in the same reply.
                Block::ServerToolUse(call) => _ = calls.entry(&call.id).or_insert(None),
                Block::ToolResult(result) => match calls.get_mut(result.tool_use_id.as_str()) {
                    Some(waiting) if turn.role == Role::User => *waiting = None,
                    Some(_) => {}
                    None => {
                        let id = &result.tool_use_id;
                        return fail(
                            n,
                            format!("the tool_result for {id} answers no earlier call"),
                        );
                    }
                },
                _ => {}
            }
        }
    }
    Ok(())
}

/// JSON has no other numbers.
fn finite(field: &dyn Display, number: Option<Number>) -> Result<Option<f64>, InvalidRequest> {
    match number.map(Number::get) {
        Some(value) if !value.is_finite() => {
            Err(InvalidRequest::new(field, format!("{value} is not a finite number")))
        }
        value => Ok(value),
    }
}

fn within<T: PartialOrd + Display>(
    field: &dyn Display,
    value: Option<T>,
    range: &RangeInclusive<T>,
) -> Result<(), InvalidRequest> {
    let problem = match value {
        Some(value) if !range.contains(&value) => {
            format!("{value} is outside this model's range, {} to {}", range.start(), range.end())
        }
        _ => return Ok(()),
    };
    Err(InvalidRequest::new(field, problem))
}

fn one_of<T: PartialEq + Display>(
    field: &str,
    value: Option<&T>,
    allowed: Option<&[T]>,
) -> Result<(), InvalidRequest> {
    match value.zip(allowed) {
        Some((value, allowed)) if !allowed.contains(value) => {
            let allowed: Vec<String> = allowed.iter().map(T::to_string).collect();
            let problem = format!("this model takes only {}, not {value}", allowed.join(", "));
            Err(InvalidRequest::new(&field, problem))
        }
        _ => Ok(()),
    }
}

fn at_most(field: &dyn Display, bytes: u64, most: u64, advice: &str) -> Result<(), InvalidRequest> {
    if bytes <= most {
        return Ok(());
    }
    let problem = format!(
        "{bytes} bytes is over this model's limit of {} MiB; {advice}",
        most as f64 / f64::from(1 << 20)
    );
    Err(InvalidRequest::new(field, problem))
}
