//! TLS that accepts the certificates which kubectl accepts, and rustls by itself does not.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use tower::BoxError;

use crate::error::P521_HINT;

/// Takes the client's certificate out of `config`, since kube would refuse one of X.509 version 1.
pub(crate) fn client_config(config: &mut kube::Config) -> Result<ClientConfig, BoxError> {
    let identity = take_identity(&mut config.auth_info)?;
    let mut tls = config.rustls_client_config()?;
    if let Some((chain, key)) = identity {
        let key = tls.crypto_provider().key_provider.load_private_key(key);
        let key = key.map_err(|error| format!("the client's key: {error}; {P521_HINT}"))?;
        // Unlike `from_der`, this does not parse the certificate. The server checks it.
        let identity = SingleCertAndKey::from(CertifiedKey::new(chain, key));
        tls.client_auth_cert_resolver = Arc::new(identity);
    }
    let trusted = config.root_cert.clone().unwrap_or_default();
    if !config.accept_invalid_certs && !trusted.is_empty() {
        let mut roots = RootCertStore::empty();
        trusted.iter().try_for_each(|der| roots.add(der.as_slice().into()))?;
        let provider = tls.crypto_provider().clone();
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
        tls.dangerous().set_certificate_verifier(Arc::new(Verifier { chains, trusted }));
    }
    Ok(tls)
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

fn take_identity(user: &mut AuthInfo) -> Result<Option<Identity>, BoxError> {
    let key_data = user.client_key_data.take();
    let key = pem(key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    let chain =
        pem(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    match (chain, key) {
        (None, None) => Ok(None),
        (Some(chain), Some(key)) => {
            let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>()?;
            Ok(Some((chain, PrivateKeyDer::from_pem_slice(&key)?)))
        }
        _ => Err("the user needs both a client certificate and its key".into()),
    }
}

/// A kubeconfig gives each of the two in base64, or else as a file.
fn pem(data: Option<&str>, file: Option<String>) -> Result<Option<Vec<u8>>, BoxError> {
    Ok(match (data, file) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data.replace(char::is_whitespace, ""))?),
        (None, Some(file)) => {
            Some(std::fs::read(&file).map_err(|error| format!("{file}: {error}"))?)
        }
        (None, None) => None,
    })
}

/// Also trusts a server whose own certificate is given as the CA, as Go's `x509.Verify` does.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<Vec<u8>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{Other, UnknownIssuer};
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // webpki has checked the dates before it finds the leaf to be a CA, or its issuer unknown.
            Err(Error::InvalidCertificate(Other(_) | UnknownIssuer))
                if self.trusted.iter().any(|der| **der == **leaf) =>
            {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
