use std::io;
use std::time::Duration;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows;

/// Ctrl-C, and the signals of a service manager and of a terminal that closes.
pub(crate) struct Interrupts {
    #[cfg(unix)]
    deliberate: [Signal; 2],
    #[cfg(unix)]
    hangup: Option<Signal>,
    #[cfg(windows)]
    events: (windows::CtrlC, windows::CtrlBreak, windows::CtrlClose),
}

impl Interrupts {
    /// Waits for the first signal of any kind.
    pub(crate) async fn first(&mut self) {
        self.next().await;
        // A terminal that closes sends several hang-ups, and none means that anyone is in a hurry.
        #[cfg(unix)]
        drop(self.hangup.take());
    }

    /// Lets the first signal's copies pass: `timeout` signals both the process and its group.
    pub(crate) async fn settle(&mut self) {
        let ignore_all = async {
            loop {
                self.next().await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_millis(200), ignore_all).await;
    }
}

#[cfg(unix)]
impl Interrupts {
    pub(crate) fn new() -> io::Result<Self> {
        // Once this is handled, a limit on file size fails a write as a full disk does, and kills nothing.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let deliberate = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        // Under nohup, a job is meant to outlive its terminal.
        let hangup =
            (!is_ignored(libc::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { deliberate, hangup })
    }

    pub(crate) async fn next(&mut self) {
        use std::task::Poll;

        std::future::poll_fn(|cx| {
            let mut signals = self.deliberate.iter_mut().chain(&mut self.hangup);
            if signals.any(|it| it.poll_recv(cx).is_ready()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

#[cfg(windows)]
impl Interrupts {
    /// The listeners are made once, so that an event between two waits is not lost.
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { events: (windows::ctrl_c()?, windows::ctrl_break()?, windows::ctrl_close()?) })
    }

    pub(crate) async fn next(&mut self) {
        let (interrupt, stop, close) = &mut self.events;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = stop.recv() => {}
            _ = close.recv() => {}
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
