//! Accepts connections, and closes those that say nothing.

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;

use super::intake::ARRIVAL_TIME;

pub async fn accept(listener: std::net::TcpListener, router: Router) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    let (mut listener, mut http) = (tokio::net::TcpListener::from_std(listener)?, http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(ARRIVAL_TIME);
    loop {
        // Unlike the listener's own, this one waits out a lack of file descriptors.
        let (connection, _) = Listener::accept(&mut listener).await;
        let _ = connection.set_nodelay(true);
        tokio::spawn(
            http.serve_connection(TokioIo::new(connection), TowerToHyperService::new(router.clone())),
        );
    }
}
