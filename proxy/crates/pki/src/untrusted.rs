//! Why a caller's certificate does not count, in an operator's words.

use std::time::SystemTime;

use rustls::CertificateError;
use webhook_auth_proxy_status::{Time, Validity};
use x509_parser::{prelude::X509Certificate, x509::X509Version};

const ISSUE_ANEW: &str = "Issue one with `openssl req -x509 -key client.key -subj /CN=NAME -days 365 -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth -out client.crt`";

#[derive(Debug, Clone, thiserror::Error)]
pub enum Untrusted {
    #[error("the CA file is not loaded")]
    NoCa,
    #[error("a certificate that expired at {0}")]
    Expired(Time),
    #[error("a certificate that is not valid until {0}")]
    NotYetValid(Time),
    #[error(
        "an X.509 v1 certificate, which openssl makes when it is given no extensions. {ISSUE_ANEW}"
    )]
    Version1,
    #[error("a certificate with CA:TRUE, which `openssl req -x509` adds by default. {ISSUE_ANEW}")]
    IsCa,
    #[error("a self-signed certificate that is not in the CA file. {ISSUE_ANEW}")]
    SelfSigned,
    #[error("a certificate from {0}, which is not in the CA file")]
    UnknownIssuer(String),
    #[error("a certificate from {0}, but the CA of that name in the CA file has another key")]
    OtherKey(String),
    #[error("a certificate whose extended key usage lacks clientAuth. {ISSUE_ANEW}")]
    NotForClients,
    #[error(
        "a certificate signed with an algorithm that is not accepted, such as SHA-1. {ISSUE_ANEW}"
    )]
    Algorithm,
    #[error("a certificate without exactly one Common Name")]
    NoName,
    #[error(
        "a certificate that is malformed, has an unknown critical extension, or breaks a constraint of its CA. Look at it with `openssl x509 -text`"
    )]
    Unusable,
}

impl Untrusted {
    /// Only words the verifier's `error`, and decides nothing. `validity` is that of the whole chain.
    pub fn explain(
        error: &rustls::Error,
        leaf: &X509Certificate<'_>,
        validity: Validity,
        now: SystemTime,
    ) -> Self {
        // rustls has no variant for the first two.
        if leaf.version() == X509Version::V1 {
            return Self::Version1;
        }
        if leaf.is_ca() {
            return Self::IsCa;
        }
        let rustls::Error::InvalidCertificate(error) = error else {
            return Self::Unusable;
        };
        match error {
            CertificateError::UnknownIssuer if leaf.issuer() == leaf.subject() => Self::SelfSigned,
            CertificateError::UnknownIssuer => Self::UnknownIssuer(leaf.issuer().to_string()),
            CertificateError::BadSignature
            | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
                Self::OtherKey(leaf.issuer().to_string())
            }
            CertificateError::InvalidPurposeContext { .. } => Self::NotForClients,
            CertificateError::UnsupportedSignatureAlgorithmContext { .. } => Self::Algorithm,
            _ if now > validity.not_after.0 => Self::Expired(validity.not_after),
            _ if now < validity.not_before.0 => Self::NotYetValid(validity.not_before),
            _ => Self::Unusable,
        }
    }
}
