//! Connections: accepting them, timing them and closing them.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::routes::Gateway;
use crate::interrupts::Interrupts;
use crate::output::note;

/// Serves until a signal, and then until the replies under way have ended or another signal comes.
pub(super) async fn serve(listener: TcpListener, gateway: Gateway, mut interrupts: Interrupts) {
    let gateway = Arc::new(gateway);
    let stop = &gateway.stop;
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    _ = tokio::spawn(talk(socket, gateway.clone(), stop.subscribe()))
                }
                // Most likely there are no descriptors left, until some reply ends.
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = interrupts.first() => {}
    }
    drop(listener);
    stop.send_replace(());
    let cut_off = async {
        interrupts.settle().await;
        note("waiting for the replies under way; press Ctrl-C again to cut them off");
        interrupts.next().await;
    };
    tokio::select! {
        () = stop.closed() => {}
        () = cut_off => {}
    }
}

async fn talk(socket: TcpStream, gateway: Arc<Gateway>, mut stop: watch::Receiver<()>) {
    /// For a request's head, and so also for a connection to stay idle.
    const HEAD_PATIENCE: Duration = Duration::from_secs(30);
    /// A caller that takes nothing for so long would hold its upstream for ever.
    const WRITE_PATIENCE: Duration = Duration::from_secs(600);
    const LINGER: Duration = Duration::from_secs(5);
    /// A larger one is given back to the system after each request, and faulted in for the next.
    const BUFFER: usize = 64 << 10;

    // Events must not wait for one another, and a socket that refuses this still works.
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(WRITE_PATIENCE));
    let service = service_fn(move |request| {
        let gateway = gateway.clone();
        Box::pin(async move { Ok::<_, Infallible>(gateway.respond(request).await) })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(BUFFER);
    let mut connection = builder.serve_connection(TokioIo::new(Box::pin(socket)), service);
    let ended = tokio::select! {
        ended = poll_fn(|cx| connection.poll_without_shutdown(cx)) => Some(ended),
        _ = stop.changed() => None,
    };
    let Some(ended) = ended else {
        Pin::new(&mut connection).graceful_shutdown();
        return drop(connection.await);
    };
    drop(stop);
    let mut socket = connection.into_parts().io.into_inner();
    // Closing on a body that was refused unread would reset the connection, and hide the refusal.
    if ended.is_ok() && socket.shutdown().await.is_ok() {
        let _ = timeout(LINGER, io::copy(&mut socket, &mut io::sink())).await;
    }
}
