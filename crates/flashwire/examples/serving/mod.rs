//! How the examples that are servers start, and show themselves.

use std::error::Error;

use axum::Router;
use tokio::net::TcpListener;

/// Serves on a free port of loopback, and gives the base URL.
pub(crate) async fn start(app: Router) -> Result<String, Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

/// Goes on serving if `--serve` is among the arguments.
pub(crate) async fn stay(url: &str) {
    if std::env::args().any(|argument| argument == "--serve") {
        println!("Serving at {url}");
        std::future::pending().await
    }
}
