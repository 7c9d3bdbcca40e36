//! Client certificates: the handshake proves that the caller holds the key, and each request judges the chain.
//!
//! Judging in the handshake would break `observe`, hide the reason from the caller, and leave pooled
//! connections under the rules of the day they were opened.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{
        WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
    },
    pki_types::{CertificateDer, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use webhook_auth_proxy_config::Config;

use crate::control::reload::Recipe;
use webhook_auth_proxy_auth::{Certificate, lock::Lock, pki};

/// How long a connection reuses a verdict, and so how long a certificate can outlive its expiry.
const VERDICT_LIFETIME: Duration = Duration::from_secs(1);

pub(crate) struct ClientTrust(Arc<dyn ClientCertVerifier>);

impl ClientTrust {
    pub(crate) fn new(ca_pem: &[u8]) -> Result<Self, String> {
        let builder =
            WebPkiClientVerifier::builder_with_provider(pki::roots(ca_pem)?, pki::provider());
        builder.build().map(Self).map_err(|error| error.to_string())
    }

    fn common_name(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
    ) -> Result<Arc<str>, String> {
        self.0
            .verify_client_cert(leaf, rest, UnixTime::now())
            .map_err(|error| error.to_string())?;
        let certificate = pki::parse(leaf)?;
        let mut names = certificate
            .subject()
            .iter_common_name()
            .map(|name| name.as_str());
        match (names.next(), names.next()) {
            (Some(Ok(name)), None) => Ok(name.into()),
            _ => Err("a certificate without exactly one Common Name".into()),
        }
    }
}

/// For `explain`, which has the certificate in a file and no handshake.
pub fn judge_certificate_file(pem: &[u8], config: &Config) -> Result<Certificate, String> {
    let trust = config
        .client_certificates
        .as_ref()
        .map(Recipe::load_now)
        .transpose()?
        .map(Arc::new);
    let peer = PeerCertificate::default();
    peer.present(Some(&pki::certificates(pem)?));
    Ok(peer.verdict(trust.as_ref()))
}

#[derive(Default)]
pub(crate) struct PeerCertificate {
    chain: OnceLock<pki::Chain>,
    last: Lock<Option<(Arc<ClientTrust>, Instant, Certificate)>>,
}

impl PeerCertificate {
    pub(crate) fn present(&self, chain: Option<&[CertificateDer<'static>]>) {
        let _ = self.chain.set(chain.unwrap_or_default().to_vec());
    }

    pub(crate) fn verdict(&self, trust: Option<&Arc<ClientTrust>>) -> Certificate {
        let Some((leaf, rest)) = self.chain.get().and_then(|chain| chain.split_first()) else {
            return Certificate::Absent;
        };
        let Some(trust) = trust else {
            return Certificate::Untrusted("the CA file is not loaded".into());
        };
        let mut last = self.last.lock();
        if let Some((judge, at, verdict)) = &*last
            && Arc::ptr_eq(judge, trust)
            && at.elapsed() < VERDICT_LIFETIME
        {
            return verdict.clone();
        }
        let verdict = trust
            .common_name(leaf, rest)
            .map_or_else(Certificate::Untrusted, |name| Certificate::Trusted { name });
        *last = Some((Arc::clone(trust), Instant::now(), verdict.clone()));
        verdict
    }
}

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
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    /// With the bare key, so that a certificate which webpki dislikes, such as a v1, gets a refusal and not an alert.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate =
            pki::parse(certificate).map_err(|error| Error::General(error.to_string()))?;
        verify_tls13_signature_with_raw_key(
            message,
            &certificate.public_key().raw.into(),
            signature,
            &self.0,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
