//! nginx and tinyproxy on loopback, for as long as they are needed.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

pub(super) struct Servers {
    pub(super) nginx_url: String,
    pub(super) certificate: String,
    pub(super) proxy_port: u16,
    _running: [Running; 2],
    folder: TempDir,
}

impl Servers {
    pub(super) fn start(mock_url: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [nginx_port, proxy_port] = free_ports()?;
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let fill = |template: &str| {
            let ports = template.replace("NGINX_PORT", &nginx_port.to_string());
            ports.replace("PROXY_PORT", &proxy_port.to_string()).replace("MOCK_URL", mock_url)
        };
        for (name, content) in [
            ("server.pem", identity.cert.pem()),
            ("server.key", identity.signing_key.serialize_pem()),
            ("nginx.conf", fill(include_str!("../../interop/nginx.conf"))),
            ("tinyproxy.conf", fill(include_str!("../../interop/tinyproxy.conf"))),
        ] {
            fs::write(folder.path().join(name), content)?;
        }
        let mut nginx = Command::new("nginx");
        nginx.args(["-e", "error.log", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut tinyproxy = Command::new("tinyproxy");
        tinyproxy.args(["-d", "-c"]).arg(folder.path().join("tinyproxy.conf"));
        Ok(Self {
            nginx_url: format!("https://localhost:{nginx_port}"),
            certificate: identity.cert.pem(),
            proxy_port,
            _running: [Running::on(nginx_port, nginx)?, Running::on(proxy_port, tinyproxy)?],
            folder,
        })
    }

    /// The versions of HTTP that nginx has logged since the last call.
    pub(super) fn take_protocols(&self) -> Result<Vec<String>> {
        let log = self.folder.path().join("access.log");
        let protocols = fs::read_to_string(&log)?.lines().map(str::to_owned).collect();
        fs::write(log, "")?;
        Ok(protocols)
    }
}

struct Running(Child);

impl Running {
    fn on(port: u16, mut command: Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let running = Self(
            command.spawn().with_context(|| format!("cannot start {name}; is it installed?"))?,
        );
        for _ in 0..500 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(running);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        bail!("{name} does not listen on port {port}")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn free_ports() -> Result<[u16; 2]> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port()])
}
