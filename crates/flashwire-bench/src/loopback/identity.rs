//! The server's certificate, which every client is made to trust as a system root.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tempfile::TempDir;

/// The variable through which all of the clients read their roots.
pub const ROOTS: &str = "SSL_CERT_FILE";

/// Writes a new authority, and beside it the server's certificate and key. Gives the authority's path.
pub fn create(folder: &TempDir) -> Result<PathBuf> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "flashwire-bench");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let server = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;

    let roots = folder.path().join("authority.pem");
    fs::write(&roots, authority.pem())?;
    fs::write(roots.with_file_name(SERVER), server.pem() + &key.serialize_pem())?;
    Ok(roots)
}

pub fn server_config() -> Result<ServerConfig> {
    let path = roots()?.with_file_name(SERVER);
    let (certificate, key) =
        (CertificateDer::from_pem_file(&path)?, PrivateKeyDer::from_pem_file(&path)?);
    Ok(ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?)
}

pub fn client_config() -> Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    store.add(CertificateDer::from_pem_file(roots()?)?)?;
    Ok(ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(store)
        .with_no_client_auth())
}

fn roots() -> Result<PathBuf> {
    Ok(env::var_os(ROOTS).context("only the benchmark itself starts this process")?.into())
}

const SERVER: &str = "server.pem";
