//! Finds the serving certificate and its key among files of any names.

use std::time::{SystemTime, UNIX_EPOCH};

use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName},
    server::ParsedCertificate,
};
use webhook_auth_proxy_config::Tls;
use webhook_auth_proxy_pki::{self as pki, Chain};

/// The certificate with the highest rank is served. Earlier fields weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// A Secret often holds the CA and its key as well. That pair is the one to take only for `issueFor`.
    is_wanted_kind: bool,
    /// It may also hold a client's pair, or another Service's.
    allows_serving: bool,
    hosts_covered: usize,
    is_current: bool,
    not_after: SystemTime,
}

/// The best certificate whose key is there, followed by the other certificates of its file.
pub(crate) fn find_pair(
    files: &[Vec<u8>],
    settings: &Tls,
    now: SystemTime,
) -> Option<(Chain, PrivateKeyDer<'static>)> {
    let keys: Vec<_> = files
        .iter()
        .filter_map(|file| pki::private_key(file).ok())
        .collect();
    let mut candidates = Vec::new();
    for bundle in files.iter().filter_map(|file| pki::certificates(file).ok()) {
        for (index, certificate) in bundle.iter().enumerate() {
            let is_its_own = |key: &&PrivateKeyDer<'static>| {
                pki::certified_key(vec![certificate.clone()], key.clone_key()).is_ok()
            };
            if let Some(rank) = rank(certificate, settings, now)
                && let Some(key) = keys.iter().find(is_its_own)
            {
                let mut chain = bundle.clone();
                chain[..=index].rotate_right(1);
                candidates.push((rank, chain, key));
            }
        }
    }
    let (_, chain, key) = candidates.into_iter().max_by(|a, b| a.0.cmp(&b.0))?;
    Some((chain, key.clone_key()))
}

/// `None` for a CA that names no host, unless a CA is wanted. A self-signed leaf often says that it is a CA.
fn rank(der: &CertificateDer<'_>, settings: &Tls, now: SystemTime) -> Option<Rank> {
    let certificate = pki::parse(der).ok()?;
    let wants_ca = !settings.issue_for.is_empty();
    let has_names = matches!(certificate.subject_alternative_name(), Ok(Some(_)));
    if certificate.is_ca() && !has_names && !wants_ca {
        return None;
    }
    let usage = certificate.extended_key_usage().ok().flatten();
    let covers = |host: &&String| match (
        ParsedCertificate::try_from(der),
        ServerName::try_from(host.as_str()),
    ) {
        (Ok(parsed), Ok(name)) => verify_server_name(&parsed, &name).is_ok(),
        _ => false,
    };
    let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    let validity = certificate.validity();
    Some(Rank {
        is_wanted_kind: certificate.is_ca() == wants_ca,
        allows_serving: usage.is_none_or(|usage| usage.value.server_auth || usage.value.any),
        hosts_covered: settings.hosts.iter().filter(covers).count(),
        is_current: (validity.not_before.timestamp()..=validity.not_after.timestamp())
            .contains(&seconds),
        not_after: pki::not_after(&certificate),
    })
}
