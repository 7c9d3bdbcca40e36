//! The findings of `doctor` that only a running cluster shows. Each is provoked, and then mended.

use std::time::{Duration, SystemTime};

use integration::*;

use crate::{install::Install, node::NODE};

const TAKEOVER: [&str; 2] = ["--bind-arg", "TEST_HOST=127.0.0.1"];

#[track_caller]
fn eventually_finds(install: &Install<'_>, id: &str) -> Report {
    eventually(id, || install.doctor(&[]).ids().contains(&id));
    install.doctor(&[])
}

#[track_caller]
fn eventually_well(install: &Install<'_>) {
    eventually("nothing is wrong", || {
        install.doctor(&[]).ids() == ["skipped_namespaces"]
    });
}

#[test]
fn what_a_running_sidecar_reports_becomes_findings() {
    let node = NODE.read().unwrap();
    let (cluster, install) = (&node.cluster, Install::new(&node.cluster, "findings"));
    let healthy = install.product().inject(&TAKEOVER);
    install.roll_out(&healthy);
    eventually_well(&install);

    cluster.apply(
        healthy
            .clone()
            .hook(json!({"clientConfig": {"caBundle": base64(&Ca::new("other").unwrap().pem())}})),
    );
    let report = install.doctor(&[]);
    assert_contains(
        &report.finding("untrusted_ca_bundle"),
        &["another CA signed it"],
    );
    assert_eq!(report.states(), ["broken"]);
    cluster.apply(
        healthy
            .clone()
            .hook(json!({"clientConfig": {"service": {"name": "gone"}}})),
    );
    assert_contains(
        &install.doctor(&[]).finding("no_backend"),
        &["findings/gone does not exist"],
    );

    cluster.apply(
        healthy
            .clone()
            .configure(json!({"log": {"format": "json"}})),
    );
    assert_contains(
        &eventually_finds(&install, "reload_failing").finding("reload_failing"),
        &["log.format", "rollout restart"],
    );
    cluster.apply(&healthy);

    let tomorrow = |params: &mut rcgen::CertificateParams| {
        params.not_after = (SystemTime::now() + Duration::from_secs(86_400)).into()
    };
    install.store(
        "hook-tls",
        &install
            .ca
            .issue_with(
                &["hook.findings.svc"],
                rcgen::KeyPair::generate().unwrap(),
                tomorrow,
            )
            .unwrap(),
    );
    assert_eq!(
        eventually_finds(&install, "certificate_expiring").states(),
        ["observing"]
    );
    install.store(
        "hook-tls",
        &install.ca.issue(&["hook.findings.svc"]).unwrap(),
    );
    eventually_well(&install);

    // Its manifest claims loopback, and only the running pod knows better.
    let claim = json!({"env": [{"name": "LISTEN_HOST", "value": "127.0.0.1"}]});
    let lying = install
        .product()
        .container(claim)
        .inject(&["--close-bypass", "none"]);
    assert_eq!(lying.doctor().states(), ["observing"]);
    install.roll_out(&lying);
    assert_eq!(
        eventually_finds(&install, "bypass_open").states(),
        ["unprotected"]
    );

    install.must("delete deployment hook");
    install.roll_out(&install.product());
    install.must("rollout pause deployment/hook");
    cluster.apply(&healthy);
    assert_contains(
        &install.doctor(&[]).finding("no_sidecar"),
        &["these pods run without the sidecar"],
    );
    install.must("delete deployment hook");
}

#[test]
fn missing_rights_are_named_both_the_sidecars_and_the_users() {
    let node = NODE.write().unwrap();
    let (cluster, install) = (&node.cluster, Install::new(&node.cluster, "rights"));
    let binding = merged(
        cluster.get("clusterrolebinding system:service-account-issuer-discovery"),
        json!({"metadata": {"resourceVersion": null, "uid": null}}),
    );
    cluster.must("delete clusterrolebinding system:service-account-issuer-discovery");
    install.roll_out(&install.product().inject(&TAKEOVER));
    let finding = install.doctor(&[]).finding("keys_unreachable");
    cluster.apply(binding);
    let can_i = finding
        .split('`')
        .nth(1)
        .unwrap()
        .strip_prefix("kubectl ")
        .unwrap();
    assert_contains(
        &finding,
        &[
            "403 Forbidden",
            "auth can-i get /openid/v1/jwks --as system:serviceaccount:rights:default",
        ],
    );
    assert_eq!(cluster.must(can_i), "yes\n");
    eventually_well(&install);
    install.eventually_reviews();

    install.must("create serviceaccount tenant");
    install
        .must("create role look --verb get,list --resource services,deployments,pods,configmaps");
    install.must("create rolebinding look --role look --serviceaccount rights:tenant");
    let kubeconfig = cluster.kubeconfig_for("tenant", &cluster.ordinary_token("tenant -n rights"));
    let as_tenant = || {
        doctor(
            &[
                "--kubeconfig",
                &kubeconfig,
                "--context",
                "test",
                "-n",
                "rights",
            ],
            "",
        )
    };
    let report = as_tenant();
    assert_eq!(
        (report.states(), report.verdicts(), report.ids()),
        (vec!["observing"], vec!["unknown"], vec![])
    );
    assert_contains(
        &report.0["notSeen"].to_string(),
        &[
            "validatingwebhookconfigurations",
            "networkpolicies",
            "--subresource=proxy",
        ],
    );

    install.must("create role proxy --verb get --resource pods/proxy");
    install.must("create rolebinding proxy --role proxy --serviceaccount rights:tenant");
    eventually("the tenant can tell that it is safe", || {
        as_tenant().verdicts() == ["safe"]
    });
    pause(2.0);
    assert_eq!(install.doctor(&["--since", "1s"]).verdicts(), ["unknown"]);
    install.must("delete deployment hook");
}
