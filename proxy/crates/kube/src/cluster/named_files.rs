use std::path::Path;

use webhook_auth_proxy_config::{Config, Issuer, KeyLocation, TlsSource, UpstreamTrust};

/// Every file that a sidecar's configuration names.
pub(crate) fn named_files(config: &Config) -> Vec<&Path> {
    let mut files: Vec<&Path> = Vec::new();
    if let TlsSource::Files(pair) = &config.tls.source {
        files.extend([pair.cert_file.as_path(), &pair.key_file]);
    }
    if let Some(tls) = &config.upstream.tls {
        if let UpstreamTrust::Ca(path) | UpstreamTrust::Pinned(path) = &tls.trust {
            files.push(path);
        }
        if let Some(pair) = &tls.client_certificate {
            files.extend([pair.cert_file.as_path(), &pair.key_file]);
        }
    }
    if let Some(clients) = &config.client_certificates {
        files.push(&clients.ca_file);
    }
    if let Some(front_proxy) = config
        .aggregator
        .as_ref()
        .and_then(|aggregator| aggregator.front_proxy.as_ref())
    {
        files.push(&front_proxy.ca_file);
    }
    for issuer in &config.issuers {
        let Issuer::External { keys, ca_file, .. } = issuer else {
            continue;
        };
        files.extend(ca_file.as_deref());
        if let KeyLocation::File(path) = keys {
            files.push(path);
        }
    }
    files
}
