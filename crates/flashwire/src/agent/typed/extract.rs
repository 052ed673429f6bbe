//! Typed answers.

use std::fmt;

use flashwire_protocol::{CutShort, ErrorKind, Event, Request, Usage};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::expected::Expected;
use crate::agent::Conversation;
use crate::agent::conversation::is_paused;
use crate::{Client, Delivery, Error, Reply};

impl Client {
    /// Asks for the answer to `request` as a `T`. Await the [`Extract`], or set it up first.
    pub fn extract<'a, T>(&'a self, request: &'a Request) -> Extract<'a, T>
    where
        T: DeserializeOwned + JsonSchema + 'a,
    {
        Extract::new(self, request, Expected::of_type())
    }
}

/// A request for a typed answer. Await it for the `T`.
///
/// The schema goes in `output_config.format` if the provider honours that and it can express `T`.
/// Otherwise the model is asked to call a tool, and JSON in its text is accepted too. An answer
/// that does not fit is sent back with the reason, for the model to correct.
///
/// # Errors
///
/// Fails if a request does, with `malformed` and the last reason once the attempts are used up,
/// and at once, as [`Message::answer`](crate::Message::answer) does, if a reply is cut short or
/// refused. Once any reply has come, [`Error::partial`] has the usage of all attempts.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
/// let extract = client.extract::<Vec<String>>(&request).attempts(2);
/// let names = extract.validate(|names| if names.is_empty() { Err("name one".into()) } else { Ok(()) }).await?;
/// # Ok(()) }
/// ```
#[must_use = "nothing is sent until it is awaited"]
pub struct Extract<'a, T> {
    client: &'a Client,
    request: &'a Request,
    attempts: u32,
    expected: Expected<'a, T>,
    on_event: Option<Watcher<'a>>,
}

type Watcher<'a> = Box<dyn FnMut(Event<'_>) + Send + 'a>;

/// A typed answer, with what it came in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extracted<T> {
    /// The answer.
    pub value: T,
    /// The reply that held it.
    pub reply: Reply,
    /// The tokens of all attempts.
    pub usage: Usage,
}

impl<'a, T: 'a> Extract<'a, T> {
    pub(super) fn new(client: &'a Client, request: &'a Request, expected: Expected<'a, T>) -> Self {
        Self { client, request, attempts: 3, expected, on_event: None }
    }

    /// The most replies to ask for, and at least 1. The default is 3.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: attempts.max(1), ..self }
    }

    /// Adds a check of your own. The reason that it gives goes to the model, which is asked again.
    pub fn validate(self, validate: impl FnMut(&T) -> Result<(), String> + Send + 'a) -> Self {
        Self { expected: self.expected.validate(validate), ..self }
    }

    /// Shows `listener` every event of each attempt. A [`ToolWatcher`](crate::decode::ToolWatcher)
    /// makes a growing preview of them, and begins afresh with each attempt.
    pub fn on_event(self, listener: impl FnMut(Event<'_>) + Send + 'a) -> Self {
        Self { on_event: Some(Box::new(listener)), ..self }
    }

    /// Gives the answer together with the tokens of all attempts.
    ///
    /// # Errors
    ///
    /// As for [`Extract`].
    pub async fn with_usage(self) -> Result<(T, Usage), Error> {
        self.with_reply().await.map(|found| (found.value, found.usage))
    }

    /// Gives the answer together with its reply, and the tokens of all attempts.
    ///
    /// # Errors
    ///
    /// As for [`Extract`].
    pub async fn with_reply(mut self) -> Result<Extracted<T>, Error> {
        let provider = self.client.provider();
        let mut request = self.request.clone();
        let tool = self.expected.ask_for(&mut request, provider.honours_output_format());
        let mut conversation = Conversation::new(request)?;
        let (mut usage, mut last) = (Usage::default(), None::<Reply>);
        let mut attempts = 0;
        let error = loop {
            let reply = match self.ask(conversation.next_request(provider)?).await {
                Ok(reply) => reply,
                Err(error) if last.is_none() => return Err(error),
                Err(error) => {
                    match error.partial() {
                        Some(partial) => usage += &partial.usage,
                        None if error.may_be_billed() => usage += &Usage::unknown(),
                        None => {}
                    }
                    break error;
                }
            };
            attempts += 1;
            usage += &reply.usage;
            conversation.commit(&reply, provider)?;
            let found = match reply.cut_short() {
                _ if is_paused(&reply) => Err("the server paused the turn".to_owned()),
                Some(cut @ (CutShort::Stopped(_) | CutShort::NoStopReason)) => {
                    last = Some(reply);
                    break cut.into();
                }
                _ => self.expected.find(&reply, tool.as_deref()),
            };
            let problem = match found {
                Ok(value) => return Ok(Extracted { value, reply, usage }),
                Err(problem) => problem,
            };
            if !is_paused(&reply) || conversation.pending_calls().next().is_some() {
                conversation.reject_answer(&problem)?;
            }
            last = Some(reply);
            if attempts == self.attempts {
                let wanted = &self.expected.name;
                let problem =
                    format!("the model gave no valid {wanted} (attempts: {attempts}): {problem}");
                break Error::new(ErrorKind::Malformed, problem);
            }
        };
        let mut partial = error.partial().cloned().or(last.map(Reply::into_message));
        if let Some(partial) = &mut partial {
            (partial.usage, partial.stop_reason) = (usage, None);
        }
        Err(error.with_delivery(Delivery::Worked).with_partial(partial))
    }

    async fn ask(&mut self, request: &Request) -> Result<Reply, Error> {
        let Some(listener) = &mut self.on_event else { return self.client.send(request).await };
        let mut stream = self.client.stream(request).await?;
        while let Some(event) = stream.next().await? {
            listener(event);
        }
        stream.finish().await
    }
}

impl<'a, T: 'a> IntoFuture for Extract<'a, T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.with_reply().await?.value) })
    }
}

impl<T> fmt::Debug for Extract<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extract").field("attempts", &self.attempts).finish_non_exhaustive()
    }
}
