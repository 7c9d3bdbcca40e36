//! Scrapes, sync waves, meshes and the host's ports.

use std::fs;

use integration::*;

use crate::{assert_risk, case, fixed, has_risk, object, policy, product, risks};

fn monitor(kind: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {}}), spec);
    object(
        "monitoring.coreos.com/v1",
        kind,
        "own",
        json!({"spec": spec}),
    )
}

fn pod_monitor(endpoint: Value) -> Value {
    monitor("PodMonitor", json!({"podMetricsEndpoints": [endpoint]}))
}

fn open_paths(manifests: &Manifests) -> Vec<Value> {
    let config = manifests.inject(&[]).config();
    let routes = config["routes"].as_array().unwrap().iter();
    let open = routes.filter(|route| route["type"] == "probe");
    open.map(|route| route["path"].clone()).collect()
}

#[test]
fn a_scrape_of_the_webhooks_port_gets_a_route() {
    let scraped = case("07-metrics-on-webhook-port");
    assert_eq!(open_paths(&scraped), ["/metrics"]);
    assert!(!scraped.inject(&[]).doctor().ids().contains(&"unused_route"));

    let by_pod = product().with(pod_monitor(json!({"port": "https", "path": "/stats?all"})));
    assert_eq!(open_paths(&by_pod), ["/stats"]);
    let annotations =
        json!({"annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9443"}});
    for (kind, place) in [
        ("Service", "/metadata"),
        ("Deployment", "/spec/template/metadata"),
    ] {
        assert_eq!(
            open_paths(&product().edit(kind, place, annotations.clone())),
            ["/metrics"]
        );
    }
}

#[test]
fn a_scrape_of_anything_else_opens_nothing() {
    for other in [
        json!({"selector": {"matchLabels": {"app": "other"}}}),
        json!({"namespaceSelector": {"matchNames": ["other"]}}),
        json!({"endpoints": [{"targetPort": 8080}]}),
    ] {
        let scraped = case("07-metrics-on-webhook-port").edit("ServiceMonitor", "/spec", other);
        assert_eq!(open_paths(&scraped), [""; 0]);
    }
}

#[test]
fn a_scrape_that_may_fail_is_a_risk() {
    let with_token = pod_monitor(json!({"port": "https", "bearerTokenFile": "/token"}));
    assert_eq!(risks(&product().with(with_token), &[]), [""; 0]);
    let with_key = pod_monitor(json!({"port": "https", "tlsConfig": {"keyFile": "/key"}}));
    assert_risk(
        &product().with(with_key),
        &[],
        "scrape_blocked",
        &["cannot pass on"],
    );
    let direct = fixed().with(pod_monitor(json!({"port": "https"})));
    assert_risk(
        &direct,
        &["--close-bypass", "network-policy"],
        "scrape_blocked",
        &["which the NetworkPolicy closes"],
    );
}

#[test]
fn the_sidecars_own_metrics_can_be_scraped_past_the_charts_policy() {
    let injected = product()
        .inject(&["--pod-monitor=release=main"])
        .inject(&[]);
    let monitor = injected.get("PodMonitor");
    assert_eq!(monitor["metadata"]["labels"], json!({"release": "main"}));
    assert_eq!(
        monitor["spec"]["podMetricsEndpoints"][0]["port"],
        injected.sidecar()["ports"][0]["name"]
    );
    assert_eq!(product().try_inject(&["--pod-monitor=release"]).code, 2);

    let prometheus = json!([{"namespaceSelector": {"matchLabels": {"metrics": "enabled"}}}]);
    let ports = json!([{"name": "https", "containerPort": 9443}, {"name": "metrics", "containerPort": 8080}]);
    let rules =
        json!([{"ports": [{"port": 9443}]}, {"ports": [{"port": "metrics"}], "from": prometheus}]);
    let closed = product()
        .container(json!({"ports": ports}))
        .with(policy(json!({"ingress": rules})));
    assert_eq!(
        closed.inject(&["--pod-monitor"]).get("NetworkPolicy")["spec"]["ingress"],
        json!([{"ports": [{"protocol": "TCP", "port": 9790}], "from": prometheus}])
    );
}

