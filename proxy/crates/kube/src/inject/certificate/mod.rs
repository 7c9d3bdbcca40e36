//! Finds a certificate that the hooks' `caBundle` already trusts: first the Secret, then its keys.

mod clue;
mod evidence;
mod flags;
mod keys;
mod rights;
mod secret;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub(super) use self::keys::Keys;
use self::{rights::may, secret::Secret};
use super::{Notes, Topic, target::Target};
use crate::manifest::{Object, mounted_secrets};

/// Why the webhook's certificate was not found.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error(
        "Secret {secret} has {held:?}, not {cert_key} and {key_key}. Add --tls-keys CERT,KEY, or --tls-secret NAME"
    )]
    KeysMissing {
        secret: String,
        held: BTreeSet<String>,
        cert_key: String,
        key_key: String,
    },
    #[error(
        "Secret {secret} is known to have only {held:?}, and the sidecar needs a certificate and a key in PEM. \
        If it has those too, name them: --tls-keys CERT,KEY. Or name another Secret: --tls-secret NAME"
    )]
    NoPem {
        secret: String,
        held: BTreeSet<String>,
    },
    #[error(
        "its certificate {path} is not from one mounted Secret. Name one that the caBundle trusts with --tls-secret"
    )]
    NotFromOneSecret { path: PathBuf },
    #[error("{why}, and name it with --tls-secret")]
    Unavailable { why: String },
    #[error(
        "any of the Secrets {names:?} may have its certificate. Name the one that does: --tls-secret NAME"
    )]
    SeveralSecrets { names: BTreeSet<String> },
    #[error(
        "no Secret in the input has its certificate, so that probably exists only in memory, where a sidecar cannot get it. \
        Set the chart's values so that the webhook mounts its certificate from a Secret and the caBundle has that CA \
        (look for cert-manager, certs or secretName), and inject again. \
        If a Secret does have it, name that with --tls-secret NAME, or one with its CA with --ca-secret NAME"
    )]
    InMemory,
    #[error(
        "no Secret in the input has its certificate, but it may create Secrets, and so probably makes one as it starts. \
        Find the name with `kubectl get secrets` where it runs, and add --tls-secret NAME, or --ca-secret NAME if that has only a CA. \
        If there is none, the certificate exists only in memory: set the chart's values so that it comes from a Secret"
    )]
    MadeAtRunTime,
    #[error(
        "its certificate {value} is not from Secret {secret}. Name one that the caBundle trusts with --tls-secret"
    )]
    OutsideSecret { value: String, secret: String },
}

pub(super) enum Certificate {
    Mounted {
        secret: String,
        keys: Keys,
    },
    /// Read through the API.
    Followed {
        secret: String,
        is_ca: bool,
    },
}

pub(super) fn find(
    target: &Target<'_>,
    objects: &[&Value],
    notes: &mut Notes,
) -> Result<Certificate, CertificateError> {
    let settings = &target.settings;
    if let Some(secret) = &settings.ca_secret {
        return Ok(Certificate::Followed {
            secret: secret.clone(),
            is_ca: true,
        });
    }
    let (name, known_keys) = match (&settings.tls_secret, from_profile(target)) {
        // Naming the Secret that the profile found must not lose the profile's keys.
        (Some(named), Ok(Some(Certificate::Mounted { secret, keys }))) if secret == *named => {
            (secret, Some(keys))
        }
        (Some(named), from_profile) => {
            if !evidence::is_mentioned(named, objects) {
                notes.risk_about(Topic::Certificate, format_args!("nothing in the input makes or names Secret {named}. Unless it has a certificate that the caBundle trusts, every call fails, in observe too"));
            }
            // A profile that speaks of an unmounted Secret means one of the standard form.
            let is_standard = matches!(
                from_profile,
                Ok(Some(Certificate::Followed { .. })) | Err(CertificateError::Unavailable { .. })
            );
            (named.clone(), is_standard.then(Keys::standard))
        }
        (None, Ok(Some(Certificate::Mounted { secret, keys }))) => (secret, Some(keys)),
        (None, Ok(Some(followed))) => return Ok(followed),
        (None, Ok(None)) => (evidence::choose(target, objects, notes)?, None),
        // It may copy its files from a Secret that it does not mount.
        (None, Err(error @ CertificateError::NotFromOneSecret { .. })) => {
            let chosen = evidence::choose(target, objects, notes).ok();
            let unmounted = chosen.filter(|name| !is_mounted(name, target));
            (unmounted.ok_or(error)?, None)
        }
        (None, Err(error)) => return Err(error),
    };
    let secret = Secret::named(&name, target, objects);
    let keys = keys::choose(target, &secret, known_keys, notes)?;
    if keys == Keys::ByContent && is_read_through_the_api(&name, target, objects) {
        return Ok(Certificate::Followed {
            secret: name,
            is_ca: false,
        });
    }
    Ok(Certificate::Mounted { secret: name, keys })
}

