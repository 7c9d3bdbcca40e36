//! Which hosts get a credential, and the files that say so.

use std::fs;

use integration::*;

use crate::{conversion, product};

fn generate(manifests: &Manifests, flags: &[&str]) -> Ran {
    cli(
        &[&["admission-config", "-f", "-"], flags].concat(),
        manifests.to_string(),
    )
}

#[track_caller]
fn users(manifests: &Manifests, flags: &[&str]) -> Vec<String> {
    let files = Manifests::parse(&generate(manifests, flags).succeeds());
    let users = files.get("Config")["users"].as_array().unwrap();
    users
        .iter()
        .map(|user| user["name"].as_str().unwrap().into())
        .collect()
}

fn at_url(name: &str, url: &str) -> Value {
    configuration("Mutating", name, json!({"url": url}), json!({}))
}

#[test]
fn a_credential_goes_only_to_sidecars_unless_all_are_asked_for() {
    generate(&product(), &[]).fails_with(&["hook.demo.svc:443: no sidecar", "--all"]);
    assert_eq!(users(&product(), &["--all"]), ["hook.demo.svc:443"]);
    let mixed = product()
        .inject(&[])
        .with(at_url("one", "https://Policy.example/mutate"))
        .with(at_url("two", "https://policy.example:8443"));
    assert_eq!(users(&mixed, &[]), ["hook.demo.svc:443"]);
    assert_eq!(
        users(&mixed, &["--all"]),
        [
            "Policy.example:443",
            "hook.demo.svc:443",
            "policy.example:8443"
        ]
    );
}

#[test]
fn aggregated_hooks_and_conversions_are_left_out() {
    let moved = product()
        .inject(&[])
        .hook(json!({"clientConfig": aggregated_client_config("/validate")}));
    let moved = moved.configure(json!({"aggregator": {"group": AGGREGATOR_GROUP}}));
    generate(&moved, &["--all"])
        .fails_with(&["hook.demo.svc:443: its hooks go through the aggregator"]);
    let converter = product()
        .without("ValidatingWebhookConfiguration")
        .with(conversion());
    generate(&converter.inject(&[]), &["--all"]).fails_with(&["no admission hook"]);
}

#[test]
fn both_hosts_of_kyverno_are_found_before_it_has_registered_a_hook() {
    let controller = |name: &str, image: &str| {
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        product()
            .without("ValidatingWebhookConfiguration")
            .container(json!({"image": image, "args": ["--tlsSecretName=pair"]}))
            .edit("Deployment", "/metadata", metadata.clone())
            .edit(
                "Deployment",
                "/spec/template/metadata/labels",
                labels.clone(),
            )
            .edit("Service", "/metadata", metadata)
            .edit("Service", "/spec/selector", labels)
            .0
    };
    let kyverno = Manifests(
        [
            controller("kyverno-svc", "kyverno/kyverno:v1.16.0"),
            controller("cleanup", "kyverno/cleanup-controller:v1.16.0"),
        ]
        .concat(),
    );
    let both = ["cleanup.demo.svc:443", "kyverno-svc.demo.svc:443"];
    assert_eq!(users(&kyverno, &["--all"]), both);
    assert_eq!(users(&kyverno.inject(&[]), &[]), both);
    let staged = |stage| kyverno.inject(&["--aggregator", stage]);
    assert_eq!(users(&staged("prepare"), &[]), both);
    generate(&staged("on"), &["--all"]).fails_with(&["through the aggregator"]);
    assert_eq!(staged("on").doctor().ids(), [""; 0]);

    let mut unplaced = kyverno;
    for object in &mut unplaced.0 {
        object["metadata"]["namespace"] = Value::Null;
    }
    generate(&unplaced, &["--all"]).fails_with(&["has no namespace", "-n"]);
    assert_eq!(users(&unplaced, &["--all", "-n", "demo"]), both);
}

#[test]
fn a_token_for_each_kind_takes_a_kubeconfig_for_each() {
    let flags = [
        "--all",
        "--server-dir",
        "/etc/hooks/",
        "--token-file",
        "/run/{kind}/{host}",
    ];
    let files = Manifests::parse(&generate(&product(), &flags).succeeds()).0;
    for (index, kind) in ["validating", "mutating"].into_iter().enumerate() {
        assert_eq!(
            files[0]["plugins"][index]["configuration"]["kubeConfigFile"],
            format!("/etc/hooks/{kind}.kubeconfig")
        );
        assert_eq!(
            files[1 + index]["users"][0]["user"],
            json!({"tokenFile": format!("/run/{kind}/hook.demo.svc:443")})
        );
    }
    let relative = generate(&product(), &["--token-file", "token"]);
    assert!(relative.code == 2 && relative.stderr.contains("absolute path"));
}

#[test]
fn a_file_with_other_contents_is_not_overwritten_unasked() {
    let directory = Volume::default();
    let flags = ["--all", "--output-dir", &directory.arg("")];
    fs::write(directory.path("webhooks.kubeconfig"), "mine").unwrap();
    generate(&product(), &flags).fails_with(&["webhooks.kubeconfig exists", "--overwrite"]);
    assert!(!directory.path("admission.yaml").exists());
    generate(&product(), &[&flags[..], &["--overwrite"]].concat()).succeeds();
    generate(&product(), &flags).succeeds();
    let written = fs::read_to_string(directory.path("webhooks.kubeconfig")).unwrap();
    assert_contains(&written, &["/etc/kubernetes/pki/webhooks/client.key"]);
}
