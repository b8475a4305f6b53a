//! Accepts connections, and closes them without losing an answer.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::shutdown::Shutdown;

/// For a request's head, and again for its body, which holds a place in the queue while it arrives.
pub const ARRIVAL_TIME: Duration = Duration::from_secs(30);
/// For the last answers to leave, when the server stops.
const CLOSING_TIME: Duration = Duration::from_secs(3);
/// After a failure to accept, which may be a lack of file descriptors.
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// Closing a socket on a client that is still sending resets it, and the client loses its answer. So this much of a
/// refused body is read and dropped.
const LINGER_BYTES: u64 = 256 << 20;
const LINGER_TIME: Duration = Duration::from_secs(3);

/// Returns when the server stops, with every connection closed.
pub async fn accept(listener: TcpListener, router: Router, shutdown: Shutdown) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = shutdown.unless_begun(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => drop(connections.spawn(serve(socket, router.clone(), shutdown.clone()))),
            Err(_) => sleep(RETRY_DELAY).await,
        }
        while connections.try_join_next().is_some() {}
    }
    drop(listener);
    let _ = timeout(CLOSING_TIME, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(mut socket: TcpStream, router: Router, shutdown: Shutdown) {
    let _ = socket.set_nodelay(true);
    if answer(&mut socket, router, &shutdown).await.is_ok() {
        let mut unread = socket.take(LINGER_BYTES);
        let mut sink = tokio::io::sink();
        shutdown.unless_begun(timeout(LINGER_TIME, tokio::io::copy(&mut unread, &mut sink))).await;
    }
}

/// Answers requests until one side ends the connection.
async fn answer(socket: &mut TcpStream, router: Router, shutdown: &Shutdown) -> hyper::Result<()> {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(ARRIVAL_TIME);
    let mut connection = pin!(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    if let Some(result) = shutdown.unless_begun(connection.as_mut()).await {
        return result;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}
