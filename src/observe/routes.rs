//! Serves `/metrics`, `/live` and `/ready`.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Metrics;
use crate::config::Address;

const MAX_CONNECTIONS: usize = 128;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// What a route asks of the loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Question {
    Ready,
    /// It is also to set the gauges.
    Metrics,
}

/// A question, answered with what the controller still waits for before it is ready.
pub(crate) type Probe = (Question, oneshot::Sender<Vec<String>>);

/// Listens, and serves until the process ends.
pub(crate) async fn serve(address: &Address, metrics: Arc<Metrics>, probes: mpsc::Sender<Probe>) -> io::Result<()> {
    let listener = match &*address.host {
        "" => match TcpListener::bind(("::", address.port)).await {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                TcpListener::bind(("0.0.0.0", address.port)).await?
            }
            both => both?,
        },
        host => TcpListener::bind((host, address.port)).await?,
    };
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(permit) = room.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (metrics, probes) = (metrics.clone(), probes.clone());
            tokio::spawn(async move {
                let service = service_fn(|request| answer(request.uri().path().to_owned(), &metrics, &probes));
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new())
                    .header_read_timeout(HEADER_TIMEOUT)
                    .keep_alive(false)
                    .max_buf_size(16 << 10);
                timeout(CONNECTION_TIMEOUT, http.serve_connection(TokioIo::new(stream), service)).await.ok();
                drop(permit);
            });
        }
    });
    Ok(())
}

async fn answer(path: String, metrics: &Metrics, probes: &mpsc::Sender<Probe>) -> Result<Response<String>, Infallible> {
    let ask = async |question| {
        let (answer, awaited) = oneshot::channel();
        probes.send((question, answer)).await.ok();
        awaited.await.unwrap_or_else(|_| vec!["nothing: it is stopping".into()])
    };
    let (status, body) = match &*path {
        "/live" | "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/ready" | "/readyz" => match ask(Question::Ready).await {
            awaited if awaited.is_empty() => (StatusCode::OK, "ok\n".into()),
            awaited => {
                (StatusCode::SERVICE_UNAVAILABLE, awaited.iter().map(|it| format!("waiting for {it}\n")).collect())
            }
        },
        "/metrics" => {
            ask(Question::Metrics).await;
            (StatusCode::OK, metrics.render())
        }
        _ => (StatusCode::NOT_FOUND, "the routes are /metrics, /live and /ready\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    Ok(response)
}
