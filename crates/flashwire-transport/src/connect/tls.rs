use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{AlertDescription, ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;

use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, ErrorKind};

/// A handshake needs several times the memory of an open stream, so a crowd takes turns.
const MOST_HANDSHAKES: usize = 256;

/// Whom to trust, and the handshake.
pub(crate) struct Tls {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Filled by the first handshake, because reading the system's roots takes milliseconds.
    config: OnceLock<Result<Arc<ClientConfig>, Error>>,
    handshakes: Semaphore,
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
        let config = config.map_or_else(OnceLock::new, |config| Ok(Arc::new(config)).into());
        Ok(Self { extra_roots, config, handshakes: Semaphore::new(MOST_HANDSHAKES) })
    }

    pub(super) async fn handshake(
        &self,
        socket: Socket,
        peer: &Origin,
        offer_http2: bool,
    ) -> Result<Socket, Error> {
        let config = self.config.get_or_init(|| self.load_config()).clone()?;
        let name = ServerName::try_from(peer.host().to_owned()).map_err(|error| {
            Error::config(format!("{peer} is not a name that TLS can verify")).caused_by(error)
        })?;
        let mut protocols = vec![b"http/1.1".to_vec()];
        if offer_http2 {
            protocols.insert(0, b"h2".to_vec());
        }
        let _turn = self.handshakes.acquire().await;
        let connector = TlsConnector::from(config);
        // Boxed, so that those who wait for their turn do not each hold its size.
        match Box::pin(connector.with_alpn(protocols).connect(name, socket)).await {
            Ok(stream) => Ok(Socket::Tls(Box::new(stream))),
            Err(error) => Err(handshake_error(error, peer)),
        }
    }

    fn load_config(&self) -> Result<Arc<ClientConfig>, Error> {
        let unusable =
            |error| Error::config("could not load the system's root certificates").caused_by(error);
        // Naming the provider keeps this working whatever features of rustls other crates enable.
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new_with_extra_roots(self.extra_roots.clone(), provider.clone())
            .map_err(unusable)?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(Arc::new(config))
    }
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
        Ok(
            error @ (rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented),
        ) => Error::new(ErrorKind::Certificate, format!("the certificate of {peer} was refused"))
            .caused_by(error),
        Ok(error) => {
            let transient = error == rustls::Error::AlertReceived(AlertDescription::InternalError);
            failed().transient(transient).caused_by(error)
        }
        Err(error) => failed().caused_by(error),
    }
}
