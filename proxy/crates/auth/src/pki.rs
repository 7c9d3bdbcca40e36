//! Certificates and keys from PEM, as people and tools really save it.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustls::{
    RootCertStore,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use webhook_auth_proxy_config::decode_text;
use x509_parser::prelude::{FromDer, X509Certificate};

pub type Chain = Vec<CertificateDer<'static>>;

pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
    Arc::clone(&PROVIDER)
}

/// Without a byte-order mark, or the indentation that a paste from YAML brings.
fn tidy(pem: &[u8]) -> Result<String, String> {
    let text = decode_text(pem).or(Err("it is binary. Convert it to PEM"))?;
    if text.trim().is_empty() {
        return Err("it is empty".into());
    }
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

pub fn certificates(pem: &[u8]) -> Result<Chain, String> {
    let chain: Chain = CertificateDer::pem_slice_iter(tidy(pem)?.as_bytes())
        .collect::<Result<_, _>>()
        .or(Err(
            "a PEM block is cut short or damaged. Write the file again",
        ))?;
    if chain.is_empty() {
        return Err(
            "it has no PEM block of type CERTIFICATE. Check that it is the right file".into(),
        );
    }
    chain
        .iter()
        .try_for_each(|certificate| parse(certificate).map(drop))?;
    Ok(chain)
}

/// Its errors quote nothing from the file.
pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    let text = tidy(pem)?;
    if text.contains("ENCRYPTED") {
        return Err("the key is encrypted. Decrypt it with `openssl pkey`".into());
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| {
        "it has no whole PKCS#1, SEC1 or PKCS#8 key. Check that it is the right file".into()
    })
}

pub fn certified_key(chain: Chain, key: PrivateKeyDer<'static>) -> Result<CertifiedKey, String> {
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            "the key is not the first certificate's. Use a matching pair".into()
        }
        other => format!(
            "the pair is unusable ({other}). Use an X.509 v3 certificate with an RSA, ECDSA or Ed25519 key"
        ),
    })
}

pub fn roots(pem: &[u8]) -> Result<Arc<RootCertStore>, String> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots
            .add(certificate)
            .map_err(|error| format!("a certificate cannot serve as a CA: {error}"))?;
    }
    Ok(Arc::new(roots))
}

pub fn parse<'a>(der: &'a [u8]) -> Result<X509Certificate<'a>, String> {
    let parsed = X509Certificate::from_der(der);
    parsed
        .map(|(_, certificate)| certificate)
        .map_err(|_| "a certificate is not valid X.509. Write it again".into())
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
