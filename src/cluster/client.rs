//! Builds kube's client over connections whose buffers stay small.

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

use super::pinned;

/// By default a long list grows a connection's buffer to half a MiB, which the watch that follows keeps for good.
const BUFFER_BYTES: usize = 64 << 10;

/// A client that never retries by itself. Through a proxy it is kube's own, which knows how to tunnel.
pub(crate) fn client(mut config: kube::Config) -> Result<kube::Client, BoxError> {
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return Ok(config.try_into()?);
    }

    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let mut tls = config.rustls_client_config()?;
    if !config.accept_invalid_certs {
        pinned::allow(&mut tls, config.root_cert.as_deref().unwrap_or_default(), &name)?;
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let mut connector = TimeoutConnector::new(
        HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .with_server_name_resolver(FixedServerNameResolver::new(name))
            .enable_http1()
            .wrap_connector(tcp),
    );
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);

    let mut http = hyper_util::client::legacy::Builder::new(TokioExecutor::new());
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.pool_timer(TokioTimer::new()).http1_max_buf_size(BUFFER_BYTES).build(connector));
    Ok(kube::Client::new(service, config.default_namespace))
}
