//! Three ways to trust an HTTPS webhook: a CA, a pinned certificate, or, on loopback, not at all.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, InvalidDnsNameError, ServerName, UnixTime},
    sign::SingleCertAndKey,
};
use tokio_rustls::TlsConnector;
use webhook_auth_proxy_config::{UpstreamTls, UpstreamTrust};
use webhook_auth_proxy_pki as pki;

use crate::files::{InFile, in_file};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(transparent)]
    Pem(#[from] InFile<pki::Error>),
    #[error("upstream.serverName: {0}")]
    ServerName(InvalidDnsNameError),
    #[error(transparent)]
    Versions(Error),
}

/// The CA or the pin, if there is one, and then the client certificate and its key.
pub(super) fn files(settings: &UpstreamTls) -> Vec<&Path> {
    let trust = match &settings.trust {
        UpstreamTrust::Ca(path) | UpstreamTrust::Pinned(path) => Some(path),
        UpstreamTrust::Unverified => None,
    };
    let pair = settings
        .client_certificate
        .iter()
        .flat_map(|pair| [&pair.cert_file, &pair.key_file]);
    trust.into_iter().chain(pair).map(AsRef::as_ref).collect()
}

pub(super) fn connector(
    settings: &UpstreamTls,
    files: &[Vec<u8>],
) -> Result<(TlsConnector, ServerName<'static>), TlsError> {
    let mut files = files.iter();
    let mut next_file = || files.next().map_or(&[][..], Vec::as_slice);
    let builder = ClientConfig::builder_with_provider(pki::provider())
        .with_safe_default_protocol_versions()
        .map_err(TlsError::Versions)?;
    let without_ca = |pin| Arc::new(WithoutCa { pin });
    let builder = match &settings.trust {
        UpstreamTrust::Ca(path) => {
            builder.with_root_certificates(pki::roots(next_file()).map_err(in_file(path))?)
        }
        UpstreamTrust::Pinned(path) => {
            let pin = pki::certificates(next_file())
                .map_err(in_file(path))?
                .into_iter()
                .next();
            builder
                .dangerous()
                .with_custom_certificate_verifier(without_ca(pin))
        }
        UpstreamTrust::Unverified => builder
            .dangerous()
            .with_custom_certificate_verifier(without_ca(None)),
    };
    let config = match &settings.client_certificate {
        Some(pair) => {
            let chain = pki::certificates(next_file()).map_err(in_file(&pair.cert_file))?;
            let key = pki::private_key(next_file()).map_err(in_file(&pair.key_file))?;
            let certified = pki::certified_key(chain, key).map_err(in_file(&pair.key_file))?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified)))
        }
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(settings.server_name.clone()).map_err(TlsError::ServerName)?;
    Ok((Arc::new(config).into(), name))
}

/// Takes exactly the pinned certificate, or any without a pin. The webhook must still hold its key.
#[derive(Debug)]
struct WithoutCa {
    pin: Option<CertificateDer<'static>>,
}

impl ServerCertVerifier for WithoutCa {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.pin {
            Some(pin) if pin != leaf => {
                Err(CertificateError::ApplicationVerificationFailure.into())
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        pki::verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        pki::verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        pki::provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
