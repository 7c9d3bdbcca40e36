//! One Secret: the object itself, and whatever fills it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use webhook_auth_proxy_pki as pki;
use x509_parser::extensions::GeneralName;

use super::trust::decode_bundle;
use crate::manifest::Object;

/// OpenShift fills the Secret that a Service names in one of these.
const SERVING_CERT_ANNOTATIONS: [&str; 2] = [
    "service.beta.openshift.io/serving-cert-secret-name",
    "service.alpha.openshift.io/serving-cert-secret-name",
];

pub(crate) struct Secret<'a> {
    pub name: &'a str,
    pub object: Option<&'a Value>,
    /// The cert-manager Certificate that fills it.
    pub certificate: Option<&'a Value>,
    /// The webhook's Service, if that has OpenShift fill it.
    pub service: Option<&'a Value>,
    /// Decoded.
    pub data: BTreeMap<&'a str, Vec<u8>>,
}

impl<'a> Secret<'a> {
    pub(crate) fn holding(name: &'a str, object: Option<&'a Value>) -> Self {
        let entries = |field: &str| {
            let map = object.and_then(|object| object[field].as_object());
            map.into_iter().flatten()
        };
        let encoded = entries("data").map(|(key, value)| {
            let bytes = BASE64_STANDARD.decode(value.text().replace(['\n', '\r'], ""));
            (key.as_str(), bytes.unwrap_or_default())
        });
        let plain = entries("stringData").map(|(key, value)| (key.as_str(), value.text().into()));
        Self {
            name,
            object,
            certificate: None,
            service: None,
            data: encoded.chain(plain).collect(),
        }
    }

    /// What puts `tls.crt` and `tls.key` there, whatever anyone else wants.
    pub(crate) fn filled_by(&self) -> Option<&'a Value> {
        self.certificate.or(self.service)
    }

    /// In the input, and left for something else to fill.
    pub(crate) fn is_placeholder(&self) -> bool {
        self.object.is_some() && self.data.values().all(Vec::is_empty)
    }

    /// The keys of each certificate and its private key.
    pub(crate) fn key_pairs(&self) -> Vec<(&'a str, &'a str)> {
        let is_pair = |cert: &[u8], key: &[u8]| {
            pki::certified_key(pki::certificates(cert).ok()?, pki::private_key(key).ok()?).ok()
        };
        let pairs = self
            .data
            .iter()
            .flat_map(|cert| self.data.iter().map(move |key| (cert, key)));
        pairs
            .filter(|(cert, key)| is_pair(cert.1, key.1).is_some())
            .map(|(cert, key)| (*cert.0, *key.0))
            .collect()
    }

    pub(crate) fn has_certificate(&self) -> bool {
        self.data.values().any(|pem| pki::certificates(pem).is_ok())
    }

    /// The DNS names of the certificates that it holds.
    pub(crate) fn dns_names(&self) -> Vec<String> {
        self.data
            .values()
            .flat_map(|pem| dns_names_in(pem))
            .collect()
    }

    /// Whether it holds a certificate that is in this bundle, or that names one there as its issuer.
    pub(crate) fn fits_bundle(&self, bundle: &Value) -> bool {
        let pem = decode_bundle(bundle).unwrap_or_default();
        let roots = pki::certificates(&pem).unwrap_or_default();
        let chains = self.data.values().flat_map(|pem| pki::certificates(pem));
        chains.flatten().any(|der| {
            let issuer = pki::parse(&der).map(|held| held.issuer().to_string());
            let subjects = roots.iter().flat_map(|root| pki::parse(root));
            let mut subjects = subjects.map(|root| root.subject().to_string());
            roots.contains(&der) || issuer.is_ok_and(|issuer| subjects.any(|name| name == issuer))
        })
    }
}

pub(crate) fn serving_secret_of(service: &Value) -> Option<&str> {
    SERVING_CERT_ANNOTATIONS
        .iter()
        .find_map(|key| service["metadata"]["annotations"][key].as_str())
}

/// Those of the first certificate.
pub(crate) fn dns_names_in(pem: &[u8]) -> Vec<String> {
    let read = || {
        let chain = pki::certificates(pem).ok()?;
        let leaf = pki::parse(chain.first()?).ok()?;
        let names = leaf
            .subject_alternative_name()
            .ok()??
            .value
            .general_names
            .iter();
        let dns = names.filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        });
        Some(dns.collect())
    };
    read().unwrap_or_default()
}
