//! The server's process: a blocking thread for each connection, and just enough HTTP/1.1.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::{process, thread};

use anyhow::Result;
use nix::sys::socket::{Backlog, listen};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::identity;
use super::play::{Play, Player};

/// Prints its port, then serves plain HTTP and TLS on it until stdin closes.
pub fn serve(play: Play) -> Result<()> {
    let (player, tls) = (Arc::new(Player::new(play)), Arc::new(identity::server_config()?));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listen(&listener, Backlog::MAXALLOWABLE)?;
    println!("{}", listener.local_addr()?.port());
    thread::spawn(|| {
        _ = io::stdin().read(&mut [0]);
        process::exit(0)
    });
    loop {
        let (socket, player, tls) = (listener.accept()?.0, player.clone(), tls.clone());
        // A failure closes the connection, which the client's own check reports.
        thread::spawn(move || connection(socket, &player, tls));
    }
}

fn connection(socket: TcpStream, player: &Player, tls: Arc<ServerConfig>) -> Result<()> {
    const TLS_HANDSHAKE: u8 = 22;
    socket.set_nodelay(true)?;
    let mut first = [0];
    socket.peek(&mut first)?;
    match first {
        [TLS_HANDSHAKE] => requests(StreamOwned::new(ServerConnection::new(tls)?, socket), player),
        _ => requests(socket, player),
    }
}

fn requests(socket: impl Read + Write, player: &Player) -> Result<()> {
    let mut socket = BufReader::with_capacity(64 << 10, socket);
    let (mut line, mut length) = (String::new(), 0);
    while socket.read_line(&mut line)? > 0 {
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse()?;
            }
            None if line == "\r\n" => {
                let received = io::copy(&mut socket.by_ref().take(length), &mut io::sink())?;
                player.answer(received, socket.get_mut())?;
            }
            _ => {}
        }
        line.clear();
    }
    Ok(())
}
