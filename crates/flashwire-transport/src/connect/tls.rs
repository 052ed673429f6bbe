use std::io;
use std::sync::Arc;

use bytes::Bytes;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;

use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, ErrorKind};

/// Whom to trust, and the handshake.
pub(crate) struct Tls {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Filled for the first handshake, because reading the system's roots takes milliseconds.
    config: OnceCell<Arc<ClientConfig>>,
}

impl Tls {
    pub(crate) fn new(config: Option<ClientConfig>, root_pems: &[Bytes]) -> Result<Self, Error> {
        if config.is_some() && !root_pems.is_empty() {
            return Err(Error::config(
                "extra root certificates cannot be added to a rustls configuration; put them in it",
            ));
        }
        let mut extra_roots = Vec::new();
        for pem in root_pems {
            extra_roots.extend(parse_roots(pem)?);
        }
        Ok(Self { extra_roots, config: OnceCell::new_with(config.map(Arc::new)) })
    }

    /// Reads the system's roots if that has not been done. After a failure, the next call tries again.
    pub(super) async fn config(&self) -> Result<&Arc<ClientConfig>, Error> {
        let load = async || {
            let (provider, extra_roots) = (provider()?, self.extra_roots.clone());
            let loaded = spawn_blocking(|| load_config(provider, extra_roots)).await;
            loaded.map_err(no_roots)?.map(Arc::new).map_err(no_roots)
        };
        self.config.get_or_try_init(load).await
    }

    pub(super) async fn handshake(
        &self,
        socket: Socket,
        peer: &Origin,
        offer_http2: bool,
    ) -> Result<Socket, Error> {
        let config = self.config().await?.clone();
        let name = ServerName::try_from(peer.host().to_owned()).map_err(|error| {
            Error::config(format!("{peer} is not a name that TLS can verify")).caused_by(error)
        })?;
        let mut protocols = vec![b"http/1.1".to_vec()];
        if offer_http2 {
            protocols.insert(0, b"h2".to_vec());
        }
        match TlsConnector::from(config).with_alpn(protocols).connect(name, socket).await {
            Ok(stream) => Ok(Socket::Tls(Box::new(stream))),
            Err(error) => Err(handshake_error(error, peer)),
        }
    }
}

/// The process's provider, or else ours. rustls's own choice panics if other crates enable both.
fn provider() -> Result<Arc<CryptoProvider>, Error> {
    #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
    const BUILT_IN: &[fn() -> CryptoProvider] = &[
        #[cfg(feature = "aws-lc-rs")]
        rustls::crypto::aws_lc_rs::default_provider,
        #[cfg(feature = "ring")]
        rustls::crypto::ring::default_provider,
    ];
    let built_in = || BUILT_IN.first().map(|make| Arc::new(make()));
    CryptoProvider::get_default().cloned().or_else(built_in).ok_or_else(|| {
        Error::config("TLS has no cryptography provider").advise(
            "Turn on the `aws-lc-rs` or the `ring` feature, or call rustls's \
             `CryptoProvider::install_default` first",
        )
    })
}

fn load_config(
    provider: Arc<CryptoProvider>,
    extra_roots: Vec<CertificateDer<'static>>,
) -> Result<ClientConfig, rustls::Error> {
    let verifier = Verifier::new_with_extra_roots(extra_roots, provider.clone())?;
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Transient, because the cause may be a passing lack of file descriptors.
fn no_roots(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::config("could not load the system's root certificates").transient(true).caused_by(cause)
}

fn parse_roots(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let damaged = || Error::config("a root certificate is damaged");
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let roots = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| damaged().caused_by(error))?;
    if roots.is_empty() {
        return Err(Error::config(
            "the root certificates hold no PEM \"BEGIN CERTIFICATE\" section",
        ));
    }
    for root in &roots {
        RootCertStore::empty().add(root.clone()).map_err(|error| damaged().caused_by(error))?;
    }
    Ok(roots)
}

fn handshake_error(error: io::Error, peer: &Origin) -> Error {
    let failed = || Error::new(ErrorKind::Connect, format!("the TLS handshake with {peer} failed"));
    match error.downcast::<rustls::Error>() {
        Ok(rustls::Error::InvalidCertificate(fault)) => {
            refused(peer).advise(advice(&fault)).caused_by(rustls::Error::from(fault))
        }
        Ok(error @ rustls::Error::NoCertificatesPresented) => refused(peer).caused_by(error),
        Ok(error) => {
            let transient = error == rustls::Error::AlertReceived(AlertDescription::InternalError);
            failed().transient(transient).caused_by(error)
        }
        Err(error) => failed().caused_by(error),
    }
}

fn refused(peer: &Origin) -> Error {
    Error::new(ErrorKind::Certificate, format!("the certificate of {peer} was refused"))
}

fn advice(fault: &CertificateError) -> &'static str {
    use CertificateError::*;

    match fault {
        Other(other)
            if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
        {
            "The server presents a CA certificate as its own, as `openssl req -x509` makes by \
             default. Make it again with `-addext basicConstraints=critical,CA:FALSE -addext \
             subjectAltName=DNS:HOST`, and trust it with --ca-cert or `root_certificates_pem`"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "Use a host that the certificate names, or add this one to its subjectAltName"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "Check this machine's clock, or renew the certificate"
        }
        _ => {
            "If it is self-signed or from a private CA that you trust, pass that certificate's \
             PEM file to --ca-cert or `root_certificates_pem`"
        }
    }
}
