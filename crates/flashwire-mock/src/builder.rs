//! The settings of a server.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use crate::connection::Acceptor;
use crate::lock;
use crate::rate::{Bucket, Random, Window};
use crate::recording::Recording;
use crate::{Mock, Received, Reply};

impl Mock {
    /// Starts a server that makes up an answer to each request, on a free port.
    ///
    /// # Errors
    ///
    /// Fails if the system gives no port or no thread.
    pub fn start() -> io::Result<Self> {
        Self::builder().start()
    }

    /// A server to be given a script or other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

/// The script and the settings of a [`Mock`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    port: u16,
    acceptor: Acceptor,
    #[cfg(feature = "tls")]
    certified_names: Option<Vec<String>>,
}

impl Builder {
    /// Adds a reply to the script. Each Messages request that passes the checks takes the next one.
    pub fn reply(self, reply: impl Into<Reply>) -> Self {
        self.script([reply.into()])
    }

    /// Adds several replies to the script.
    pub fn script(self, replies: impl IntoIterator<Item = Reply>) -> Self {
        lock(&self.acceptor.service.script).extend(replies);
        self
    }

    /// Has `respond` answer the Messages requests that find the script empty.
    ///
    /// It runs on the server's only thread, so wait with [`Reply::delay`] and not in the function.
    pub fn respond(mut self, respond: impl FnMut(&Received) -> Reply + Send + 'static) -> Self {
        self.acceptor.service.respond = Some(Mutex::new(Box::new(respond)));
        self
    }

    /// Fails any request that has no reply in the script, a route or a recording with a 400, instead
    /// of making one up. [`Mock::unexpected_count`] counts those.
    pub fn strict(mut self) -> Self {
        self.acceptor.service.is_strict = true;
        self
    }

    /// Answers from a folder that Flashwire's `Recorder` wrote, and is [`strict`](Self::strict).
    ///
    /// A request matches by its path and its JSON, whatever the order of the members. One that was
    /// recorded several times gets those replies in order, and then the last again.
    ///
    /// # Errors
    ///
    /// Fails, naming the file, if the folder has no exchange or one that cannot be read.
    pub fn replay(mut self, folder: impl AsRef<Path>) -> io::Result<Self> {
        self.acceptor.service.recording = Mutex::new(Recording::read(folder.as_ref())?);
        Ok(self.strict())
    }

    /// Answers every request for `path`, such as `/v1/credits`, with `reply`.
    pub fn route(mut self, path: impl Into<String>, reply: impl Into<Reply>) -> Self {
        self.acceptor.service.routes.insert(path.into(), reply.into());
        self
    }

    /// Demands this key, as a Bearer token or in `x-api-key`, and answers 401 without it.
    ///
    /// By default any key that is not empty is taken, and so is a request with none.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.acceptor.service.key = Some(key.into());
        self
    }

    /// Listens on this port in place of a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Sets whether requests are kept for [`Mock::requests`], as they are by default.
    ///
    /// A server that keeps none does not grow, however long it runs.
    pub fn record(mut self, record: bool) -> Self {
        self.acceptor.service.forgetful = !record;
        self
    }

    /// Takes `per_second` requests a second, and answers 429 to the rest.
    ///
    /// After a quiet second, that many may come at once.
    pub fn rate_limit(self, per_second: u32) -> Self {
        lock(&self.acceptor.service.limiter).bucket = Some(Bucket::new(per_second));
        self
    }

    /// Takes `requests` in each window of this `length`, and answers 429 to the rest.
    ///
    /// A window opens with the first request after the one before has closed.
    pub fn window(self, requests: u32, length: Duration) -> Self {
        lock(&self.acceptor.service.limiter).window = Some(Window::new(requests, length));
        self
    }

    /// Answers 429 while this many requests are under way. [`Reply::delay`] makes them last.
    pub fn max_in_flight(self, requests: usize) -> Self {
        lock(&self.acceptor.service.limiter).max_in_flight = Some(requests);
        self
    }

    /// Answers this `share` of the requests, from 0 to 1, with `status`, however slowly they come.
    ///
    /// The same `seed` refuses the same places in the order of arrival.
    pub fn refuse_at_random(self, share: f64, status: u16, seed: u64) -> Self {
        let dice = fastrand::Rng::with_seed(seed);
        lock(&self.acceptor.service.limiter).random = Some(Random { share, status, dice });
        self
    }

    /// Has the refusals of the limits, and the random ones, carry `retry-after`, rounded up to whole seconds.
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.acceptor.service.retry_after = Some(wait);
        self
    }

    /// Closes a connection that has had no request in progress for this long.
    pub fn close_idle_after(mut self, idle: Duration) -> Self {
        self.acceptor.idle_limit = Some(idle);
        self
    }

    /// Speaks TLS, with a certificate for `127.0.0.1` and `localhost` that [`Mock::ca_pem`] signed.
    #[cfg(feature = "tls")]
    pub fn tls(mut self) -> Self {
        self.certified_names.get_or_insert_with(|| vec!["127.0.0.1".into(), "localhost".into()]);
        self
    }

    /// Speaks TLS with a certificate for `name` alone, to see that a client refuses a wrong name.
    #[cfg(feature = "tls")]
    pub fn tls_for(self, name: impl Into<String>) -> Self {
        Self { certified_names: Some(vec![name.into()]), ..self }
    }

    /// Speaks TLS, and offers HTTP/2 beside HTTP/1.1, with at most `max_streams` on a connection.
    #[cfg(feature = "tls")]
    pub fn http2(mut self, max_streams: u32) -> Self {
        self.acceptor.http2_streams = Some(max_streams);
        self.tls()
    }

    /// Starts the server, which is listening by the time that this returns.
    ///
    /// # Errors
    ///
    /// Fails if the port is taken, if the system gives no thread, or if a name cannot go in a
    /// certificate.
    pub fn start(self) -> io::Result<Mock> {
        let acceptor = self.acceptor;
        #[cfg(feature = "tls")]
        let acceptor = {
            let http2 = acceptor.http2_streams.is_some();
            let tls = self.certified_names.map(|names| crate::tls::Tls::new(names, http2));
            Acceptor { tls: tls.transpose().map_err(io::Error::other)?, ..acceptor }
        };
        Mock::spawn(self.port, acceptor)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("port", &self.port).finish_non_exhaustive()
    }
}
