use std::io;
#[cfg(unix)]
use std::task::{Context, Poll};

/// Ctrl-C, and on Unix also the signals of a service manager and of a terminal that closes.
pub(crate) struct Interrupts {
    #[cfg(unix)]
    signals: Vec<tokio::signal::unix::Signal>,
}

#[cfg(unix)]
impl Interrupts {
    pub(crate) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        // Once this is handled, a limit on file size fails a write as a full disk does, and kills nothing.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // Under nohup, a job is meant to outlive its terminal.
        if !is_ignored(libc::SIGHUP) {
            kinds.push(SignalKind::hangup());
        }
        Ok(Self { signals: kinds.into_iter().map(signal).collect::<io::Result<_>>()? })
    }

    pub(crate) async fn next(&mut self) {
        let mut any =
            |cx: &mut Context<'_>| self.signals.iter_mut().any(|it| it.poll_recv(cx).is_ready());
        std::future::poll_fn(|cx| if any(cx) { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

#[cfg(not(unix))]
impl Interrupts {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(crate) async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe call reads a signal's disposition")]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
