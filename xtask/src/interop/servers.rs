//! nginx, HAProxy and tinyproxy on loopback, for as long as they are needed.

use std::collections::HashMap;
use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flashwire::transport::{Builder, Transport};
use tempfile::TempDir;

use crate::shell::command;

pub(super) struct Servers {
    ports: HashMap<&'static str, u16>,
    certificate: String,
    _running: [Running; 3],
    folder: TempDir,
}

impl Servers {
    /// Starts them in front of the `mock`, and of a server that is `closing` after each reply.
    pub(super) fn start(mock: SocketAddr, closing: SocketAddr) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let ports = free_ports()?;
        let fill = |template: &str| {
            let mut text = template.replace("MOCK_ADDRESS", &mock.to_string());
            for (name, port) in &ports {
                text = text.replace(&format!("{name}_PORT"), &port.to_string());
            }
            text.replace("CLOSING_ADDRESS", &closing.to_string())
        };
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let certificate = identity.cert.pem();
        for (name, content) in [
            ("identity.pem", certificate.clone() + &identity.signing_key.serialize_pem()),
            ("nginx.conf", fill(include_str!("../../interop/nginx.conf"))),
            ("haproxy.cfg", fill(include_str!("../../interop/haproxy.cfg"))),
            ("tinyproxy.conf", fill(include_str!("../../interop/tinyproxy.conf"))),
        ] {
            fs::write(folder.path().join(name), content)?;
        }
        let start = |port, program, words| {
            Running::on(ports[port], command(program, words).current_dir(folder.path()))
        };
        let running = [
            start("NGINX_HTTPS", "nginx", "-e error.log -c nginx.conf -p .")?,
            start("CLOSING_TLS", "haproxy", "-q -db -f haproxy.cfg")?,
            start("TINYPROXY", "tinyproxy", "-d -c tinyproxy.conf")?,
        ];
        Ok(Self { ports, certificate, _running: running, folder })
    }

    /// The URL of one of the [`PORTS`].
    pub(super) fn url(&self, name: &str) -> String {
        if name.ends_with("HTTPS") || name.ends_with("TLS") {
            format!("https://localhost:{}", self.ports[name])
        } else {
            format!("http://127.0.0.1:{}", self.ports[name])
        }
    }

    pub(super) fn proxy_url(&self, password: &str) -> String {
        format!("http://flash:{password}@127.0.0.1:{}", self.ports["TINYPROXY"])
    }

    /// A transport that trusts them.
    pub(super) fn transport(&self) -> Builder {
        Transport::builder().no_proxy().root_certificates_pem(&self.certificate)
    }

    /// The versions of HTTP that nginx has logged since the last call.
    pub(super) fn take_protocols(&self) -> Result<Vec<String>> {
        let log = self.folder.path().join("access.log");
        let protocols = fs::read_to_string(&log)?.lines().map(str::to_owned).collect();
        fs::write(log, "")?;
        Ok(protocols)
    }
}

/// A process that ends when this is dropped.
pub(super) struct Running(pub(super) Child);

impl Running {
    fn on(port: u16, command: &mut Command) -> Result<Self> {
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

fn free_ports() -> Result<HashMap<&'static str, u16>> {
    // All are bound at once, so that no two are the same.
    let listeners = PORTS.map(|name| (name, TcpListener::bind("127.0.0.1:0")));
    listeners
        .into_iter()
        .map(|(name, listener)| Ok((name, listener?.local_addr()?.port())))
        .collect()
}

const PORTS: [&str; 8] = [
    "NGINX_HTTP",
    "NGINX_HTTPS",
    "HAPROXY_HTTP",
    "HAPROXY_HTTPS",
    "HAPROXY_TCP",
    "HAPROXY_TLS",
    "CLOSING_TLS",
    "TINYPROXY",
];
