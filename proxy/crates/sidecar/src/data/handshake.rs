//! In the handshake, a caller proves that it holds its certificate's key. Each request then checks the chain.

use std::sync::Arc;

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use webhook_auth_proxy_pki as pki;

/// A connection holds its chain for life, and a handshake has room for 16,000 tiny certificates.
const MAX_CHAIN_LENGTH: usize = 16;
const MAX_CHAIN_SIZE: usize = 16 << 10;

/// Asks every caller for a certificate, so that open connections have one when `clientCertificates` is turned on.
#[derive(Debug)]
pub(crate) struct ProofOfPossession(WebPkiSupportedAlgorithms);

impl ProofOfPossession {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(pki::provider().signature_verification_algorithms))
    }
}

impl ClientCertVerifier for ProofOfPossession {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let length = 1 + intermediates.len();
        let size = leaf.len() + intermediates.iter().map(|der| der.len()).sum::<usize>();
        if length > MAX_CHAIN_LENGTH || size > MAX_CHAIN_SIZE {
            return Err(Error::General(format!(
                "a client chain of {length} certificates and {size} bytes, above {MAX_CHAIN_LENGTH} and {MAX_CHAIN_SIZE}. Send only the certificates that lead to the CA"
            )));
        }
        Ok(ClientCertVerified::assertion())
    }

    /// With the bare key, so that a certificate which webpki dislikes, such as a v1, gets a refusal and not an alert.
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
        self.0.supported_schemes()
    }
}
