//! A Secret, as far as the input shows it: the object itself, and whatever fills it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use webhook_auth_proxy_pki as pki;
use x509_parser::extensions::GeneralName;

use super::{Target, nearby};
use crate::manifest::{Object, find};

/// OpenShift fills the Secret that a Service names in one of these.
const SERVING_CERT_ANNOTATIONS: [&str; 2] = [
    "service.beta.openshift.io/serving-cert-secret-name",
    "service.alpha.openshift.io/serving-cert-secret-name",
];

pub(super) struct Secret<'a> {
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
    pub(super) fn named(name: &'a str, target: &Target<'a>, objects: &[&'a Value]) -> Self {
        let object = find(objects, "Secret", target.namespace.as_deref(), name);
        let entries = |field: &str| {
            let map = object.and_then(|object| object[field].as_object());
            map.into_iter().flatten()
        };
        let encoded = entries("data").map(|(key, value)| {
            let bytes = BASE64_STANDARD.decode(value.text().replace(['\n', '\r'], ""));
            (key.as_str(), bytes.unwrap_or_default())
        });
        let plain = entries("stringData").map(|(key, value)| (key.as_str(), value.text().into()));
        let mut services = target.services.iter().copied();
        Self {
            name,
            object,
            certificate: nearby("Certificate", target, objects)
                .find(|certificate| certificate["spec"]["secretName"] == name),
            service: services.find(|service| serving_secret_of(service) == Some(name)),
            data: encoded.chain(plain).collect(),
        }
    }

    /// What puts `tls.crt` and `tls.key` there, whatever anyone else wants.
    pub(super) fn filled_by(&self) -> Option<&'a Value> {
        self.certificate.or(self.service)
    }

    /// In the input, and left for something else to fill.
    pub(super) fn is_placeholder(&self) -> bool {
        self.object.is_some() && self.data.values().all(Vec::is_empty)
    }

    pub(super) fn has_certificate(&self) -> bool {
        self.data.values().any(|pem| pki::certificates(pem).is_ok())
    }

    /// The DNS names of the certificates that it holds.
    pub(super) fn dns_names(&self) -> Vec<String> {
        let names_in = |pem: &Vec<u8>| {
            let chain = pki::certificates(pem).ok()?;
            let leaf = pki::parse(chain.first()?).ok()?;
            let names = &leaf.subject_alternative_name().ok()??.value.general_names;
            let dns = names.iter().filter_map(|name| match name {
                GeneralName::DNSName(name) => Some((*name).to_owned()),
                _ => None,
            });
            Some(dns.collect::<Vec<_>>())
        };
        self.data.values().filter_map(names_in).flatten().collect()
    }

    /// Whether it holds a certificate that is in this bundle, or that names one there as its issuer.
    pub(super) fn fits_bundle(&self, bundle: &Value) -> bool {
        let pem = BASE64_STANDARD.decode(bundle.text()).unwrap_or_default();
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

pub(super) fn serving_secret_of(service: &Value) -> Option<&str> {
    SERVING_CERT_ANNOTATIONS
        .iter()
        .find_map(|key| service["metadata"]["annotations"][key].as_str())
}
