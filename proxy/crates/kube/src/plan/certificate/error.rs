use std::{collections::BTreeSet, path::PathBuf};

/// Why the webhook's certificate was not found.
#[derive(Debug, thiserror::Error)]
pub(in crate::plan) enum CertificateError {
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
