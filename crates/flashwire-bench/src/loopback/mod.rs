//! The server that the clients talk to, in a process of its own so that its CPU time is not theirs.

pub mod identity;
mod play;
pub mod server;

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

pub use self::play::{ANSWER, Play, text_script};

/// Has this process and its children trust the server, ignore proxies, and open thousands of sockets.
///
/// # Safety
///
/// It changes the environment, so no other thread may be running.
pub unsafe fn prepare() -> Result<TempDir> {
    let folder = TempDir::new()?;
    let roots = identity::create(&folder)?;
    let names = env::vars_os().map(|(name, _)| name);
    let proxies = names.filter(|name| name.to_string_lossy().to_lowercase().ends_with("_proxy"));
    // SAFETY: the caller's promise.
    unsafe {
        proxies.for_each(|name| env::remove_var(name));
        env::remove_var("SSL_CERT_DIR");
        env::set_var(identity::ROOTS, roots);
    }
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    Ok(folder)
}

pub struct Server {
    process: Child,
    port: u16,
}

impl Server {
    pub fn start(play: Play) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--serve", &serde_json::to_string(&play)?]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let port = process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        Ok(Self { port: port.context("the server did not start")??.parse()?, process })
    }

    pub fn url(&self, tls: bool) -> String {
        format!("{}://127.0.0.1:{}", if tls { "https" } else { "http" }, self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin, at which it exits. So it also goes if this process is killed.
        _ = self.process.wait();
    }
}
