//! The order in which the sources count: flags, proof on a cluster, the profile, and then clues.

use std::path::Path;

use super::{error::CertificateError, evidence, flags, keys, proof};
use crate::{
    cluster::mounted_secrets,
    diagnostic::Problem,
    plan::{
        edits::{Certificate, Injection, Keys},
        target::Target,
    },
};

pub(in crate::plan) fn find(
    target: &Target<'_>,
    injection: &mut Injection,
) -> Result<Certificate, CertificateError> {
    let settings = &target.settings;
    if let Some(secret) = &settings.ca_secret {
        return Ok(Certificate::Followed {
            secret: secret.clone(),
            is_ca: true,
        });
    }
    let from_profile = from_profile(target);
    if settings.tls_secret.is_none()
        && let Some(proved) = proof::find(target, from_profile.as_ref().ok())
    {
        return Ok(proved);
    }
    let (name, known_keys) = match (&settings.tls_secret, from_profile) {
        // Naming the Secret that the profile found must not lose the profile's keys.
        (Some(named), Ok(Some(Certificate::Mounted { secret, keys }))) if secret == *named => {
            (secret, Some(keys))
        }
        (Some(named), from_profile) => {
            if !target.cluster.secrets().is_mentioned(named) {
                target.note(
                    injection,
                    Problem::SecretUnknown {
                        secret: named.clone(),
                    },
                );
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
        (None, Ok(None)) => (evidence::choose(target, injection)?, None),
        // It may copy its files from a Secret that it does not mount.
        (None, Err(error @ CertificateError::NotFromOneSecret { .. })) => {
            let chosen = evidence::choose(target, injection).ok();
            let unmounted = chosen.filter(|name| !is_mounted(name, target));
            (unmounted.ok_or(error)?, None)
        }
        (None, Err(error)) => return Err(error),
    };
    let secret = evidence::secret(&name, target);
    let keys = keys::choose(target, &secret, known_keys, injection)?;
    if keys == Keys::ByContent && is_read_through_the_api(&name, target) {
        return Ok(Certificate::Followed {
            secret: name,
            is_ca: false,
        });
    }
    Ok(Certificate::Mounted { secret: name, keys })
}

/// Such a webhook changes its certificate and the `caBundle` at once, and a mounted copy would lag by a minute.
fn is_read_through_the_api(name: &str, target: &Target<'_>) -> bool {
    !is_mounted(name, target)
        && ["get", "watch"]
            .iter()
            .all(|verb| target.rights().may(verb, "secrets", Some(name)).is_some())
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
