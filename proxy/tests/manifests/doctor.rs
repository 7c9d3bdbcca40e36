//! Each finding that manifests can show: once provoked, and once absent from nearly the same manifests.

use std::time::{Duration, SystemTime};

use integration::*;

use crate::{client_certificates, conversion, fixed, https_probe, object, policy, product};

const SIDECAR: &str = "/spec/template/spec/initContainers/0";

fn enforced(manifests: Manifests) -> Manifests {
    tokens_only(manifests).configure(client_certificates())
}

/// Manifests cannot show that an API server sends tokens, so this is `unproved` at best.
fn tokens_only(manifests: Manifests) -> Manifests {
    manifests.inject(&["--mode", "enforce"])
}

fn closed_by(how: &str) -> Manifests {
    fixed()
        .inject(&["--mode", "enforce", "--close-bypass", how])
        .configure(client_certificates())
}

/// `well` has no finding, and `ill` has just this one. Both may take only tokens.
#[track_caller]
pub(crate) fn assert_finds(
    well: &Manifests,
    ill: Manifests,
    id: &str,
    state: &str,
    parts: &[&str],
) {
    let (before, report) = (well.doctor(), ill.doctor());
    assert!(
        before.ids().iter().all(|id| *id == "no_credential"),
        "{:#}",
        before.0
    );
    let mut new = report.ids();
    new.retain(|id| !before.ids().contains(id));
    assert_eq!(
        (new, *report.states().last().unwrap()),
        (vec![id], state),
        "{:#}",
        report.0
    );
    assert_contains(&report.finding(id), parts);
}

#[test]
fn the_five_states() {
    let healthy = enforced(product());
    assert_finds(
        &healthy,
        tokens_only(product()),
        "no_credential",
        "unproved",
        &["only a token would count"],
    );
    assert_eq!(
        [
            healthy.doctor().states(),
            product().inject(&[]).doctor().states()
        ],
        [["protected"], ["observing"]]
    );
    assert_finds(
        &healthy,
        product(),
        "no_sidecar",
        "unprotected",
        &["inject"],
    );
    assert_finds(
        &healthy,
        product().without("Service"),
        "no_sidecar",
        "unprotected",
        &["Service demo/hook was not found"],
    );
    assert_finds(
        &healthy,
        healthy.clone().configure(json!({"mode": "audit"})),
        "invalid_configuration",
        "broken",
        &["enforce, observe"],
    );
    assert_finds(
        &healthy,
        healthy.clone().without("ConfigMap"),
        "invalid_configuration",
        "broken",
        &["was not found"],
    );
    assert_finds(
        &healthy,
        product().hook(json!({"clientConfig": {"service": {"port": 1}}})),
        "no_backend",
        "broken",
        &["no port 1"],
    );
}

#[test]
fn a_hook_that_the_sidecar_would_refuse() {
    let healthy = tokens_only(product());
    for (patch, reason) in [
        (
            json!({"origins": ["https://hook.other.svc"]}),
            "wrong_audience: expected https://hook.other.svc/validate, received https://hook.demo.svc:443/validate",
        ),
        (
            json!({"routes": [{"path": "/validate", "binding": "mutating"}]}),
            "wrong_binding",
        ),
        (
            json!({"routes": [{"path": "/validate", "configurations": ["validating/x"]}]}),
            "configuration_not_allowed",
        ),
    ] {
        let ill = healthy.clone().configure(patch);
        assert_finds(&healthy, ill.clone(), "hook_refused", "broken", &[reason]);
        let with_certificates = ill.clone().configure(client_certificates());
        assert_finds(
            &healthy,
            with_certificates,
            "hook_refused",
            "protected",
            &["its token"],
        );
        assert_eq!(
            ill.configure(json!({"mode": "observe"}))
                .doctor()
                .verdicts(),
            ["unsafe"]
        );
    }
    let moved = enforced(product())
        .hook(json!({"clientConfig": {"service": {"path": "/moved"}}}))
        .doctor();
    assert_eq!(moved.ids(), ["hook_refused", "unused_route"]);
    assert_contains(&moved.finding("hook_refused"), &["no_route"]);
}

#[test]
fn conversions_probes_and_routes_that_do_not_fit() {
    let healthy = enforced(product());
    assert_finds(
        &enforced(product().with(conversion())),
        healthy.clone().with(conversion()),
        "conversion_without_route",
        "broken",
        &["{path: /convert, type: conversion}"],
    );
    let probed = json!({"livenessProbe": https_probe("/healthz")});
    assert_finds(
        &enforced(product().container(probed.clone())),
        healthy.clone().container(probed),
        "probe_without_route",
        "broken",
        &["{path: /healthz, type: probe}"],
    );
    let spare = healthy
        .clone()
        .configure(json!({"routes": [{"path": "/validate"}, {"prefix": "/spare"}]}));
    assert_finds(
        &healthy,
        spare,
        "unused_route",
        "protected",
        &["nothing calls /spare/*"],
    );
}

