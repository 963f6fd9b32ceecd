//! POSTs to a URL that the operator gave. Such a URL is a credential, so no error names it.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Proxy, Url};

use super::Message;
use crate::cluster::root_cause;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A POST that was not accepted.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Undelivered {
    cause: String,
    /// When it is worth trying again, if at all.
    pub retry_after: Option<Duration>,
}

pub(crate) struct Endpoint {
    url: Url,
    proxy: Option<Url>,
    /// Made at first use, since loading the CA roots costs memory.
    client: OnceLock<Result<Client, String>>,
}

impl Endpoint {
    pub fn new(url: Url, proxy: Option<Url>) -> Self {
        Self { url, proxy, client: OnceLock::new() }
    }

    fn connect(&self) -> reqwest::Result<Client> {
        // Slack answers a wrong token with a redirect.
        let builder = Client::builder()
            .timeout(TIMEOUT)
            .redirect(Policy::none())
            .user_agent(concat!("reloader/", env!("CARGO_PKG_VERSION")));
        match &self.proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy.clone())?).build(),
            None => builder.build(),
        }
    }

    pub async fn post(&self, message: &Message) -> Result<(), Undelivered> {
        let describe = |error: reqwest::Error| root_cause(&error.without_url());
        let soon = Duration::from_secs(1);
        let client = self.client.get_or_init(|| self.connect().map_err(describe));
        let client = client.as_ref().map_err(|cause| Undelivered { cause: cause.clone(), retry_after: None })?;
        let request =
            client.post(self.url.clone()).header(CONTENT_TYPE, message.content_type).body(message.body.clone());
        // After a timeout the message may well have arrived.
        let response = request.send().await.map_err(|error| Undelivered {
            retry_after: (!error.is_timeout()).then_some(soon),
            cause: describe(error),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        let passing = status.is_server_error() || status.as_u16() == 429;
        Err(Undelivered {
            cause: format!("it answered HTTP {}", status.as_u16()),
            retry_after: passing.then(|| asked.unwrap_or(soon)),
        })
    }
}
