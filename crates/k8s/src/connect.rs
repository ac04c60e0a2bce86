//! The connection to the API server, which carries all of a program's requests at once.
//!
//! kube's own stack speaks only HTTP/1.1, so each concurrent request would cost a TLS handshake.
//! This one puts kube's layers on an HTTP/2 client.

use std::time::Duration;

use futures_util::FutureExt;
use http::header::{RETRY_AFTER, USER_AGENT};
use http::response::Parts;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::core::Status;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::timeout::Timeout;
use tower::util::{BoxCloneSyncService, BoxService};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::error::Error;
use crate::{proxy, tls};

/// The API server stores no object over 3 MiB.
const MAX_REPLY_BYTES: usize = 4 << 20;
/// For the connection's setup, and for a ping while a request waits. The request itself may take
/// longer, as behind a webhook that is down.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

type Transport = BoxService<Request<Body>, Response<Incoming>, BoxError>;
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// The socket opens at the first request. The server names the writer of a field after `program`.
pub(crate) fn connect(config: kube::Config, program: &str) -> Result<kube::Client, BoxError> {
    let namespace = config.default_namespace.clone();
    Ok(kube::Client::new(transport(config, program)?.and_then(read_reply), namespace))
}

/// With no limit on a reply, since that of a watch does not end.
pub(crate) fn transport(mut config: kube::Config, program: &str) -> Result<Transport, BoxError> {
    let agent = format!("{program}/{} (Ferrule)", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, agent.try_into()?));
    let proxy = proxy_of(&config);
    let uses_tls = is_tls(&config.cluster_url) || proxy.as_ref().is_some_and(|it| is_tls(it.uri()));
    if config.accept_invalid_certs || !uses_tls {
        // Or kube loads the system's CA store, which nothing would consult.
        config.root_cert.get_or_insert_default();
    }
    let tls = tls::client_config(&mut config)?;
    let dialer = dialer(proxy, &tls)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let connector =
        Timeout::new(https.enable_all_versions().wrap_connector(dialer), CONNECTION_TIMEOUT);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(CONNECTION_TIMEOUT / 2)
        .http2_keep_alive_timeout(CONNECTION_TIMEOUT)
        .build(BoxCloneSyncService::new(connector));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Transport::new(service))
}

/// The kubeconfig's, else the environment's. As in Go, a URL that does not parse names none.
fn proxy_of(config: &kube::Config) -> Option<Intercept> {
    let server = &config.cluster_url;
    let named = config.proxy_url.as_ref().map(Uri::to_string);
    let url = named.or_else(|| proxy::choose(server, |name| std::env::var(name).ok()))?;
    Matcher::builder().all(url).build().intercept(server)
}

/// Opens a stream to the server, or a tunnel through the proxy.
fn dialer(proxy: Option<Intercept>, tls: &ClientConfig) -> Result<Dialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
        return Err("SOCKS proxies are not supported; list the API server in NO_PROXY".into());
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.enable_http1().wrap_connector(tcp));
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}

/// Reads a reply up to the limit, and makes an error of a refusal.
pub(crate) fn read_reply<B>(
    reply: Response<B>,
) -> impl Future<Output = Result<Response<Body>, BoxError>>
where
    B: BodyExt<Error: Into<BoxError>>,
{
    let (head, body) = reply.into_parts();
    Limited::new(body, MAX_REPLY_BYTES).collect().map(|body| match body {
        Ok(body) if head.status.is_success() => {
            Ok(Response::from_parts(head, body.to_bytes().into()))
        }
        Ok(body) => Err(refusal(&head, &body.to_bytes()).into()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Error::TooLarge { limit: MAX_REPLY_BYTES }.into())
        }
        Err(error) => Err(error),
    })
}

/// kube would take the status from the body, where a gateway in front of the server puts none.
fn refusal(head: &Parts, body: &[u8]) -> Error {
    let Status { message, .. } = serde_json::from_slice(body).unwrap_or_default();
    let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let retry_after = seconds.map(|seconds: u32| Duration::from_secs(seconds.into()));
    Error::Refused { status: head.status, message, retry_after }
}

fn is_tls(uri: &Uri) -> bool {
    uri.scheme() == Some(&http::uri::Scheme::HTTPS)
}

/// Has a static program look names up in `/etc/hosts` and DNS. Call it before any thread starts.
///
/// A static glibc would load the modules that the host's `nsswitch.conf` names, and those are
/// built for another glibc.
pub fn use_built_in_resolvers() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    #[expect(unsafe_code, reason = "the call has no safe wrapper")]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both strings are static and terminated, and glibc locks its table for the change.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
