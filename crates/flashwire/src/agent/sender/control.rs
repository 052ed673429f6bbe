//! Reaching a run from outside.

use std::future::poll_fn;
use std::mem;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use flashwire_protocol::{Content, ErrorKind};
use futures_util::task::AtomicWaker;

use crate::Error;
use crate::agent::conversation::spoken;

/// Interrupts and steers a [`Run`](crate::Run) from any task or thread. Clones share the run.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, mut conversation: flashwire::Conversation, tools: flashwire::Tools) -> Result<(), flashwire::Error> {
/// let run = client.run(&mut conversation, &tools);
/// let control = run.control();
/// tokio::spawn(async move {
///     control.steer("Also update the changelog.")?;
///     tokio::time::sleep(std::time::Duration::from_secs(60)).await;
///     control.interrupt();
///     Ok::<_, flashwire::Error>(())
/// });
/// let outcome = run.await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Control(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    is_interrupted: AtomicBool,
    waker: AtomicWaker,
    inbox: Mutex<Inbox>,
}

#[derive(Debug, Default)]
struct Inbox {
    said: Vec<Content>,
    is_closed: bool,
}

impl Control {
    /// Ends the run at once, with [`Outcome::Interrupted`](crate::Outcome::Interrupted).
    ///
    /// A reply that is arriving keeps its text so far, and none of its calls is run. A call that is
    /// running is dropped, and gets an error result. One that has not started stays pending.
    pub fn interrupt(&self) {
        self.0.is_interrupted.store(true, SeqCst);
        self.0.waker.wake();
    }

    /// Says something to the model without stopping it. It goes with the next request, after any
    /// results, and the run does not finish before the model has seen it. If the run stops for
    /// another reason, the words are in the conversation.
    ///
    /// # Errors
    ///
    /// Fails with `misuse` if the run has ended, and otherwise as
    /// [`Conversation::push_user`](crate::Conversation::push_user) does.
    pub fn steer(&self, content: impl Into<Content>) -> Result<(), Error> {
        let content = spoken(content.into())?;
        let mut inbox = self.inbox();
        if inbox.is_closed {
            let problem = "the run has ended: add the words with `push_user`, and run again";
            return Err(Error::new(ErrorKind::Misuse, problem));
        }
        inbox.said.push(content);
        Ok(())
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.0.is_interrupted.load(SeqCst)
    }

    /// Fails with `cancelled` if the run is interrupted before `future` is done.
    pub(crate) async fn unless_interrupted<F: Future>(
        &self,
        future: F,
    ) -> Result<F::Output, Error> {
        let mut future = pin!(future);
        poll_fn(|cx| {
            self.0.waker.register(cx.waker());
            if self.is_interrupted() {
                return Poll::Ready(Err(interrupted()));
            }
            future.as_mut().poll(cx).map(Ok)
        })
        .await
    }

    pub(crate) fn take_said(&self) -> Vec<Content> {
        mem::take(&mut self.inbox().said)
    }

    pub(crate) fn open(&self) {
        self.inbox().is_closed = false;
    }

    /// Takes no more words, unless some are waiting and the run `can_go_on` for them.
    pub(crate) fn close(&self, can_go_on: bool) -> bool {
        let mut inbox = self.inbox();
        inbox.is_closed = inbox.said.is_empty() || !can_go_on;
        if inbox.is_closed {
            self.0.is_interrupted.store(false, SeqCst);
        }
        inbox.is_closed
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.0.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was interrupted before the model had finished")
}
