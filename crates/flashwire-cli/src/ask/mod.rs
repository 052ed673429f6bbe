mod prompt;
mod view;

use std::cell::RefCell;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use clap::Args;
use flashwire::protocol::StopReason;
use flashwire::{
    Block, Client, Compaction, Conversation, Error, ErrorKind, Message, Reply, Request, Schema,
    Session,
};

use self::prompt::Prompt;
use self::view::{View, sum_up};
use crate::connection::Connection;
use crate::output::{Result, Stdout, note, note_anomalies};
use crate::settings::{Settings, default_model};

#[derive(Args)]
#[command(after_help = r#"Examples:
  flashwire ask --effort low "Why is the sky blue?"
  git diff | flashwire ask "Review this change"
  flashwire ask --file notes.md --session chat.json "What is still open?"
  flashwire ask --schema invoice.json --image scan.png "Read this invoice""#)]
pub(crate) struct Ask {
    /// Go on with the conversation in this file, and save it there; its settings are kept too
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// First shorten the session: clear its old results, or have the model summarise its older turns
    #[arg(long, requires = "session")]
    compact: bool,
    /// Print the whole reply as JSON, instead of streaming the answer
    #[arg(long, conflicts_with = "schema")]
    pub(crate) json: bool,
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    connection: Connection,
}

impl Ask {
    pub(crate) async fn run(self, out: &mut Stdout) -> Result {
        let client = self.connection.connect()?;
        let (provider, schema) = (client.provider(), self.settings.schema()?);
        // Before the lock, since whatever writes to stdin may be waiting for the same session.
        let text = self.prompt.text()?;
        let mut session = self.session.as_deref().map(lock).transpose()?;
        let mut conversation = match session.as_mut().map(Session::load).transpose()?.flatten() {
            Some(saved) => saved,
            None => Conversation::new(provider.request(&default_model()))?,
        };
        if let Some(model) =
            self.settings.model.as_ref().filter(|it| **it != conversation.request().model)
        {
            conversation.move_to(provider, model);
        }
        conversation.configure(|settings| self.settings.apply(settings))?;
        let limits = provider.limits(&conversation.request().model);
        let question = self.prompt.content(text, limits)?;
        if let Some(session) = session.as_mut().filter(|_| self.compact) {
            compact(&client, &mut conversation, session).await?;
        }
        conversation.push_user(question)?;

        if session.is_some() {
            out.outlive_reader();
        }
        let (request, started) = (conversation.next_request(provider)?, Instant::now());
        let has_tools = request.tools.is_some();
        let reply = match &schema {
            Some(schema) => extract(&client, request, schema, out).await,
            None if self.json => client.send(request).await.map(noted).map_err(Into::into),
            None => watch(&client, request, out).await.map(noted),
        };
        if !self.json {
            sum_up(&reply, started.elapsed());
        }
        let reply = reply?;
        // A reply with no word in it is left out, so that the question can be repeated.
        if let Some(session) = &mut session
            && (!reply.text().trim().is_empty() || (has_tools && reply.cut_short().is_none()))
        {
            conversation.commit(&reply, provider)?;
            session.save(&conversation).map_err(|error| error.with_partial(Some(reply.clone())))?;
        }
        if self.json { out.line(&reply.to_json()) } else { expect_answer(&reply) }
    }
}

async fn compact(
    client: &Client,
    conversation: &mut Conversation,
    session: &mut Session,
) -> Result {
    match client.compact(conversation, &Compaction::default()).await? {
        Some(done) => {
            // The summary is paid for, whatever becomes of the question.
            session.save(conversation)?;
            let (before, after) = (done.tokens_before, done.tokens_after);
            note(format_args!("the session was shortened from about {before} tokens to {after}"));
        }
        None => note("the session has no older turns to shorten"),
    }
    Ok(())
}

fn lock(path: &Path) -> Result<Session, Error> {
    if let Some(session) = Session::try_open(path)? {
        return Ok(session);
    }
    note(format_args!("waiting for another run to finish with {}", path.display()));
    Session::open(path)
}

fn noted(reply: Reply) -> Message {
    note_anomalies(reply.anomalies());
    reply.into_message()
}

/// Prints JSON that the schema accepts, and gives it as the text of a reply for the session.
async fn extract(
    client: &Client,
    request: &Request,
    schema: &Schema,
    out: &mut Stdout,
) -> Result<Message> {
    let found = client.extract_json(request, schema).with_reply().await?;
    out.line(found.value.as_str())?;
    out.flush()?;
    let mut reply = noted(found.reply);
    reply.content = vec![Block::text(found.value.as_str())];
    (reply.stop_reason, reply.usage) = (Some(StopReason::EndTurn), found.usage);
    Ok(reply)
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
    Ok(reply)
}

fn expect_answer(reply: &Message) -> Result {
    let Some(cut) = reply.cut_short() else {
        if reply.text().trim().is_empty() {
            let problem =
                "the reply is no answer: it only calls a tool, and `ask` has none; ask again";
            return Err(Error::new(ErrorKind::Truncated, problem).into());
        }
        return Ok(());
    };
    let error = match cut.reason() {
        Some(StopReason::MaxTokens) => Error::new(
            ErrorKind::Truncated,
            "the token budget ran out before the answer was finished; raise --max-tokens, or lower --effort",
        ),
        _ => cut.into(),
    };
    Err(error.into())
}
