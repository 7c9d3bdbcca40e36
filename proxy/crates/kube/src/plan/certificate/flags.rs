//! What a webhook's flags and variables say about its certificate, told by the words in their names.

use std::path::Path;

use crate::{
    cluster::{MountedFile, mounted_file},
    manifest::{CommandLine, Flag},
    plan::target::Target,
};

const CERTIFICATE: [&str; 5] = ["cert", "certs", "certificate", "certificates", "crt"];
const TLS: [&str; 4] = ["tls", "ssl", "pki", "keystore"];
const WEBHOOK: [&str; 3] = ["webhook", "webhooks", "admission"];
const NEVER_THE_WEBHOOK: [&str; 5] = ["ca", "cacert", "client", "metrics", "trust"];
/// These also appear in the names of products, so "webhook" beside them outweighs them.
const OTHER_TRAFFIC: [&str; 9] = [
    "grpc", "etcd", "redis", "db", "database", "postgres", "kafka", "ldap", "default",
];

/// A name in lower case, taken apart.
pub(super) struct Words(String);

impl Words {
    pub(super) fn of(name: &str) -> Self {
        Self(name.to_lowercase())
    }

    pub(super) fn of_flag(flag: &Flag<'_>) -> Self {
        Self(flag.words())
    }

    pub(super) fn has_any(&self, wanted: &[&str]) -> bool {
        let mut words = self.0.split(|c: char| !c.is_alphanumeric());
        words.any(|word| wanted.contains(&word))
    }

    pub(super) fn are_about_tls(&self) -> bool {
        self.has_any(&CERTIFICATE) || self.has_any(&TLS)
    }

    pub(super) fn are_about_the_webhook(&self) -> bool {
        self.has_any(&WEBHOOK)
    }

    pub(super) fn are_about_something_else(&self) -> bool {
        self.has_any(&NEVER_THE_WEBHOOK)
            || (self.has_any(&OTHER_TRAFFIC) && !self.are_about_the_webhook())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Certificate,
    Key,
}

/// Which half of the webhook's own pair a flag is about.
pub(super) fn part(flag: &Flag<'_>) -> Option<Part> {
    let words = Words::of_flag(flag);
    // OpenSSL's variables name the CAs to trust.
    if words.are_about_something_else() || flag.name.starts_with("SSL_CERT_") {
        None
    } else if words.has_any(&["key", "keyfile"]) {
        Some(Part::Key)
    } else if words.has_any(&CERTIFICATE) || words.has_any(&["certfile", "certdir"]) {
        Some(Part::Certificate)
    } else {
        None
    }
}

pub(super) fn secret_at<'a>(target: &Target<'a>, path: &Path) -> Option<MountedFile<'a>> {
    mounted_file(&target.pod, target.container, path).filter(|file| file.kind == "Secret")
}

/// Each flag that names a file from this Secret, with that file's key.
pub(super) fn reading<'t, 'a>(target: &'t Target<'a>, secret: &str) -> Vec<(&'t Flag<'a>, String)> {
    let read = |flag: &'t Flag<'a>| {
        let file = secret_at(target, flag.value.as_ref())?;
        (file.name == secret && !file.key.is_empty()).then_some((flag, file.key))
    };
    target.command_line.flags.iter().filter_map(read).collect()
}

/// The names that flags give the certificate's and the key's files, within a directory.
pub(super) fn file_names<'c>(line: &'c CommandLine<'_>) -> (Option<&'c str>, Option<&'c str>) {
    let names_a_file = |flag: &&Flag<'_>| {
        let words = Words::of_flag(flag);
        (words.are_about_tls() || words.are_about_the_webhook() || flag.words() == "key name")
            && words.has_any(&["name", "file", "filename", "key"])
            && !words.has_any(&["secret", "service", "dns", "common", "issuer"])
            && !words.has_any(&["size", "type", "algorithm"])
            && !flag.value.is_empty()
            && !flag.value.contains(['/', '$'])
    };
    let name_of = |wanted| {
        let mut flags = line.flags.iter().filter(names_a_file);
        let last = flags.rfind(|flag| part(flag) == Some(wanted));
        last.map(|flag| flag.value.as_str())
    };
    (name_of(Part::Certificate), name_of(Part::Key))
}
