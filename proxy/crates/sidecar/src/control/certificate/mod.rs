//! The certificate that the proxy serves.

pub(super) mod issuing;
pub(super) mod search;

use std::{sync::Arc, time::SystemTime};

use rustls::{
    ServerConfig,
    pki_types::PrivateKeyDer,
    server::NoServerSessionStorage,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use webhook_auth_proxy_config::TlsVersion;
use webhook_auth_proxy_pki as pki;

use self::issuing::Issued;
use crate::data::handshake::ProofOfPossession;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Pem(#[from] pki::Error),
    #[error("there is no certificate")]
    NoCertificate,
    #[error("tls.issueFor needs a CA, and this is a leaf. Remove issueFor to serve it")]
    NotACa,
    #[error("this CA cannot issue: {0}")]
    UnusableCa(rcgen::Error),
    #[error("cannot issue a leaf: {0}")]
    Issue(rcgen::Error),
    #[error("cannot make a certificate: {0}")]
    Throwaway(rcgen::Error),
    #[error(transparent)]
    Versions(rustls::Error),
}

pub(crate) struct Serving {
    pub key: Arc<CertifiedKey>,
    pub not_after: SystemTime,
    /// For a leaf of the proxy's own making.
    issued: Option<Issued>,
}

impl Serving {
    pub(crate) fn new(chain: pki::Chain, key: PrivateKeyDer<'static>) -> Result<Self, Error> {
        let leaf = chain.first().ok_or(Error::NoCertificate)?;
        let not_after = pki::not_after(&pki::parse(leaf)?);
        Ok(Self {
            key: Arc::new(pki::certified_key(chain, key)?),
            not_after,
            issued: None,
        })
    }

    /// Keeps HTTPS probes working until the real certificate arrives. The kubelet verifies none.
    pub(crate) fn throwaway() -> Result<Self, Error> {
        let made =
            rcgen::generate_simple_self_signed(["waiting-for-a-certificate.invalid".to_owned()]);
        let made = made.map_err(Error::Throwaway)?;
        Self::new(vec![made.cert.into()], made.signing_key.into())
    }

    pub(crate) fn server_config(
        &self,
        min_version: TlsVersion,
    ) -> Result<Arc<ServerConfig>, Error> {
        let versions: &[_] = if min_version == TlsVersion::V1_3 {
            &[&TLS13]
        } else {
            &[&TLS13, &TLS12]
        };
        let mut config = ServerConfig::builder_with_provider(pki::provider())
            .with_protocol_versions(versions)
            .map_err(Error::Versions)?
            .with_client_cert_verifier(ProofOfPossession::new())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(&self.key))));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // The API server never resumes a session.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}
