//! The HTTP server behind `Webhook` and `AzureEventGrid`: its limits, and the answer to a delivery.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::Outlet;
use super::credential::Credential;
use super::event_grid::EventGrid;
use super::listener::{self, Address, Memory};
use super::webhook::Webhook;
use crate::notifications::event::Event;
use crate::notifications::queue::{Outcome, Retry};
use crate::notifications::status::Health;

const MAX_BODY: usize = 2 << 20;
const MAX_HEADERS: usize = 32 << 10;
/// For the headers, and again for the body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Event Grid gives up after 30 s.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const LINGER: Duration = Duration::from_secs(2);
const CHECK_CREDENTIALS_EVERY: Duration = Duration::from_secs(30);

pub type Request = http::Request<Incoming>;

pub enum Endpoint {
    Webhook(Webhook),
    EventGrid(EventGrid),
}

/// An answer. As an error it is a refusal, and is counted as one.
pub struct Reply(Box<Response<Full<Bytes>>>);

impl Reply {
    pub fn empty(status: StatusCode) -> Self {
        let mut response = Response::default();
        *response.status_mut() = status;
        Self(Box::new(response))
    }

    pub fn text(status: StatusCode, text: &str) -> Self {
        Self::empty(status).body("text/plain; charset=utf-8", format!("{text}\n"))
    }

    pub fn body(mut self, content_type: &'static str, body: String) -> Self {
        *self.0.body_mut() = body.into();
        self.header(CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.headers_mut().append(name, value);
        self
    }

    /// Our own trouble. Event Grid never repeats a request that got a 4xx.
    pub fn unavailable(why: &str) -> Self {
        Self::text(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

pub struct Server<'a> {
    pub outlet: &'a Outlet,
    endpoint: &'a Endpoint,
    memory: Memory,
}

pub async fn run(address: &Address, endpoint: &Endpoint, outlet: &Outlet) {
    let listener = listener::bind(address, outlet).await;
    let server = Server { outlet, endpoint, memory: Memory::default() };
    let check = async {
        loop {
            server.check_credentials().await;
            sleep(CHECK_CREDENTIALS_EVERY).await;
        }
    };
    let accept = async { listener::accept(listener, outlet, &|stream| Box::pin(server.serve(stream))).await };
    tokio::join!(check, accept);
}

impl Server<'_> {
    fn credentials(&self) -> Vec<&Credential> {
        match self.endpoint {
            Endpoint::Webhook(webhook) => webhook.basic.iter().chain(&webhook.bearer).collect(),
            Endpoint::EventGrid(grid) => grid.secret.iter().collect(),
        }
    }

    /// Reads each credential as it is now, and reports one that cannot be read.
    pub async fn check_credentials(&self) {
        let mut health = Health::Listening;
        for credential in self.credentials() {
            if let Err(why) = credential.refresh(&self.outlet.context().api).await {
                health = Health::Refusing(why);
            }
        }
        self.outlet.set(health);
    }

    async fn serve(&self, mut stream: TcpStream) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(*self.answer(request).await.0) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEADERS).half_close(true);
        builder.serve_connection(TokioIo::new(&mut stream), service).await.ok();

        // Closing with a refused body unread would reset the connection, and the sender would never see why.
        let drain = async {
            let mut unread = vec![0; 16 << 10];
            stream.shutdown().await.ok();
            while stream.read(&mut unread).await.is_ok_and(|count| count > 0) {}
        };
        timeout(LINGER, drain).await.ok();
    }

    async fn answer(&self, request: Request) -> Reply {
        let answer = match self.endpoint {
            Endpoint::Webhook(webhook) => webhook.answer(request, self).await,
            Endpoint::EventGrid(grid) => grid.answer(request, self).await,
        };
        answer.unwrap_or_else(|refusal| {
            tracing::debug!("{}: refused a request with {}", self.outlet, refusal.0.status());
            self.outlet.count(match refusal.0.status() {
                StatusCode::BAD_REQUEST => "malformed",
                StatusCode::UNAUTHORIZED => "unauthorized",
                _ => "refused",
            });
            refusal
        })
    }

    pub async fn body(&self, request: Request) -> Result<Vec<u8>, Reply> {
        let too_large = || Reply::text(StatusCode::PAYLOAD_TOO_LARGE, "the body may have 2 MiB at most");
        let mut incoming = request.into_body();
        if incoming.size_hint().lower() > MAX_BODY as u64 {
            return Err(too_large());
        }
        let read = async {
            let (mut body, mut share) = (Vec::new(), self.memory.share());
            while let Some(frame) = incoming.frame().await {
                let frame = frame.map_err(|_| Reply::text(StatusCode::BAD_REQUEST, "the body is cut short"))?;
                body.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                if body.len() > MAX_BODY {
                    return Err(too_large());
                }
                if !share.hold(body.len()) {
                    return Err(Reply::unavailable("too many large requests at once"));
                }
            }
            Ok(body)
        };
        let late = |_| Reply::text(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 10 s");
        timeout(READ_TIMEOUT, read).await.map_err(late)?
    }

    /// Queues the events, and answers once they have been acted on.
    pub async fn deliver(&self, events: Vec<Event>, retry: Retry) -> Result<Reply, Reply> {
        let shutdown = &self.outlet.context().host.shutdown;
        let stopping = || Reply::unavailable("the controller is shutting down");
        if shutdown.is_cancelled() {
            return Err(stopping());
        }
        let _answering = self.outlet.context().writes.token();
        let tickets = self.outlet.served.queue.offer(&events, retry);
        let tickets = tickets.map_err(|_| Reply::unavailable("the queue, of 1024 events, has no room for these"))?;
        events.into_iter().for_each(|_| self.outlet.count("accepted"));
        let mut worst = Outcome::Done;
        let all = async {
            for mut ticket in tickets {
                worst = worst.max(ticket.outcome().await);
            }
        };
        let in_time = shutdown.run_until_cancelled(timeout(ANSWER_WITHIN, all)).await.ok_or_else(stopping)?.is_ok();
        Ok(match worst {
            Outcome::Failed => Reply::unavailable("not every object could be updated: see the Config's status"),
            Outcome::Done if in_time => Reply::empty(StatusCode::NO_CONTENT),
            Outcome::Done | Outcome::Retrying => Reply::empty(StatusCode::ACCEPTED),
        })
    }
}
