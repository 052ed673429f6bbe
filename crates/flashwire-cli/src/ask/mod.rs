mod prompt;
mod session;
mod view;

use std::cell::RefCell;
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use clap::Args;
use flashwire::protocol::StopReason;
use flashwire::{
    Client, Conversation, Effort, Error, ErrorKind, MINIMAX_M3_1_FLASH, Provider, Reply, Request,
};

use self::prompt::Prompt;
use self::session::Session;
use self::view::View;
use crate::connection::Connection;
use crate::output::{Result, Stdout, note_anomalies};

#[derive(Args)]
pub(crate) struct Ask {
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    settings: Settings,
    /// Go on with the conversation in this file, and save it there; its settings are kept too
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Print the whole reply as JSON, instead of streaming the answer
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Ask {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let client = self.connection.connect()?;
        let provider = client.provider();
        let session = self.session.as_deref().map(Session::open);
        let mut conversation = match session.as_ref().map(Session::load).transpose()?.flatten() {
            Some(saved) => saved,
            None => Conversation::new(provider.request(MINIMAX_M3_1_FLASH))?,
        };
        conversation.configure(|settings| self.settings.apply(settings, provider))?;
        let limits = provider.limits(&conversation.request().model);
        conversation.push_user(self.prompt.content(limits)?)?;

        if session.is_some() {
            out.outlive_reader();
        }
        let request = conversation.next_request(provider)?;
        let reply = if self.json {
            client.send(request).await?
        } else {
            watch(&client, request, out).await?
        };
        note_anomalies(reply.anomalies());
        // A reply that was cut before its first word is left out, so that the question can be repeated.
        if let Some(session) =
            session.filter(|_| reply.cut_short().is_none() || !reply.text().is_empty())
        {
            conversation.commit(&reply, provider)?;
            session
                .save(&conversation)
                .map_err(|error| error.with_partial(Some((*reply).clone())))?;
        }
        if self.json { out.line(&reply.to_json()) } else { expect_finished(&reply) }
    }
}

#[derive(Args)]
struct Settings {
    /// The system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The depth of reasoning [the model's default: max]
    #[arg(long, value_parser = ["low", "medium", "high", "xhigh", "max"])]
    effort: Option<String>,
    /// The most tokens to generate, reasoning included [default: 131072, or 8192 for other models]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The sampling temperature
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// The threshold of nucleus sampling
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// The model [default: MiniMax-M3.1-Flash]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

impl Settings {
    /// Lays the flags that were given over the settings so far.
    fn apply(&self, mut request: Request, provider: &Provider) -> Request {
        if let Some(model) = &self.model {
            if request.max_tokens == provider.request(&request.model).max_tokens {
                request.max_tokens = provider.request(model).max_tokens;
            }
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
}

/// Shows the reply as it arrives.
async fn watch(client: &Client, request: &Request, out: &mut Stdout) -> Result<Reply> {
    let view = RefCell::new(View::new(out));
    let mut reading = pin!(async {
        let mut stream = client.stream(request).await?;
        while let Some(event) = stream.next().await? {
            view.borrow_mut().show(&event)?;
        }
        Result::Ok(stream.finish().await?)
    });
    let mut ticks = tokio::time::interval(Duration::from_millis(125));
    let reply = poll_fn(|cx| {
        let Poll::Ready(reply) = reading.as_mut().poll(cx) else {
            while ticks.poll_tick(cx).is_ready() {}
            return view
                .borrow_mut()
                .wait()
                .map_or_else(|stop| Poll::Ready(Err(stop)), |()| Poll::Pending);
        };
        Poll::Ready(reply)
    })
    .await;
    let closed = view.borrow_mut().close();
    let reply = reply?;
    closed?;
    view.borrow().sum_up(&reply);
    Ok(reply)
}

fn expect_finished(reply: &Reply) -> Result {
    let Some(cut) = reply.cut_short() else { return Ok(()) };
    let error = match cut.reason() {
        Some(StopReason::MaxTokens) => Error::new(
            ErrorKind::Truncated,
            "the token budget ran out before the answer was finished; raise --max-tokens, or lower --effort",
        ),
        _ => cut.into(),
    };
    Err(error.into())
}
