use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use crate::lock;

/// Polls in a row before the task goes to the back of the runtime's queue.
const ROUNDS: usize = 3;

/// Polls futures that wake each other, without those wakes reaching the runtime.
///
/// hyper's connection and its channels expect to live in different tasks. In one task, each message
/// between them would wake the task that is already running, which can cost a system call.
pub(super) struct LocalWaker {
    shared: Arc<Shared>,
    waker: Waker,
}

impl LocalWaker {
    pub(super) fn new() -> Self {
        let shared = Arc::new(Shared(Mutex::new(State::Polling)));
        Self { waker: shared.clone().into(), shared }
    }

    /// Calls `poll` until it is ready, or is pending with no wake outstanding.
    ///
    /// Wakes are dropped once it is ready, so `poll` must poll all of its futures every time.
    pub(super) fn drive<T>(
        &self,
        cx: &Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        for _ in 0..ROUNDS {
            *lock(&self.shared.0) = State::Polling;
            if let ready @ Poll::Ready(_) = poll(&mut Context::from_waker(&self.waker)) {
                return ready;
            }
            let mut state = lock(&self.shared.0);
            if matches!(*state, State::Polling) {
                *state = State::Waiting(cx.waker().clone());
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

struct Shared(Mutex<State>);

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let state = std::mem::replace(&mut *lock(&self.0), State::Woken);
        if let State::Waiting(task) = state {
            task.wake();
        }
    }
}

enum State {
    Polling,
    Woken,
    Waiting(Waker),
}
