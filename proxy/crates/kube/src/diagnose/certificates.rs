//! The certificate that the API server will be shown.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use webhook_auth_proxy_config::TlsSource;
use webhook_auth_proxy_pki::{self as pki, Chain};

use super::{
    callers::{is_near_its_end, when_it_ends},
    evidence::Fronted,
};
use crate::{
    cluster::{ApiService, Distrust, Hook, Secret, decode_bundle, mounted_file, verify},
    diagnostic::{Diagnostic, Problem, State},
};

const TWO_WEEKS: Duration = Duration::from_secs(14 * 24 * 3600);

/// What the replicas serve, or else what the Secret in the manifests holds.
fn chains(fronted: &Fronted<'_>) -> Vec<Chain> {
    let served = fronted
        .sidecar
        .statuses()
        .filter_map(|(_, status)| status.certificate.as_ref());
    let decoded = served.filter_map(|served| {
        served
            .chain
            .iter()
            .map(|der| BASE64_STANDARD.decode(der).ok().map(Into::into))
            .collect()
    });
    decoded
        .chain(in_manifests(fronted).filter(|_| !fronted.is_live()))
        .collect()
}

fn in_manifests(fronted: &Fronted<'_>) -> Option<Chain> {
    let sidecar = fronted.sidecar;
    let (name, key) = match &sidecar.config()?.tls.source {
        TlsSource::Secret(name) => (name.as_str(), "tls.crt".to_owned()),
        TlsSource::Files(pair) => mounted_file(&sidecar.pod, sidecar.container, &pair.cert_file)
            .map(|file| (file.name, file.key))?,
    };
    let secret = Secret::holding(
        name,
        fronted
            .cluster
            .objects
            .find("Secret", sidecar.namespace(), name),
    );
    pki::certificates(secret.data.get(key.as_str())?).ok()
}

/// Why this bundle would not trust one of the sidecar's certificates. `may_be_empty` if something else may fill it, or stand in for it.
fn distrust(
    bundle: &Value,
    host: &str,
    may_be_empty: bool,
    fronted: &Fronted<'_>,
) -> Option<Distrust> {
    let bundle = decode_bundle(bundle).unwrap_or_default();
    if may_be_empty && pki::certificates(&bundle).is_err() {
        return None;
    }
    chains(fronted)
        .iter()
        .find_map(|chain| verify(chain, &bundle, host, fronted.cluster.facts.now).err())
}

fn untrusted(subject: String, host: String, why: &Distrust, fronted: &Fronted<'_>) -> Diagnostic {
    let problem = Problem::Untrusted {
        sidecar: fronted.sidecar.title(),
        host,
        why: why.to_string(),
    };
    problem.about(subject).making(State::Broken)
}

pub(super) fn trust(hook: &Hook<'_>, fronted: &Fronted<'_>) -> Option<Diagnostic> {
    // The API server ignores such a hook's own bundle. Its APIService's counts.
    if hook.is_aggregated() {
        return None;
    }
    // In manifests the bundle is often left to a controller, and a url may have a public certificate.
    let why = distrust(
        hook.bundle(),
        hook.host(),
        !fronted.is_live() || hook.service.is_none(),
        fronted,
    )?;
    Some(untrusted(
        hook.title(),
        hook.host().to_owned(),
        &why,
        fronted,
    ))
}

pub(super) fn api_service_trust(
    api_service: &ApiService<'_>,
    fronted: &Fronted<'_>,
) -> Option<Diagnostic> {
    let (bundle, host) = (
        &api_service.object["spec"]["caBundle"],
        api_service.service.host(),
    );
    let why = distrust(bundle, &host, !fronted.is_live(), fronted)
        .filter(|_| !api_service.skips_verification())?;
    Some(untrusted(api_service.title(), host, &why, fronted))
}

/// Whether a certificate and each hook's bundle were there to compare, and fit.
pub(super) fn is_seen_to_be_trusted(fronted: &Fronted<'_>) -> bool {
    let is_trusted = |hook: &&Hook<'_>| {
        let api_service = hook
            .aggregated_path()
            .and_then(|(group, _)| fronted.cluster.api_services.get(group));
        let (bundle, host) = match api_service {
            Some(api_service) => (
                &api_service.object["spec"]["caBundle"],
                api_service.service.host(),
            ),
            None => (hook.bundle(), hook.host().to_owned()),
        };
        distrust(bundle, &host, false, fronted).is_none()
    };
    let chains = chains(fronted);
    !fronted.hooks.is_empty()
        && !chains.is_empty()
        && !chains.iter().any(Vec::is_empty)
        && fronted.hooks.iter().all(is_trusted)
}

pub(super) fn expiry(fronted: &Fronted<'_>) -> Option<Diagnostic> {
    let (chains, now) = (chains(fronted), fronted.cluster.facts.now);
    let all = chains
        .iter()
        .flatten()
        .filter_map(|der| Some(pki::validity(&pki::parse(der).ok()?)));
    let end = all
        .filter(|validity| is_near_its_end(*validity, TWO_WEEKS, now))
        .map(|validity| validity.not_after)
        .min()?;
    let found = Problem::CertificateExpiring {
        when: when_it_ends(end, now),
    }
    .about(fronted.sidecar.title());
    Some(found.making_if(end.0 < now, State::Broken))
}
