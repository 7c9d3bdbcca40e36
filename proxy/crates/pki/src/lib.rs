//! Certificates and keys from PEM, as people and tools really save it.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod presented;
mod untrusted;

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustls::{
    CertificateError, DigitallySignedStruct, PeerMisbehaved, RootCertStore,
    client::danger::HandshakeSignatureValid,
    crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use webhook_auth_proxy_config::decode_text;
use webhook_auth_proxy_status::{Time, Validity};
use x509_parser::{
    asn1_rs::Any,
    prelude::{FromDer, X509Certificate},
    time::ASN1Time,
};

pub use self::{presented::Presented, untrusted::Untrusted};

pub type Chain = Vec<CertificateDer<'static>>;

pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
    Arc::clone(&PROVIDER)
}

/// What is wrong with a PEM file. No message quotes from it, since it may hold a key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is binary. Convert it to PEM")]
    Binary,
    #[error("it is empty")]
    Empty,
    #[error("a PEM block is cut short or damaged. Write the file again")]
    DamagedBlock,
    #[error("it has no PEM block of type CERTIFICATE. Check that it is the right file")]
    NoCertificate,
    #[error("a certificate is not valid X.509. Write it again")]
    InvalidCertificate,
    #[error("a certificate cannot serve as a CA: {0}")]
    UnusableCa(rustls::Error),
    #[error("the key is encrypted. Decrypt it with `openssl pkey`")]
    EncryptedKey,
    #[error("it has no whole PKCS#1, SEC1 or PKCS#8 key. Check that it is the right file")]
    NoKey,
    #[error("the key is not the first certificate's. Use a matching pair")]
    KeyMismatch,
    #[error("the pair is unusable ({0}). Use an RSA, ECDSA or Ed25519 key")]
    UnusablePair(rustls::Error),
}

/// Without a byte-order mark, or the indentation that a paste from YAML brings.
fn tidy(pem: &[u8]) -> Result<String, Error> {
    let text = decode_text(pem).or(Err(Error::Binary))?;
    if text.trim().is_empty() {
        return Err(Error::Empty);
    }
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

pub fn certificates(pem: &[u8]) -> Result<Chain, Error> {
    let chain: Chain = CertificateDer::pem_slice_iter(tidy(pem)?.as_bytes())
        .collect::<Result<_, _>>()
        .or(Err(Error::DamagedBlock))?;
    if chain.is_empty() {
        return Err(Error::NoCertificate);
    }
    for certificate in &chain {
        parse(certificate)?;
    }
    Ok(chain)
}

pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    let text = tidy(pem)?;
    if text.contains("ENCRYPTED") {
        return Err(Error::EncryptedKey);
    }
    let labelled = PrivateKeyDer::from_pem_slice(text.as_bytes()).or(Err(Error::NoKey))?;
    // Go goes by the content, so nobody notices a wrong label. Kyverno up to 1.16 writes one.
    PrivateKeyDer::try_from(labelled.secret_der().to_vec()).or(Err(Error::NoKey))
}

/// Compares the keys itself, since rustls cannot read an X.509 v1 certificate.
pub fn certified_key(chain: Chain, key: PrivateKeyDer<'static>) -> Result<CertifiedKey, Error> {
    let key = provider()
        .key_provider
        .load_private_key(key)
        .map_err(Error::UnusablePair)?;
    let leaf = parse(chain.first().ok_or(Error::NoCertificate)?)?;
    if key
        .public_key()
        .is_some_and(|public| *public != *leaf.public_key().raw)
    {
        return Err(Error::KeyMismatch);
    }
    Ok(CertifiedKey::new(chain, key))
}

/// Whether the peer holds the certificate's key. Only the key is read, so X.509 v1 will do.
pub fn verify_tls13_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signature: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let certificate = parse(certificate).or(Err(CertificateError::BadEncoding))?;
    let key = certificate.public_key().raw.into();
    let algorithms = provider().signature_verification_algorithms;
    verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms)
}

/// As [`verify_tls13_signature`]. In TLS 1.2 a scheme names no curve, so the key picks among its algorithms.
pub fn verify_tls12_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signature: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, rustls::Error> {
    let certificate = parse(certificate).or(Err(CertificateError::BadEncoding))?;
    let key = certificate.public_key();
    let key_algorithm = Any::from_der(key.raw).and_then(|(_, info)| Any::from_der(info.data));
    let (_, key_algorithm) = key_algorithm.or(Err(CertificateError::BadEncoding))?;

    let mut schemes = provider().signature_verification_algorithms.mapping.iter();
    let (_, algorithms) = schemes
        .find(|(scheme, _)| *scheme == signature.scheme)
        .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    algorithms
        .iter()
        .find(|algorithm| *algorithm.public_key_alg_id() == *key_algorithm.data)
        .ok_or(CertificateError::BadSignature)?
        .verify_signature(&key.subject_public_key.data, message, signature.signature())
        .or(Err(CertificateError::BadSignature))?;
    Ok(HandshakeSignatureValid::assertion())
}

pub fn roots(pem: &[u8]) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots.add(certificate).map_err(Error::UnusableCa)?;
    }
    Ok(Arc::new(roots))
}

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Error> {
    let (_, certificate) = X509Certificate::from_der(der).or(Err(Error::InvalidCertificate))?;
    Ok(certificate)
}

pub fn not_after(certificate: &X509Certificate<'_>) -> SystemTime {
    UNIX_EPOCH
        + Duration::from_secs(
            certificate
                .validity()
                .not_after
                .timestamp()
                .try_into()
                .unwrap_or(0),
        )
}

pub fn validity(certificate: &X509Certificate<'_>) -> Validity {
    /// A time zone can push a caller's date past the last that RFC 3339 can write.
    const END_OF_9999: i64 = 253_402_300_799;
    let time = |at: ASN1Time| {
        Time(UNIX_EPOCH + Duration::from_secs(at.timestamp().clamp(0, END_OF_9999).unsigned_abs()))
    };
    Validity {
        not_before: time(certificate.validity().not_before),
        not_after: time(certificate.validity().not_after),
    }
}
