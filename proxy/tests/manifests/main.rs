//! `inject`, `uninject`, `doctor -f` and `admission-config -f` on the project's own fixtures.

mod admission_config;
mod aggregator;
mod bypass;
mod certificate;
mod discovery;
mod doctor;
mod doctor_aggregator;
mod doctor_callers;
mod doctor_caveats;
mod formats;
mod profiles;
mod questions;
mod settings;
mod sidecar;
mod surroundings;
mod unseen;

use integration::*;

use self::unseen::case;

pub fn product() -> Manifests {
    Manifests::product("demo")
}

/// A webhook with no flag for its address.
pub fn fixed() -> Manifests {
    product().args(&["--port=9443"])
}

/// A second Deployment behind the product's Service, with `patch` merged into its container.
pub fn twin(name: &str, patch: Value) -> Value {
    product()
        .edit("Deployment", "/metadata", json!({"name": name}))
        .container(patch)
        .get("Deployment")
        .clone()
}

pub fn object(api_version: &str, kind: &str, name: &str, content: Value) -> Value {
    merged(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "demo"}}),
        content,
    )
}

pub fn policy(spec: Value) -> Value {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "own",
        json!({"spec": merged(json!({"podSelector": {}}), spec)}),
    )
}

pub fn https_probe(path: &str) -> Value {
    json!({"httpGet": {"path": path, "port": "https", "scheme": "HTTPS"}})
}

pub fn conversion() -> Value {
    widget_definition(json!({"service": {"name": "hook", "namespace": "demo", "path": "/convert"}}))
}

/// The risk lines of an injection that succeeds.
#[track_caller]
pub fn risks(manifests: &Manifests, flags: &[&str]) -> String {
    let ran = manifests.try_inject(flags);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let lines = ran.stderr.split_inclusive('\n');
    lines.filter(|line| line.starts_with("risk: ")).collect()
}