/// Such a webhook changes its certificate and the `caBundle` at once, and a mounted copy would lag by a minute.
fn is_read_through_the_api(name: &str, target: &Target<'_>, objects: &[&Value]) -> bool {
    !is_mounted(name, target)
        && ["get", "watch"]
            .iter()
            .all(|verb| may(target, objects, verb, name).is_some())
}

fn is_mounted(name: &str, target: &Target<'_>) -> bool {
    let mounts = mounted_secrets(&target.pod, target.container);
    mounts.iter().any(|mount| mount.name == name)
}

fn from_profile(target: &Target<'_>) -> Result<Option<Certificate>, CertificateError> {
    let (hints, command_line) = (&target.profile.certificate, &target.command_line);
    let named = hints
        .cert_file
        .read(command_line)
        .zip(hints.key_file.read(command_line));
    if let Some((cert, key)) = named {
        return in_one_secret(target, cert.as_ref(), key.as_ref()).map(Some);
    }
    if let Some(directory) = hints.directory.read(command_line) {
        return in_directory(target, directory.as_ref()).map(Some);
    }
    let followed = [(&hints.secret, false), (&hints.ca_secret, true)]
        .into_iter()
        .find_map(|(hint, is_ca)| Some((hint.read(command_line)?, is_ca)));
    match (followed, &hints.unavailable) {
        (Some((secret, is_ca)), _) if !secret.contains("$(") => Ok(Some(Certificate::Followed {
            secret: secret.into(),
            is_ca,
        })),
        (_, Some(why)) => Err(CertificateError::Unavailable { why: why.clone() }),
        _ => Ok(None),
    }
}

/// The files have the standard names, unless flags such as `--webhook-cert-name` give them others.
fn in_directory(target: &Target<'_>, directory: &Path) -> Result<Certificate, CertificateError> {
    let pair = |cert, key| in_one_secret(target, &directory.join(cert), &directory.join(key));
    match flags::file_names(&target.command_line) {
        (Some(cert), Some(key)) => pair(cert, key),
        (None | Some(keys::CERT), None | Some(keys::KEY)) => pair(keys::CERT, keys::KEY),
        // One such flag alone may as well be the name of an object.
        _ => match pair(keys::CERT, keys::KEY)? {
            Certificate::Mounted { secret, .. } => Ok(Certificate::Mounted {
                secret,
                keys: Keys::ByContent,
            }),
            followed => Ok(followed),
        },
    }
}

fn in_one_secret(
    target: &Target<'_>,
    cert: &Path,
    key: &Path,
) -> Result<Certificate, CertificateError> {
    match flags::secret_at(target, cert).zip(flags::secret_at(target, key)) {
        Some((cert, key)) if cert.name == key.name => Ok(Certificate::Mounted {
            secret: cert.name.to_owned(),
            keys: Keys::named(&cert.key, &key.key),
        }),
        _ => Err(CertificateError::NotFromOneSecret { path: cert.into() }),
    }
}

/// The namespace's objects of one kind.
fn nearby<'a>(
    kind: &str,
    target: &Target<'_>,
    objects: &[&'a Value],
) -> impl Iterator<Item = &'a Value> {
    let all = objects.iter().copied();
    all.filter(move |object| object.kind() == kind && object.may_be_in(target.namespace.as_deref()))
}
