//! The client's side of SOCKS5 (RFC 1928), with user name and password (RFC 1929).
//!
//! hyper-util has one too, but it resolves names on the runtime's thread, and its errors do not
//! tell refused credentials from a passing failure.

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::lookup_host;

use super::Proxy;
use crate::Error;
use crate::origin::Origin;
use crate::socket::Socket;

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone)]
pub(crate) struct Socks5 {
    /// The message that carries the credentials.
    login: Option<Vec<u8>>,
    resolves_locally: bool,
}

impl Socks5 {
    pub(super) fn new(
        credentials: Option<(&str, &str)>,
        resolves_locally: bool,
    ) -> Result<Self, &'static str> {
        let login = credentials.map(|(user, password)| {
            let fields = counted(user).zip(counted(password));
            let (user, password) = fields.ok_or("its user name or password is over 255 bytes")?;
            Ok([vec![LOGIN_VERSION], user, password].concat())
        });
        Ok(Self { login: login.transpose()?, resolves_locally })
    }

    pub(crate) async fn tunnel(
        &self,
        mut socket: Socket,
        proxy: &Proxy,
        origin: &Origin,
    ) -> Result<Socket, Error> {
        let failed = |error: io::Error| {
            use io::ErrorKind::{InvalidData, InvalidInput, PermissionDenied};
            let lasting = matches!(error.kind(), InvalidData | InvalidInput | PermissionDenied);
            proxy.no_tunnel(origin).transient(!lasting).caused_by(error)
        };
        if !self.log_in(&mut socket).await.map_err(failed)? {
            return Err(proxy.refused_credentials());
        }
        self.connect(&mut socket, origin).await.map_err(failed)?;
        Ok(socket)
    }

    /// Returns whether the proxy lets us in.
    async fn log_in(&self, socket: &mut Socket) -> io::Result<bool> {
        let greeting: &[u8] = match self.login {
            Some(_) => &[VERSION, 2, NO_LOGIN, PASSWORD_LOGIN],
            None => &[VERSION, 1, NO_LOGIN],
        };
        match (ask(socket, greeting).await?, &self.login) {
            ([VERSION, PASSWORD_LOGIN], Some(login)) => {
                Ok(matches!(ask(socket, login).await?, [_, 0]))
            }
            ([VERSION, method], _) => Ok(method == NO_LOGIN),
            _ => Err(not_socks()),
        }
    }

    async fn connect(&self, socket: &mut Socket, origin: &Origin) -> io::Result<()> {
        let address = self.address(origin).await?;
        let request = [&[VERSION, CONNECT, 0], &address[..], &origin.port().to_be_bytes()].concat();
        let address_length = match ask(socket, &request).await? {
            [VERSION, 0, _, IPV4] => 4,
            [VERSION, 0, _, IPV6] => 16,
            [VERSION, 0, _, NAME] => socket.read_u8().await?.into(),
            [VERSION, code @ 1..=255, ..] => return Err(refusal(code)),
            _ => return Err(not_socks()),
        };
        let mut bound_address_and_port = vec![0; address_length + 2];
        socket.read_exact(&mut bound_address_and_port).await.map(drop)
    }

    async fn address(&self, origin: &Origin) -> io::Result<Vec<u8>> {
        let mut address = origin.host().parse::<IpAddr>().ok();
        if address.is_none() && self.resolves_locally {
            // Only one address can be named, and more proxies can reach IPv4.
            let found = lookup_host((origin.host(), origin.port())).await?;
            address = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
        }
        Ok(match address {
            Some(IpAddr::V4(address)) => [&[IPV4], &address.octets()[..]].concat(),
            Some(IpAddr::V6(address)) => [&[IPV6], &address.octets()[..]].concat(),
            None => {
                [vec![NAME], counted(origin.host()).ok_or(io::ErrorKind::InvalidInput)?].concat()
            }
        })
    }
}

async fn ask<const N: usize>(socket: &mut Socket, message: &[u8]) -> io::Result<[u8; N]> {
    let mut answer = [0; N];
    socket.write_all(message).await?;
    socket.read_exact(&mut answer).await?;
    Ok(answer)
}

/// `text` after its length in one byte, if that fits.
fn counted(text: &str) -> Option<Vec<u8>> {
    Some([&[u8::try_from(text.len()).ok()?], text.as_bytes()].concat())
}

fn refusal(code: u8) -> io::Error {
    match code {
        2 => io::Error::new(io::ErrorKind::PermissionDenied, "its rules forbid the connection"),
        3 => io::ErrorKind::NetworkUnreachable.into(),
        4 => io::ErrorKind::HostUnreachable.into(),
        5 => io::ErrorKind::ConnectionRefused.into(),
        6 => io::ErrorKind::TimedOut.into(),
        _ => io::Error::other(format!("it answered with SOCKS error {code}")),
    }
}

fn not_socks() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its answer is not SOCKS5")
}
