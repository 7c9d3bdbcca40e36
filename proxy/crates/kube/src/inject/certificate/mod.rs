//! Finds a certificate that the hooks' `caBundle` already trusts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::target::Target;
use crate::manifest::{Flag, find as find_object, mounted_file, mounted_secrets};

const STANDARD_KEYS: (&str, &str) = ("tls.crt", "tls.key");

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
        "its certificate {path} is not from one mounted Secret. Name one that the caBundle trusts with --tls-secret"
    )]
    NotFromOneSecret { path: PathBuf },
    #[error("{why}, and name it with --tls-secret")]
    Unavailable { why: String },
    #[error(
        "it mounts the Secrets {names:?}. Name the one with its certificate: --tls-secret NAME"
    )]
    SeveralSecrets { names: BTreeSet<String> },
    #[error(
        "it mounts no Secret. Name the one with its certificate (--tls-secret NAME) or with its CA (--ca-secret NAME)"
    )]
    NoSecret,
    #[error(
        "its certificate {value} is not from Secret {secret}. Name one that the caBundle trusts with --tls-secret"
    )]
    OutsideSecret { value: String, secret: String },
    #[error(
        "it reads {used:?} from Secret {secret} at {directory}, not tls.crt and tls.key. Add --tls-keys CERT,KEY"
    )]
    OtherKeys {
        used: BTreeSet<String>,
        secret: String,
        directory: String,
    },
}

pub(super) enum Certificate {
    Mounted {
        secret: String,
        cert_key: String,
        key_key: String,
    },
    /// Read through the API.
    Followed { secret: String, is_ca: bool },
}

pub(super) fn find(
    target: &Target<'_>,
    objects: &[&Value],
) -> Result<Certificate, CertificateError> {
    let settings = &target.settings;
    let keys = settings
        .tls_keys
        .as_ref()
        .map(|(cert, key)| (cert.as_str(), key.as_str()));
    let found = match (
        &settings.ca_secret,
        &settings.tls_secret,
        from_profile(target),
    ) {
        (Some(secret), _, _) => Certificate::Followed {
            secret: secret.clone(),
            is_ca: true,
        },
        // Naming the Secret that the profile found must not lose the profile's keys.
        (_, Some(named), Ok(Some(found)))
            if keys.is_none()
                && matches!(&found, Certificate::Mounted { secret, .. } if secret == named) =>
        {
            found
        }
        (_, Some(secret), _) => mounted(secret, keys.unwrap_or(STANDARD_KEYS)),
        (_, _, from_profile) => match (from_profile?, keys) {
            (Some(Certificate::Mounted { secret, .. }), Some(keys)) => mounted(&secret, keys),
            (Some(found), _) => found,
            (None, _) => only_mounted_secret(target, keys)?,
        },
    };
    if let Certificate::Mounted {
        secret,
        cert_key,
        key_key,
    } = &found
        && let Some(object) = find_object(objects, "Secret", target.namespace.as_deref(), secret)
    {
        let held: BTreeSet<_> = ["data", "stringData"]
            .iter()
            .filter_map(|field| object[field].as_object())
            .flat_map(|data| data.keys())
            .collect();
        if !held.is_empty() && [cert_key, key_key].iter().any(|key| !held.contains(key)) {
            return Err(CertificateError::KeysMissing {
                secret: secret.clone(),
                held: held.into_iter().cloned().collect(),
                cert_key: cert_key.clone(),
                key_key: key_key.clone(),
            });
        }
    }
    Ok(found)
}

fn mounted(secret: &str, (cert_key, key_key): (&str, &str)) -> Certificate {
    Certificate::Mounted {
        secret: secret.into(),
        cert_key: cert_key.into(),
        key_key: key_key.into(),
    }
}

fn from_profile(target: &Target<'_>) -> Result<Option<Certificate>, CertificateError> {
    let (hints, command_line) = (&target.profile.certificate, &target.command_line);
    let in_directory = hints.directory.read(command_line).map(|directory| {
        (
            Path::new(directory).join(STANDARD_KEYS.0),
            Path::new(directory).join(STANDARD_KEYS.1),
        )
    });
    let named = hints
        .cert_file
        .read(command_line)
        .zip(hints.key_file.read(command_line))
        .map(|(cert, key)| (cert.into(), key.into()));
    if let Some((cert, key)) = named.or(in_directory) {
        let in_secret = |path| {
            mounted_file(&target.pod, target.container, path).filter(|file| file.kind == "Secret")
        };
        return match in_secret(&cert).zip(in_secret(&key)) {
            Some((cert, key)) if cert.name == key.name => {
                Ok(Some(mounted(cert.name, (&cert.key, &key.key))))
            }
            _ => Err(CertificateError::NotFromOneSecret { path: cert.clone() }),
        };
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

fn only_mounted_secret(
    target: &Target<'_>,
    keys: Option<(&str, &str)>,
) -> Result<Certificate, CertificateError> {
    let mounts = mounted_secrets(&target.pod, target.container);
    let names: BTreeSet<_> = mounts.iter().map(|(name, _)| *name).collect();
    let (secret, directory) = match mounts.first() {
        Some(&only) if names.len() == 1 => only,
        Some(_) => {
            return Err(CertificateError::SeveralSecrets {
                names: names.into_iter().map(str::to_owned).collect(),
            });
        }
        None => return Err(CertificateError::NoSecret),
    };
    // Files that its flags name in there tell whether the standard keys are a safe guess.
    let in_secret = |path: &str| {
        mounted_file(&target.pod, target.container, Path::new(path))
            .filter(|file| file.name == secret)
            .map(|file| file.key)
    };
    let used: BTreeSet<_> = target
        .command_line
        .flags
        .iter()
        .filter_map(|flag| in_secret(&flag.value))
        .filter(|key| !key.is_empty() && key != "ca.crt")
        .collect();
    let is_elsewhere = |flag: &&Flag<'_>| {
        names_own_certificate(flag)
            && !mounts
                .iter()
                .any(|(_, directory)| Path::new(&flag.value).starts_with(directory))
    };
    if let Some(Flag { value, .. }) = target
        .command_line
        .flags
        .iter()
        .find(is_elsewhere)
        .filter(|_| used.is_empty())
    {
        return Err(CertificateError::OutsideSecret {
            value: value.clone(),
            secret: secret.to_owned(),
        });
    }
    // The volume's `items` may give other keys the standard names.
    let key_of = |file| in_secret(&format!("{directory}/{file}"));
    match (keys, key_of(STANDARD_KEYS.0).zip(key_of(STANDARD_KEYS.1))) {
        (Some(keys), _) => Ok(mounted(secret, keys)),
        (None, Some((cert, key))) if used.is_empty() || used.contains(&cert) => {
            Ok(mounted(secret, (&cert, &key)))
        }
        _ if used.contains(STANDARD_KEYS.0) => Ok(mounted(secret, STANDARD_KEYS)),
        _ => Err(CertificateError::OtherKeys {
            used,
            secret: secret.to_owned(),
            directory: directory.to_owned(),
        }),
    }
}

fn names_own_certificate(flag: &Flag<'_>) -> bool {
    let words = flag.words();
    let has_any = |wanted: &[&str]| words.split(' ').any(|word| wanted.contains(&word));
    flag.value.starts_with('/')
        && has_any(&["cert", "certs", "certificate", "crt"])
        && !has_any(&["ca", "client", "metrics", "ssl"])
}
