//! The certificate that the proxy serves.

use std::{sync::Arc, time::SystemTime};

use rustls::{
    ServerConfig,
    pki_types::PrivateKeyDer,
    server::NoServerSessionStorage,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use webhook_auth_proxy_config::TlsVersion;

use super::issuing::Authority;
use crate::data::handshake::ProofOfPossession;
use webhook_auth_proxy_auth::pki;

pub(crate) struct Serving {
    pub key: Arc<CertifiedKey>,
    pub not_after: SystemTime,
    /// For a leaf of the proxy's own making: its CA, and when to issue the next.
    pub renewal: Option<(Arc<Authority>, SystemTime)>,
}

impl Serving {
    pub(crate) fn new(chain: pki::Chain, key: PrivateKeyDer<'static>) -> Result<Self, String> {
        let leaf = chain.first().ok_or("there is no certificate")?;
        let not_after = pki::not_after(&pki::parse(leaf)?);
        Ok(Self {
            key: Arc::new(pki::certified_key(chain, key)?),
            not_after,
            renewal: None,
        })
    }

    /// Keeps HTTPS probes working until the real certificate arrives. The kubelet verifies none.
    pub(crate) fn throwaway() -> Result<Self, String> {
        let made =
            rcgen::generate_simple_self_signed(["waiting-for-a-certificate.invalid".to_owned()]);
        let made = made.map_err(|error| format!("cannot make a certificate: {error}"))?;
        Self::new(vec![made.cert.into()], made.signing_key.into())
    }

    pub(crate) fn server_config(
        &self,
        min_version: TlsVersion,
    ) -> Result<Arc<ServerConfig>, String> {
        let versions: &[_] = if min_version == TlsVersion::V1_3 {
            &[&TLS13]
        } else {
            &[&TLS13, &TLS12]
        };
        let mut config = ServerConfig::builder_with_provider(pki::provider())
            .with_protocol_versions(versions)
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(ProofOfPossession::new())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(Arc::clone(&self.key))));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        // The API server never resumes a session.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}