#[test]
fn sidecars_on_the_hosts_network_use_different_ports_even_when_injected_apart() {
    let both = case("14-two-on-host-network");
    let first = both.inject(&["--workload", "sorter"]);
    for injected in [both.inject(&[]), first.inject(&["--workload", "packer"])] {
        let admin = |file: &&str| Manifests::parse(file).0[0]["admin"]["listen"].clone();
        let ports: Vec<_> = injected.config_files().iter().map(admin).collect();
        assert_eq!(ports, [":9800", ":9790"]);
    }
}

#[test]
fn a_mesh_is_told_of_the_sidecars_port_what_it_was_told_of_the_webhooks() {
    let more = json!({"annotations": {"config.linkerd.io/opaque-ports": "7000-8000", "config.linkerd.io/skip-inbound-ports": "25"}});
    let injected = case("15-port-left-out-of-mesh")
        .edit("Deployment", "/spec/template/metadata", more)
        .inject(&["--close-bypass", "network-policy"]);
    assert_eq!(
        injected.get("Deployment")["spec"]["template"]["metadata"]["annotations"],
        json!({
            "traffic.sidecar.istio.io/excludeInboundPorts": "7443,10250",
            "config.linkerd.io/opaque-ports": "7000-8000,10250",
            "config.linkerd.io/skip-inbound-ports": "25",
        })
    );
}

#[test]
fn a_redirect_that_goes_ahead_of_a_mesh_is_a_risk() {
    let marked = |manifests: Manifests, metadata| {
        manifests.edit("Deployment", "/spec/template/metadata", metadata)
    };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "demo", "labels": {"istio-injection": "enabled"}}});
    let in_mesh = fixed().with(namespace);
    let is_said = |manifests, flags| has_risk(&manifests, flags, "mesh_skipped");

    let opt_in = json!({"annotations": {"linkerd.io/inject": "enabled"}});
    let own_proxy = json!({"initContainers": [{"name": "linkerd-proxy", "image": "proxy"}]});
    assert!(is_said(in_mesh.clone(), &[]));
    assert!(is_said(marked(fixed(), opt_in.clone()), &[]));
    assert!(is_said(fixed().pod(own_proxy), &[]));

    let opt_out = json!({"labels": {"sidecar.istio.io/inject": "false"}});
    let other_mesh = merged(opt_in.clone(), opt_out.clone());
    assert!(is_said(marked(fixed(), other_mesh), &[]));
    let revision = json!({"labels": {"istio-injection": null, "istio.io/rev": "canary"}});
    assert!(is_said(
        in_mesh.clone().edit("Namespace", "/metadata", revision),
        &[]
    ));

    let skipped = json!({"annotations": {"traffic.sidecar.istio.io/excludeInboundPorts": "9443"}});
    assert!(!is_said(marked(in_mesh.clone(), skipped), &[]));
    assert!(!is_said(fixed(), &[]));
    assert!(!is_said(marked(in_mesh.clone(), opt_out), &[]));
    assert!(!is_said(marked(product(), opt_in), &[]));
    assert!(!is_said(in_mesh, &["--close-bypass", "network-policy"]));
}

#[test]
fn what_the_pod_mounts_is_in_its_sync_wave() {
    let injected = case("16-early-sync-wave").inject(&["--pod-monitor"]);
    let wave =
        |kind| &injected.get(kind)["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"];
    assert_eq!(
        [wave("ConfigMap"), wave("PodMonitor")],
        [&json!("-1"), &Value::Null]
    );
}

#[test]
fn patches_are_for_the_copy_of_an_object_that_stays() {
    let files = Volume::default();
    let component = |manifests: Manifests| {
        let ran = manifests.try_inject(&["--kustomize", &files.arg("out")]);
        let patches = fs::read_to_string(files.path("out/kustomization.yaml"));
        (patches.unwrap(), ran.stderr)
    };
    let on_delete = product()
        .hook(json!({"rules": [], "failurePolicy": "Ignore"}))
        .edit(
            "ValidatingWebhookConfiguration",
            "/metadata",
            json!({"annotations": {"helm.sh/hook": "post-delete"}}),
        );
    let (copy, stays) = (on_delete.0[2].clone(), product().0[2].clone());
    let (expected, _) = component(product());
    for twice in [product().with(copy), on_delete.with(stays)] {
        let (patches, notes) = component(twice);
        assert_eq!(patches, expected);
        assert_contains(&notes, &["more than once"]);
    }
}
