//! The certificate that the API server will be shown.

use std::time::{Duration, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    CertificateError, Error,
    client::{VerifierBuilderError, WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{InvalidDnsNameError, ServerName, UnixTime},
};
use webhook_auth_proxy_config::TlsSource;
use webhook_auth_proxy_pki::{self as pki, Chain};
use webhook_auth_proxy_status::Time;

use super::aggregator::or_remove;
use crate::{
    doctor::{
        Facts,
        api_service::ApiService,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{Hook, Object, find, mounted_file},
};

const TWO_WEEKS: Duration = Duration::from_secs(14 * 24 * 3600);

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

/// What the replicas serve, or else what the Secret in the manifests holds.
fn chains(sidecar: &Sidecar<'_>, facts: &Facts) -> Vec<Chain> {
    let served = sidecar
        .statuses()
        .filter_map(|(_, status)| status.certificate.as_ref());
    let decoded = served.filter_map(|served| {
        served
            .chain
            .iter()
            .map(|der| BASE64_STANDARD.decode(der).ok().map(Into::into))
            .collect()
    });
    decoded.chain(in_manifests(sidecar, facts)).collect()
}

fn in_manifests(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Chain> {
    let (name, key) = match &sidecar.config()?.tls.source {
        TlsSource::Secret(name) => (name.as_str(), "tls.crt".to_owned()),
        TlsSource::Files(pair) => mounted_file(&sidecar.pod, sidecar.container, &pair.cert_file)
            .map(|file| (file.name, file.key))?,
    };
    let secret = find(&facts.objects(), "Secret", sidecar.namespace(), name)?;
    let pem = secret["stringData"][&key]
        .as_str()
        .map(Vec::from)
        .or_else(|| BASE64_STANDARD.decode(secret["data"][&key].text()).ok());
    pki::certificates(&pem?).ok()
}

pub(super) fn trust(hook: &Hook<'_>, sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Finding> {
    // The API server ignores such a hook's own bundle. Its APIService's counts.
    if hook.is_aggregated() {
        return None;
    }
    let bundle = BASE64_STANDARD
        .decode(hook.spec["clientConfig"]["caBundle"].text())
        .unwrap_or_default();
    // In manifests the bundle is often left to a controller, and a url may have a public certificate.
    if pki::certificates(&bundle).is_err() && (!facts.is_live || hook.service.is_none()) {
        return None;
    }
    let problem = chains(sidecar, facts)
        .iter()
        .find_map(|chain| verify(chain, &bundle, hook.host(), facts).err())?;
    let message = format!(
        "its caBundle does not trust the certificate of {}: {problem}",
        sidecar.title()
    );
    let fix = format!(
        "Serve a certificate for {} from the CA in the caBundle, or update the caBundle.",
        hook.host()
    );
    Some(Finding::new(Kind::UntrustedCertificate, hook.title(), message, fix).making(State::Broken))
}

/// Whether a certificate and the bundle that counts for this hook were both there to compare, and fit.
pub(crate) fn is_seen_to_be_trusted(hook: &Hook<'_>, sidecar: &Sidecar<'_>, facts: &Facts) -> bool {
    let api_service = hook
        .aggregated_path()
        .and_then(|(group, _)| ApiService::of_group(group, facts));
    let (holder, host) = match &api_service {
        Some(api_service) => (&api_service.object["spec"], api_service.host()),
        None => (&hook.spec["clientConfig"], hook.host().to_owned()),
    };
    let bundle = BASE64_STANDARD
        .decode(holder["caBundle"].text())
        .unwrap_or_default();
    let chains = chains(sidecar, facts);
    !chains.is_empty()
        && chains
            .iter()
            .all(|chain| !chain.is_empty() && verify(chain, &bundle, &host, facts).is_ok())
}

/// Why the aggregator would not trust one of the sidecar's certificates.
pub(crate) fn distrust(
    api_service: &ApiService<'_>,
    sidecar: &Sidecar<'_>,
    facts: &Facts,
) -> Option<Distrust> {
    let bundle = BASE64_STANDARD
        .decode(api_service.object["spec"]["caBundle"].text())
        .unwrap_or_default();
    let is_left_to_a_controller = !facts.is_live && pki::certificates(&bundle).is_err();
    if api_service.skips_verification() || is_left_to_a_controller {
        return None;
    }
    chains(sidecar, facts)
        .iter()
        .find_map(|chain| verify(chain, &bundle, &api_service.host(), facts).err())
}

pub(super) fn api_service_trust(
    api_service: &ApiService<'_>,
    sidecar: &Sidecar<'_>,
    facts: &Facts,
) -> Option<Finding> {
    let message = format!(
        "its caBundle does not trust the certificate of {}, so calls and discovery fail even while it is Available: {}",
        sidecar.title(),
        distrust(api_service, sidecar, facts)?
    );
    let fix = format!(
        "Give it the CA of the certificate for {}, by hand, by an injector's annotation or with aggregator.caBundleFrom. {}",
        api_service.host(),
        or_remove(api_service)
    );
    Some(
        Finding::new(
            Kind::UntrustedCertificate,
            api_service.title(),
            message,
            fix,
        )
        .making(State::Broken),
    )
}

fn verify(chain: &Chain, bundle: &[u8], host: &str, facts: &Facts) -> Result<(), Distrust> {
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
    let now = UnixTime::since_unix_epoch(facts.now.duration_since(UNIX_EPOCH).unwrap_or_default());
    match verifier?.verify_server_cert(leaf, rest, &name, &[], now) {
        Ok(_) => Ok(()),
        Err(Error::InvalidCertificate(
            CertificateError::UnknownIssuer | CertificateError::BadSignature,
        )) => Err(Distrust::OtherIssuer),
        Err(error) => Err(Distrust::Rejected(error)),
    }
}

/// Near means two weeks, or a quarter of its life for a certificate that is meant to be short.
pub(super) fn expiry(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Finding> {
    let chains = chains(sidecar, facts);
    let near = chains.iter().flatten().filter_map(|der| {
        let certificate = pki::parse(der).ok()?;
        let (validity, end) = (certificate.validity(), pki::not_after(&certificate));
        let lifetime = Duration::from_secs(
            (validity.not_after.timestamp() - validity.not_before.timestamp()).unsigned_abs(),
        );
        (end < facts.now + TWO_WEEKS.min(lifetime / 4)).then_some(end)
    });
    let end = near.min()?;
    let message = format!(
        "its certificate {} at {}",
        if end < facts.now {
            "expired"
        } else {
            "expires"
        },
        Time(end)
    );
    let fix =
        "Renew it, or find out why its issuer has not. The sidecar picks up a new one by itself.";
    Some(
        Finding::new(Kind::CertificateExpiring, sidecar.title(), message, fix)
            .breaking_if(end < facts.now),
    )
}
