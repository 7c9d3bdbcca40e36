//! `doctor` and the aggregation layer. Where a test needs a cluster, its facts and each `/status` are simulated.

use integration::*;
use webhook_auth_proxy_kube::cluster::Facts;

use crate::{
    client_certificates,
    doctor::assert_finds,
    doctor_callers::{self, examined},
    object, product,
};

const DELETE: &str = "`kubectl delete apiservice v1.hook.demo.webhook-auth-proxy.internal`";

fn prepared(mode: &str) -> Manifests {
    let spec = json!({"group": AGGREGATOR_GROUP, "version": "v1", "service": {"name": "hook", "namespace": "demo"}});
    let api_service = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{AGGREGATOR_GROUP}")}, "spec": spec});
    product()
        .inject(&["--mode", mode])
        .configure(json!({"aggregator": {"group": AGGREGATOR_GROUP}}))
        .with(api_service)
}

fn moved() -> Manifests {
    prepared("enforce").hook(json!({"clientConfig": aggregated_client_config("/validate")}))
}

fn trusting(manifests: Manifests, ca: &Ca) -> Manifests {
    manifests.edit(
        "APIService",
        "/spec",
        json!({"caBundle": base64(&ca.pem())}),
    )
}

#[test]
fn the_rules_for_a_hook_apply_behind_its_api_service() {
    let report = moved().doctor();
    assert_eq!(report.states(), ["protected"]);
    assert_eq!(
        report.0["webhooks"][0]["workloads"],
        json!(["Deployment demo/hook"])
    );
    let in_namespace = |name| doctor(&["-f", "-", "-n", name], &moved().to_string());
    assert_eq!(in_namespace("demo").0, report.0);
    assert_eq!(in_namespace("default").states(), [""; 0]);

    let other_caller = json!({"aggregator": {"callers": [{"user": "other", "apiGroups": ["*"]}]}});
    assert_finds(
        &moved(),
        moved().configure(other_caller),
        "hook_refused",
        "broken",
        &["subject_not_allowed"],
    );
    let conversion = moved().with(widget_definition(aggregated_client_config("/convert")));
    let routes = json!({"routes": [{"path": "/validate"}, {"path": "/convert", "type": "conversion", "requireCredential": true}]});
    let closed = conversion.clone().configure(routes.clone());
    assert_finds(
        &closed,
        conversion,
        "conversion_without_route",
        "broken",
        &["{path: /convert, type"],
    );
    let direct = moved().with(crate::conversion()).configure(routes);
    assert_finds(
        &closed,
        direct,
        "hook_refused",
        "broken",
        &["--aggregator on"],
    );

    let everything = json!({"rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]});
    assert_eq!(
        moved().hook(everything).doctor().ids(),
        [""; 0],
        "it needs no TokenRequest"
    );
}

#[test]
fn the_bundle_that_counts_is_the_api_services() {
    let (ca, other) = (Ca::new("ca").unwrap(), Ca::new("other").unwrap());
    let data = json!({"data": {"tls.crt": base64(&ca.issue(&["hook.demo.svc"]).unwrap().cert)}});
    let bundles = |of_api_service: &Ca, of_hook: &Ca| {
        trusting(moved(), of_api_service)
            .with(object("v1", "Secret", "hook-tls", data.clone()))
            .hook(json!({"clientConfig": {"caBundle": base64(&of_hook.pem())}}))
    };
    assert_finds(
        &bundles(&ca, &other),
        bundles(&other, &ca),
        "untrusted_ca_bundle",
        "broken",
        &["another CA", "hook.demo.svc"],
    );
    let careless = moved().edit(
        "APIService",
        "/spec",
        json!({"insecureSkipTLSVerify": true}),
    );
    assert_finds(
        &moved(),
        careless,
        "api_service_unverified",
        "protected",
        &["caBundle"],
    );
}

#[test]
fn an_api_service_without_its_sidecar_is_broken_with_no_hook_at_all() {
    let hookless = || prepared("observe").without("ValidatingWebhookConfiguration");
    assert_eq!(hookless().doctor().states(), ["observing"]);
    let bare = hookless()
        .without("Deployment")
        .with(product().get("Deployment").clone());
    for (ill, why) in [
        (
            hookless().without("Service"),
            "Service demo/hook was not found",
        ),
        (hookless().without("Deployment"), "leads to no workload"),
        (bare, "no sidecar there"),
        (
            hookless().configure(json!({"aggregator": null})),
            "no `aggregator`",
        ),
        (
            hookless().configure(json!({"aggregator": {"group": "other.example"}})),
            "no `aggregator`",
        ),
    ] {
        let report = ill.doctor();
        assert_eq!(report.states()[0], "broken");
        assert_contains(
            &report.finding("api_service_orphaned"),
            &[why, "first move back", DELETE],
        );
    }
    let foreign = hookless().without("Deployment").edit(
        "APIService",
        "/spec",
        json!({"group": "metrics.k8s.io"}),
    );
    assert_eq!(foreign.doctor().states(), [""; 0]);
}

#[test]
fn a_hook_without_its_api_service_or_left_behind_by_it() {
    assert_eq!(
        moved().without("APIService").doctor().ids()[0],
        "no_api_service"
    );
    let left = prepared("enforce");
    assert_finds(
        &moved(),
        left.clone(),
        "hook_still_direct",
        "unproved",
        &["unless it has a token"],
    );
    let only_aggregator = left.clone().configure(json!({"issuers": []}));
    assert_finds(
        &moved(),
        only_aggregator.clone(),
        "hook_still_direct",
        "broken",
        &["--aggregator on"],
    );
    assert_eq!(
        only_aggregator
            .configure(json!({"mode": "observe"}))
            .doctor()
            .verdicts(),
        ["unsafe"]
    );
    let with_certificates = left.configure(client_certificates());
    assert_eq!(with_certificates.doctor().ids(), [""; 0]);
}

/// An available APIService, and a running pod for each patch to a healthy `/status`.
fn cluster(manifests: Manifests, ca: &Ca, patches: &[Value]) -> Facts {
    let available = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
    let manifests = trusting(manifests, ca)
        .edit("APIService", "", available)
        .hook(json!({"clientConfig": {"caBundle": base64(&ca.pem())}}));
    let healthy = json!({
        "startedAt": "2026-01-01T00:00:00Z", "routes": [], "aggregator": {"group": AGGREGATOR_GROUP, "hasCa": true},
    });
    let status = |patch: &Value| merged(merged(healthy.clone(), serving(ca)), patch.clone());
    doctor_callers::cluster(manifests, &patches.iter().map(status).collect::<Vec<_>>())
}

fn serving(ca: &Ca) -> Value {
    doctor_callers::serving_pem(&ca.issue(&["hook.demo.svc"]).unwrap().cert)
}

#[test]
fn it_says_when_the_hooks_can_move_and_what_is_missing() {
    let ca = Ca::new("ca").unwrap();
    let verified = json!({"aggregator": {"lastVerified": "2026-01-01T00:00:00Z"}});
    let with_second = |patch| cluster(prepared("observe"), &ca, &[verified.clone(), patch]);
    let assert_says = |facts: Facts, verdict: &str, part: &str| {
        let said = &examined(&facts).0["aggregator"][0];
        assert_eq!(said["verdict"], verdict, "{said}");
        assert_contains(&said["because"].to_string(), &[part]);
    };
    assert_says(with_second(json!({})), "safe", "--aggregator on");
    for (patch, part) in [
        (json!({"aggregator": null}), "hook-1 has not loaded"),
        (
            json!({"aggregator": {"hasCa": false}}),
            "hook-1 has no front-proxy CA",
        ),
        (
            json!({"aggregator": {"refusal": "untrusted_certificate"}}),
            "hook-1 refused",
        ),
        (json!({"certificate": null}), "hook-1 has no certificate"),
        (serving(&Ca::new("other").unwrap()), "does not trust"),
    ] {
        assert_says(with_second(patch), "unsafe", part);
    }
    assert_says(
        cluster(prepared("observe"), &ca, &[json!({})]),
        "unknown",
        "no verified discovery",
    );

    let mut unheard = with_second(json!({}));
    unheard.statuses.remove("Pod demo/hook-1");
    assert_says(unheard, "unknown", "hook-1 was not heard");
    let mut unavailable = with_second(json!({}));
    unavailable.objects.last_mut().unwrap()["status"]["conditions"][0]["status"] = "False".into();
    assert_says(unavailable, "unsafe", "is not available");
    let picky = prepared("observe")
        .configure(json!({"routes": [{"path": "/validate", "subjects": ["other"]}]}));
    assert_says(
        cluster(picky, &ca, &[verified]),
        "unsafe",
        "would be refused there",
    );

    assert_eq!(
        prepared("observe").doctor().0["aggregator"][0]["verdict"],
        "unknown"
    );
    assert_eq!(moved().doctor().0["aggregator"], json!([]));
}

#[test]
fn a_direct_hook_is_fine_while_its_calls_come_with_tokens() {
    let ca = Ca::new("ca").unwrap();
    let refused = json!({"reason": "missing_token", "count": 1, "lastSeen": "2020-01-02T00:00:00Z", "peer": "127.0.0.1", "path": "/validate"});
    let relayed = merged(
        refused.clone(),
        json!({"lastSeen": "2020-01-04T00:00:00Z", "relayed": true}),
    );
    let accepted_at = |time: &str| {
        let route = json!({"route": "/validate", "accepted": 1, "lastAccepted": time, "wouldRefuse": [refused, relayed]});
        examined(&cluster(
            prepared("enforce"),
            &ca,
            &[json!({"routes": [route]})],
        ))
    };
    assert_eq!(accepted_at("2020-01-03T00:00:00Z").ids(), [""; 0]);
    assert_eq!(
        accepted_at("2020-01-01T00:00:00Z").ids(),
        ["hook_still_direct"]
    );
}

#[test]
fn moved_hooks_depend_on_the_front_proxy_ca_and_not_on_keys() {
    let ca = Ca::new("ca").unwrap();
    let report = |patch| examined(&cluster(moved(), &ca, &[patch]));
    let no_ca =
        report(json!({"aggregator": {"hasCa": false}, "reloadErrors": {"front_proxy": "403"}}));
    assert_eq!(no_ca.states(), ["broken"]);
    assert_contains(
        &no_ca.finding("reload_failing"),
        &["can-i get configmap/extension-apiserver-authentication"],
    );
    let no_keys = report(
        json!({"aggregator": {"lastVerified": "2026-01-01T00:00:00Z"}, "keys": [{"source": "cluster", "issuers": [], "usable": 0, "error": "403"}]}),
    );
    assert_eq!(
        (no_keys.ids(), no_keys.states()),
        (vec!["keys_unreachable"], vec!["protected"])
    );
}
