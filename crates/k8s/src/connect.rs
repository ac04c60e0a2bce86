//! A plugin's connection to the API server, which carries all its requests at once.
//!
//! kube's own stack speaks only HTTP/1.1, so each concurrent request would cost a TLS handshake.
//! This one puts kube's layers on an HTTP/2 client.

use std::net::IpAddr;

use futures_util::FutureExt;
use http::header::USER_AGENT;
use http::{Response, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ClientBuilder, ConfigExt};
use kube::core::Status;
use tower::util::AndThenLayer;
use tower::{BoxError, ServiceBuilder};

/// The API server stores no object over 3 MiB.
const MAX_REPLY_BYTES: usize = 4 << 20;

/// The socket opens at the first request. The server names the writer of a field after `program`.
pub(crate) fn connect(mut config: kube::Config, program: &str) -> Result<kube::Client, BoxError> {
    let agent = format!("{program}/{} (Ferrule)", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, agent.try_into()?));
    let uses_tls = is_tls(&config.cluster_url) || config.proxy_url.as_ref().is_some_and(is_tls);
    if config.accept_invalid_certs || !uses_tls {
        // Or kube loads the system's CA store, which nothing would consult.
        config.root_cert.get_or_insert_default();
    }
    match config.proxy_url.take() {
        Some(proxy) if !is_loopback(&config.cluster_url) => through_proxy(config, proxy),
        _ => direct(config),
    }
}

fn direct(config: kube::Config) -> Result<kube::Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .and_then(read_reply)
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// Only kube's own stack can tunnel.
fn through_proxy(mut config: kube::Config, proxy: Uri) -> Result<kube::Client, BoxError> {
    config.proxy_url = Some(match proxy.scheme() {
        Some(_) => proxy,
        // Go reads a bare `host:port` this way.
        None => format!("http://{proxy}").parse()?,
    });
    config.default_retry = false;
    Ok(ClientBuilder::try_from(config)?.with_layer(&AndThenLayer::new(read_reply)).build())
}

/// Reads a reply up to the limit, and makes an error of a refusal.
fn read_reply<B>(reply: Response<B>) -> impl Future<Output = Result<Response<Body>, BoxError>>
where
    B: BodyExt<Error: Into<BoxError>>,
{
    let (head, body) = reply.into_parts();
    Limited::new(body, MAX_REPLY_BYTES).collect().map(|body| match body {
        Ok(body) if head.status.is_success() => {
            Ok(Response::from_parts(head, body.to_bytes().into()))
        }
        Ok(body) => Err(refusal(head.status, &body.to_bytes()).into()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(ferrule_json::Error::TooLarge { limit: MAX_REPLY_BYTES }.into())
        }
        Err(error) => Err(error),
    })
}

/// kube would take the status from the body, where a gateway in front of the server puts none.
fn refusal(status: StatusCode, body: &[u8]) -> kube::Error {
    let reason: Status = serde_json::from_slice(body).unwrap_or_default();
    kube::Error::Api(reason.with_code(status.as_u16()).boxed())
}

fn is_tls(uri: &Uri) -> bool {
    uri.scheme() == Some(&http::uri::Scheme::HTTPS)
}

/// As in Go, the runtime's `HTTPS_PROXY` does not apply to the node itself.
fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
