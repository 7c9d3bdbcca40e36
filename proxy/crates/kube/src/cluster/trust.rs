//! Whether a `caBundle` trusts a certificate, as the API server would judge it.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    CertificateError, Error,
    client::{VerifierBuilderError, WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{InvalidDnsNameError, ServerName, UnixTime},
};
use serde_json::Value;
use webhook_auth_proxy_pki::{self as pki, Chain};

use crate::manifest::Object;

/// Why the API server would not trust a chain.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Distrust {
    #[error(transparent)]
    Roots(pki::Error),
    #[error(transparent)]
    Rejected(Error),
    #[error("the bundle is empty or not PEM")]
    NoBundle,
    #[error("another CA signed it")]
    OtherIssuer,
    #[error(transparent)]
    Verifier(#[from] VerifierBuilderError),
    #[error(transparent)]
    Host(#[from] InvalidDnsNameError),
}

/// `None` if it is not base64. Kubernetes reads past line ends, which a block scalar leaves in.
pub(crate) fn decode_bundle(bundle: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD
        .decode(bundle.text().replace(['\r', '\n'], ""))
        .ok()
}

pub(crate) fn verify(
    chain: &Chain,
    bundle: &[u8],
    host: &str,
    now: SystemTime,
) -> Result<(), Distrust> {
    let Some((leaf, rest)) = chain.split_first() else {
        return Ok(());
    };
    // Go trusts a certificate that is itself in the bundle. So does this for the CA of `issueFor`, from manifests.
    if pki::certificates(bundle)
        .or(Err(Distrust::NoBundle))?
        .contains(leaf)
    {
        return Ok(());
    }
    let verifier = WebPkiServerVerifier::builder_with_provider(
        pki::roots(bundle).map_err(Distrust::Roots)?,
        pki::provider(),
    )
    .build();
    let name = ServerName::try_from(host)?;
    let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
    match verifier?.verify_server_cert(leaf, rest, &name, &[], now) {
        Ok(_) => Ok(()),
        Err(Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => Err(Distrust::OtherIssuer),
        Err(error) => Err(Distrust::Rejected(error)),
    }
}
