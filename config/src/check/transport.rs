//! Both ends of a call: the serving certificate, the webhook's address, and the headers between them.

use std::path::PathBuf;

use http::HeaderName;
use url::Url;

use super::Checker;
use crate::{
    Config, KeyPairFiles, Listen, ReservedHeader, Tls, TlsSource, TlsVersion, Upstream,
    UpstreamAddress, UpstreamTls, UpstreamTrust, file,
};

const ALWAYS_FORWARDED: [&str; 7] = [
    "host",
    "content-type",
    "accept",
    "accept-encoding",
    "user-agent",
    "traceparent",
    "tracestate",
];

impl Checker<'_> {
    pub(super) fn tls(&mut self, file: file::Tls, origins: &[String]) -> Option<Tls> {
        let source = match (file.cert_file, file.key_file, file.secret, &file.directory) {
            (Some(cert), Some(key), None, None) => TlsSource::Files(self.key_pair(cert, key)),
            (None, None, None, Some(directory)) => TlsSource::Files(
                self.key_pair(directory.join("tls.crt"), directory.join("tls.key")),
            ),
            (None, None, Some(name), None) if is_dns_name(&name) => TlsSource::Secret(name),
            (None, None, Some(name), None) => {
                let rule =
                    "is not a Secret's name. Write the name alone; the namespace is the pod's own";
                return self.reject("tls.secret", format!("{name:?} {rule}"));
            }
            _ => {
                return self.reject(
                    "tls",
                    "it needs one source. Write both certFile and keyFile, or directory or secret alone",
                );
            }
        };
        if let Some(names) = &file.issue_for
            && (names.is_empty() || !names.iter().all(|name| is_dns_name(name)))
        {
            self.error(
                "tls.issueFor",
                "it takes one or more DNS names. Write `[NAME.NAMESPACE.svc]`",
            );
        }
        let is_searched = file.directory.is_some() || matches!(source, TlsSource::Secret(_));
        let hosts = origins
            .iter()
            .filter(|_| is_searched && file.issue_for.is_none());
        let hosts = hosts.filter_map(|origin| Some(bare_origin(origin)?.host_str()?.to_owned()));
        Some(Tls {
            source,
            hosts: hosts.collect(),
            directory: file.directory.map(|path| self.file(path)),
            issue_for: file.issue_for.unwrap_or_default(),
            min_version: file.min_version.unwrap_or(TlsVersion::V1_2),
        })
    }

    pub(super) fn upstream(&mut self, mut file: file::Upstream) -> Option<Upstream> {
        let url = self.required(
            "upstream.url",
            file.url.take(),
            "`upstream: {url: http://127.0.0.1:8080}`",
        )?;
        let (address, is_https) = self.upstream_address(&url)?;
        let guarded_by = file.guarded_by;
        if let (UpstreamAddress::Tcp { host, .. }, true) = (&address, is_https) {
            let tls = Some(self.upstream_tls(file, host, address.is_local())?);
            return Some(Upstream {
                address,
                tls,
                guarded_by,
            });
        }
        let files = [
            file.ca_file,
            file.pinned_cert_file,
            file.client_cert_file,
            file.client_key_file,
        ];
        if files.iter().any(Option::is_some) || file.server_name.is_some() || file.verify.is_some()
        {
            self.error(
                "upstream",
                "TLS settings need an https:// url. Change the url, or remove them",
            );
        }
        if !address.is_local() {
            let risk = "reviews, Secrets among them, would leave the pod as plain HTTP. Use loopback or https://";
            self.warn("upstream.url", risk);
        }
        Some(Upstream {
            address,
            tls: None,
            guarded_by,
        })
    }

    /// The address, and whether it speaks TLS.
    fn upstream_address(&mut self, text: &str) -> Option<(UpstreamAddress, bool)> {
        if let Some(path) = text
            .strip_prefix("unix:")
            .map(|path| path.strip_prefix("//").unwrap_or(path))
            && !path.is_empty()
        {
            return Some((UpstreamAddress::Unix(self.file(path.into())), false));
        }
        if let Some(url) = bare_origin(text).filter(|url| matches!(url.scheme(), "http" | "https"))
            && let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default())
        {
            let host = host.trim_matches(['[', ']']).to_owned();
            return Some((UpstreamAddress::Tcp { host, port }, url.scheme() == "https"));
        }
        let rule = "each call keeps its own path, so this is only an address";
        self.reject(
            "upstream.url",
            format!("{rule}. Write http://HOST:PORT, https://HOST:PORT or unix:PATH"),
        )
    }

    fn upstream_tls(
        &mut self,
        file: file::Upstream,
        host: &str,
        is_local: bool,
    ) -> Option<UpstreamTls> {
        let trust = match (file.ca_file, file.pinned_cert_file, file.verify) {
            (Some(ca), None, None) => UpstreamTrust::Ca(self.file(ca)),
            (None, Some(pin), None) => UpstreamTrust::Pinned(self.file(pin)),
            (None, None, Some(_)) if is_local => UpstreamTrust::Unverified,
            (None, None, Some(_)) => {
                let rule = "`none` is legal only for a loopback url. Use caFile or pinnedCertFile";
                return self.reject("upstream.verify", rule);
            }
            _ => {
                let rule = "an https:// url needs exactly one way to trust the webhook";
                let fix = "Write `verify: none` on loopback, or caFile with serverName, or pinnedCertFile";
                return self.reject("upstream", format!("{rule}. {fix}"));
            }
        };
        match &file.server_name {
            Some(name) if !is_dns_name(name) && name.parse::<std::net::IpAddr>().is_err() => {
                self.error(
                    "upstream.serverName",
                    "it must be a DNS name. Write it like NAME.NAMESPACE.svc",
                );
            }
            None if is_local && matches!(trust, UpstreamTrust::Ca(_)) => {
                let risk = format!("a webhook's certificate is rarely valid for {host}");
                self.warn(
                    "upstream.caFile",
                    format!("{risk}. Set serverName to the name in it"),
                );
            }
            _ => {}
        }
        let client_certificate = match (file.client_cert_file, file.client_key_file) {
            (Some(cert), Some(key)) => Some(self.key_pair(cert, key)),
            (None, None) => None,
            _ => self.reject(
                "upstream",
                "clientCertFile and clientKeyFile are a pair. Write both or neither",
            ),
        };
        Some(UpstreamTls {
            trust,
            server_name: file.server_name.unwrap_or(host.to_owned()),
            client_certificate,
        })
    }

    fn key_pair(&self, cert: PathBuf, key: PathBuf) -> KeyPairFiles {
        KeyPairFiles {
            cert_file: self.file(cert),
            key_file: self.file(key),
        }
    }

    pub(super) fn forward_headers(&mut self, extra: Vec<String>) -> Vec<HeaderName> {
        let mut headers = ALWAYS_FORWARDED.map(HeaderName::from_static).to_vec();
        for name in extra {
            let reserved = ReservedHeader::of(&name.to_ascii_lowercase());
            let rule = if reserved == Some(ReservedHeader::Identity) {
                "would hand the webhook a forged identity"
            } else if let Some(ReservedHeader::Transfer | ReservedHeader::Encoding) = reserved {
                "is about the transfer, which the proxy frames afresh"
            } else if let Ok(header) = HeaderName::try_from(&name) {
                headers.retain(|known| *known != header);
                headers.push(header);
                continue;
            } else {
                "is not a header name"
            };
            self.error("forwardHeaders", format!("{name:?} {rule}. Remove it"));
        }
        headers
    }

    pub(super) fn ports_are_distinct(&mut self, config: &Config) {
        for listen in config.listen.iter().filter(|listen| listen.port() != 0) {
            if config
                .admin_listen
                .iter()
                .any(|admin| overlap(*admin, *listen))
            {
                self.error(
                    "admin.listen",
                    format!("`listen` has port {} too. Choose another", listen.port()),
                );
            }
            if let UpstreamAddress::Tcp { host, port } = &config.upstream.address
                && let Ok(ip) = host
                    .replace("localhost", "127.0.0.1")
                    .parse::<std::net::IpAddr>()
                && ip.is_loopback()
                && overlap(*listen, Listen::Address((ip, *port).into()))
            {
                let fix =
                    format!("Write `listen: pod:{port}`, which leaves loopback to the webhook");
                self.error(
                    "listen",
                    format!("it includes upstream.url, so the proxy would call itself. {fix}"),
                );
            }
        }
    }
}

fn overlap(a: Listen, b: Listen) -> bool {
    a.port() == b.port()
        && match (a, b) {
            (Listen::Address(a), Listen::Address(b)) => {
                a == b || a.ip().is_unspecified() || b.ip().is_unspecified()
            }
            (Listen::Pod(_), Listen::Address(other)) | (Listen::Address(other), Listen::Pod(_)) => {
                !other.ip().is_loopback()
            }
            _ => true,
        }
}

/// A URL with nothing but a scheme, a host and perhaps a port.
pub(super) fn bare_origin(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        let extras = url.query().or(url.fragment()).or(url.password());
        url.path() == "/" && url.username().is_empty() && extras.is_none()
    })
}

pub(super) fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|label| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    })
}
