//! Which of a Secret's keys are the certificate and its private key.

use std::{collections::BTreeSet, fmt};

use super::{
    error::CertificateError,
    flags::{self, Part},
};
use crate::{
    cluster::{Secret, mounted_secrets},
    diagnostic::Problem,
    manifest::Object,
    plan::{
        edits::{Injection, Keys},
        target::Target,
    },
};

pub(super) const CERT: &str = "tls.crt";
pub(super) const KEY: &str = "tls.key";
const KEYSTORES: [&str; 4] = [".p12", ".pfx", ".jks", "keystore"];

impl Keys {
    pub(super) fn named(cert: &str, key: &str) -> Self {
        Self::Named {
            cert: cert.into(),
            key: key.into(),
        }
    }

    pub(super) fn standard() -> Self {
        Self::named(CERT, KEY)
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named { cert, key } => write!(f, "{cert} and {key}"),
            Self::ByContent => f.write_str("the key pair"),
        }
    }
}

pub(super) fn choose(
    target: &Target<'_>,
    secret: &Secret<'_>,
    from_profile: Option<Keys>,
    injection: &mut Injection,
) -> Result<Keys, CertificateError> {
    let given = target.settings.tls_keys.as_ref();
    let given = given.map(|(cert, key)| Keys::named(cert, key));
    let mut differs_from = |keys: &Keys| {
        if given.as_ref().is_some_and(|given| given != keys) {
            target.note(
                injection,
                Problem::KeysDiffer {
                    secret: secret.name.to_owned(),
                    keys: keys.to_string(),
                },
            );
        }
    };
    if secret.filled_by().is_some() {
        differs_from(&Keys::standard());
        return Ok(Keys::standard());
    }
    let known = from_profile.or_else(|| from_evidence(target, secret));
    if let Some(read) = from_flags(target, secret.name) {
        differs_from(&read);
    }
    let keys = given.or(known).unwrap_or(Keys::ByContent);
    refuse_absent(&keys, target, secret)?;
    Ok(keys)
}

fn from_evidence(target: &Target<'_>, secret: &Secret<'_>) -> Option<Keys> {
    let is_standard = [CERT, KEY].iter().all(|key| secret.data.contains_key(key))
        || secret
            .object
            .is_some_and(|object| object["type"] == "kubernetes.io/tls")
        || is_patched(target);
    from_flags(target, secret.name)
        .or_else(|| from_items(target, secret.name))
        .or_else(|| is_standard.then(Keys::standard))
}

/// A patch that sets or removes `certFile` is written against the two files.
fn is_patched(target: &Target<'_>) -> bool {
    let patches = [&target.profile.config, &target.settings.config_patch];
    patches.into_iter().flatten().any(|patch| {
        let mut keys = ["certFile", "keyFile"].iter();
        keys.any(|key| patch["tls"].get(key).is_some())
    })
}

fn from_flags(target: &Target<'_>, secret: &str) -> Option<Keys> {
    let read = flags::reading(target, secret);
    let keys_of = |part| {
        let keys = read
            .iter()
            .filter(|(flag, _)| flags::part(flag) == Some(part));
        let keys: BTreeSet<_> = keys.map(|(_, key)| key.as_str()).collect();
        Vec::from_iter(keys)
    };
    match (&keys_of(Part::Certificate)[..], &keys_of(Part::Key)[..]) {
        ([cert], [key]) => Some(Keys::named(cert, key)),
        ([CERT], []) => Some(Keys::standard()),
        _ => None,
    }
}

/// A volume's `items` may give any keys the standard names.
fn from_items(target: &Target<'_>, secret: &str) -> Option<Keys> {
    let mounts = mounted_secrets(&target.pod, target.container);
    let mut mounts = mounts.iter().filter(|mount| mount.name == secret);
    mounts.find_map(|mount| {
        let key_of = |path| mount.items.iter().find(|item| item["path"] == path);
        let (cert, key) = key_of(CERT).zip(key_of(KEY))?;
        Some(Keys::named(cert["key"].text(), key["key"].text()))
    })
}

fn refuse_absent(
    keys: &Keys,
    target: &Target<'_>,
    secret: &Secret<'_>,
) -> Result<(), CertificateError> {
    let held: BTreeSet<_> = secret.data.keys().map(|key| (*key).to_owned()).collect();
    let name = secret.name.to_owned();
    if let Keys::Named { cert, key } = keys {
        if held.is_empty() || (held.contains(cert) && held.contains(key)) {
            return Ok(());
        }
        return Err(CertificateError::KeysMissing {
            secret: name,
            held,
            cert_key: cert.clone(),
            key_key: key.clone(),
        });
    }
    if secret.has_certificate() {
        return Ok(());
    }
    if !held.is_empty() && !secret.is_placeholder() {
        return Err(CertificateError::NoPem { secret: name, held });
    }
    let read = flags::reading(target, secret.name).into_iter();
    let keystores: BTreeSet<_> = read
        .map(|(_, key)| key)
        .filter(|key| KEYSTORES.iter().any(|ending| key.ends_with(ending)))
        .collect();
    if keystores.is_empty() {
        return Ok(());
    }
    Err(CertificateError::NoPem {
        secret: name,
        held: keystores,
    })
}