#[test]
fn certificates_that_are_untrusted_or_near_expiry() {
    let (ca, day) = (Ca::new("ca").unwrap(), Duration::from_secs(86_400));
    let serving = |name: &str, ends: SystemTime, bundle: &Ca| {
        let pair = ca
            .issue_with(&[name], rcgen::KeyPair::generate().unwrap(), |params| {
                params.not_after = ends.into()
            })
            .unwrap();
        let secret = object(
            "v1",
            "Secret",
            "hook-tls",
            json!({"data": {"tls.crt": base64(&pair.cert), "tls.key": ""}}),
        );
        enforced(
            product()
                .with(secret)
                .hook(json!({"clientConfig": {"caBundle": base64(&bundle.pem())}})),
        )
    };
    let (name, next_year) = ("hook.demo.svc", SystemTime::now() + 365 * day);
    let healthy = serving(name, next_year, &ca);
    assert_finds(
        &healthy,
        serving(name, next_year, &Ca::new("ca").unwrap()),
        "untrusted_ca_bundle",
        "broken",
        &["another CA"],
    );
    assert_finds(
        &healthy,
        serving("other.svc", next_year, &ca),
        "untrusted_ca_bundle",
        "broken",
        &["not valid for name"],
    );
    assert_finds(
        &healthy,
        serving(name, SystemTime::now() + 3 * day, &ca),
        "certificate_expiring",
        "protected",
        &["expires at"],
    );
    assert_contains(
        &serving(name, SystemTime::now() - day, &ca)
            .doctor()
            .finding("certificate_expiring"),
        &["expired at"],
    );
}

#[test]
fn a_webhook_that_can_be_reached_around_its_sidecar() {
    assert_finds(
        &closed_by("redirect"),
        closed_by("none"),
        "bypass_open",
        "unprotected",
        &["port 9443"],
    );
    let fenced = closed_by("network-policy");
    assert_finds(
        &fenced,
        fenced.clone().with(policy(json!({"ingress": [{}]}))),
        "bypass_open",
        "unprotected",
        &["--close-bypass"],
    );
    let skipping = fenced
        .clone()
        .edit("Service", "/spec/ports/0", json!({"targetPort": 9443}))
        .doctor();
    assert_eq!(
        (skipping.ids(), skipping.states()),
        (vec!["service_skips_sidecar"], vec!["protected", "broken"])
    );
}

#[test]
fn a_configuration_that_never_reloads_and_a_missing_token() {
    let healthy = enforced(product());
    let by_sub_path =
        json!({"mountPath": "/etc/webhook-auth-proxy/config.yaml", "subPath": "config.yaml"});
    assert_finds(
        &healthy,
        healthy.clone().edit(
            "Deployment",
            &format!("{SIDECAR}/volumeMounts/0"),
            by_sub_path,
        ),
        "sub_path",
        "protected",
        &["never reaches"],
    );

    let no_automatic = tokens_only(product())
        .pod(json!({"automountServiceAccountToken": false, "serviceAccountName": "hook"}));
    let no_token = no_automatic.clone().edit(
        "Deployment",
        &format!("{SIDECAR}/volumeMounts/1"),
        json!({"mountPath": "/elsewhere"}),
    );
    assert_finds(
        &no_automatic,
        no_token,
        "keys_unreachable",
        "broken",
        &["kubectl auth can-i get /openid/v1/jwks --as system:serviceaccount:demo:hook"],
    );
}

#[test]
fn a_hook_that_fails_open_or_skips_namespaces() {
    let healthy = enforced(product());
    assert_finds(
        &healthy,
        healthy.clone().hook(json!({"failurePolicy": "Ignore"})),
        "fails_open",
        "protected",
        &["onRefusal: deny"],
    );
    let by_aks = json!({"matchExpressions": [{"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}]});
    let selective = healthy.hook(json!({"namespaceSelector": by_aks}));
    let system = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "labels": {"kubernetes.azure.com/managedby": "aks"}}});
    assert_finds(
        &selective,
        selective.clone().with(system),
        "skipped_namespaces",
        "protected",
        &[
            "not reviewed in kube-system ",
            "admissions.enforcer/disabled",
        ],
    );
}

#[test]
fn rules_that_block_the_token_request_or_match_nothing() {
    let ruled = |resource: &str| {
        enforced(product()).hook(json!({"rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}]}))
    };
    assert_finds(
        &ruled("*"),
        ruled("*/*"),
        "blocks_token_request",
        "protected",
        &["serviceaccounts/token in kube-system", "matchCondition"],
    );
    let excepted = ruled("*/*").hook(
        json!({"matchConditions": [{"name": "x", "expression": "request.subResource != 'token'"}]}),
    );
    assert_finds(
        &excepted,
        ruled("serviceaccounts/*"),
        "blocks_token_request",
        "protected",
        &[],
    );

    assert_finds(
        &ruled("pods"),
        ruled("pod"),
        "rule_never_matches",
        "protected",
        &["\"pod\"", "plural"],
    );
    let role = |resource| {
        ruled("pods").with(object(
            "rbac.authorization.k8s.io/v1",
            "Role",
            "r",
            json!({"rules": [{"apiGroups": [""], "resources": [resource]}]}),
        ))
    };
    assert_finds(
        &role("pods/log"),
        role("pod/log"),
        "rule_never_matches",
        "protected",
        &["\"pod/log\""],
    );
}

#[test]
fn only_the_webhooks_own_address_counts_as_loopback() {
    let open = closed_by("none");
    let well = open.clone().args(&["--webhookServerHost=localhost"]);
    let advice = ["Bind it to 127.0.0.1"];
    assert_finds(
        &well,
        open.args(&["--redis-host=localhost"]),
        "bypass_open",
        "unprotected",
        &advice,
    );
    assert_finds(
        &well,
        enforced(product()).args(&["--listen=:9443"]),
        "webhook_unreachable",
        "broken",
        &advice,
    );
}
