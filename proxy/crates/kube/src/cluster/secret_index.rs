//! Where to look for a webhook's certificate.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    index::Index,
    objects::Objects,
    pod::{Pod, WORKLOAD_KINDS},
    secret::{Secret, serving_secret_of},
};
use crate::manifest::{CommandLine, Object};

pub(crate) struct SecretIndex<'a> {
    /// The Secrets that hold a certificate for each DNS name, or will.
    by_host: Index<&'a str>,
    /// The cert-manager Certificates, by the Secret that they fill.
    certificates: Index<&'a Value>,
    /// Jobs, by each word in their pods.
    jobs: Index<&'a Value>,
    /// The same for Deployments, StatefulSets and DaemonSets.
    workloads: Index<&'a Value>,
    words: HashSet<&'a str>,
    /// The empty ones that no workload speaks of.
    unclaimed: Index<&'a str>,
}

impl<'a> SecretIndex<'a> {
    pub(super) fn new(objects: &Objects<'a>) -> Self {
        let (by_host, certificates, jobs, workloads, words, unclaimed) = Default::default();
        let mut index = Self {
            by_host,
            certificates,
            jobs,
            workloads,
            words,
            unclaimed,
        };
        for &object in &objects.all {
            let (namespace, mut words) = (object.namespace(), Vec::new());
            collect_words(object, &mut words);
            words.sort_unstable();
            words.dedup();
            index.words.extend(&words);
            match object.kind() {
                "Job" => words
                    .iter()
                    .for_each(|&word| index.jobs.insert(word, namespace, object)),
                kind if WORKLOAD_KINDS.contains(&kind) => words
                    .iter()
                    .for_each(|&word| index.workloads.insert(word, namespace, object)),
                "Secret" => {
                    for host in Secret::holding(object.name(), Some(object)).dns_names() {
                        index
                            .by_host
                            .insert(host.to_lowercase(), namespace, object.name());
                    }
                }
                "Certificate" => {
                    let secret = object["spec"]["secretName"].text();
                    index.certificates.insert(secret, namespace, object);
                    for host in object["spec"]["dnsNames"].items() {
                        index
                            .by_host
                            .insert(host.text().to_lowercase(), namespace, secret);
                    }
                }
                _ => {}
            }
        }
        for secret in objects.of_kind("Secret", None) {
            if Secret::holding(secret.name(), Some(secret)).is_placeholder()
                && index
                    .workloads_naming(secret.name(), secret.namespace())
                    .next()
                    .is_none()
            {
                index
                    .unclaimed
                    .insert("", secret.namespace(), secret.name());
            }
        }
        index
    }

    /// `services` are those of the webhook that may serve it.
    pub(crate) fn named(
        &self,
        name: &'a str,
        namespace: Option<&str>,
        services: &[&'a Value],
        objects: &Objects<'a>,
    ) -> Secret<'a> {
        Secret {
            certificate: self.certificates.get(name, namespace).next(),
            service: services
                .iter()
                .copied()
                .find(|service| serving_secret_of(service) == Some(name)),
            ..Secret::holding(name, objects.find("Secret", namespace, name))
        }
    }

    pub(crate) fn for_host(
        &self,
        host: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a str> {
        let wildcard = host
            .split_once('.')
            .map(|(_, domain)| format!("*.{domain}"))
            .unwrap_or_default();
        self.by_host
            .get(&host.to_lowercase(), namespace)
            .chain(self.by_host.get(&wildcard, namespace))
    }

    /// Each container of the Jobs that speak of this word, with its Job.
    pub(crate) fn jobs_naming(
        &self,
        word: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = (&'a Value, CommandLine<'a>)> {
        let jobs = self.jobs.get(word, namespace);
        jobs.flat_map(|job| {
            Pod::of(job)
                .containers()
                .map(move |container| (job, CommandLine::of(container)))
        })
    }

    pub(crate) fn unclaimed(&self, namespace: Option<&str>) -> impl Iterator<Item = &'a str> {
        self.unclaimed.get("", namespace)
    }

    /// Whether any object has this name anywhere in it, as a whole.
    pub(crate) fn is_mentioned(&self, name: &str) -> bool {
        self.words.contains(name)
    }

    pub(crate) fn workloads_naming(
        &self,
        word: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a Value> {
        self.workloads.get(word, namespace)
    }
}

fn collect_words<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => {
            words.extend(text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.')))
        }
        Value::Array(items) => items.iter().for_each(|item| collect_words(item, words)),
        // A CRD's schemas are most of a chart, and name no Secret.
        Value::Object(fields) => {
            fields
                .iter()
                .filter(|(key, _)| *key != "openAPIV3Schema")
                .for_each(|(_, field)| collect_words(field, words));
        }
        _ => {}
    }
}
