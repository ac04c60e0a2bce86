//! A kube client that needs one connection for all its requests.

use std::net::IpAddr;
use std::path::Path;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::Kubeconfig;
use tower::{BoxError, ServiceBuilder};

use crate::{Result, invalid};

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: kube::Client,
    pub(super) server: http::Uri,
}

impl Connection {
    /// Reads the credentials afresh. The socket opens at the first request.
    pub(super) fn new(kubeconfig: Option<&Path>) -> Result<Self> {
        let build = || -> std::result::Result<Self, BoxError> {
            let config = match kubeconfig {
                Some(path) => Kubeconfig::read_from(path)?.try_into()?,
                None => kube::Config::incluster()?,
            };
            Ok(Self { server: config.cluster_url.clone(), client: client(config)? })
        };
        build().map_err(|error| {
            // A YAML error goes on to quote the file, which holds a token, and ours ends up in an event.
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default();
            match kubeconfig {
                Some(path) => {
                    invalid(format_args!("cannot use the kubeconfig {}: {cause}", path.display()))
                }
                None => invalid(format_args!(
                    "cannot use the service account: {cause}; set \"kubeconfig\""
                )),
            }
        })
    }
}

/// kube's own stack speaks only HTTP/1.1, so each concurrent request would cost a TLS handshake.
fn client(mut config: kube::Config) -> std::result::Result<kube::Client, BoxError> {
    let is_tls = |uri: &http::Uri| uri.scheme() == Some(&http::uri::Scheme::HTTPS);
    if config.accept_invalid_certs
        || !(is_tls(&config.cluster_url) || config.proxy_url.as_ref().is_some_and(is_tls))
    {
        // Or kube loads the system's CA store, which nothing would consult.
        config.root_cert.get_or_insert_default();
    }
    if let Some(proxy) = config.proxy_url.as_mut().filter(|_| !is_loopback(&config.cluster_url)) {
        // Go reads a bare `host:port` this way.
        if proxy.scheme().is_none() {
            *proxy = format!("http://{proxy}").parse()?;
        }
        config.default_retry = false;
        return Ok(config.try_into()?);
    }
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
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// As in Go, the runtime's `HTTPS_PROXY` does not apply to the node itself.
fn is_loopback(server: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
