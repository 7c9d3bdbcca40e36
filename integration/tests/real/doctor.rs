//! `doctor` on an APIService, as the real API server sees it.

use integration::*;

use crate::site::Site;

/// The namespace controller lets no namespace go while one is. kubectl only warns of it.
fn has_stale_group(cluster: &Cluster) -> bool {
    let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let call = Call::new("GET", "/apis").header("Accept", aggregated);
    let answer = cluster.connect().send(&call.token("admin-token"));
    assert_eq!(answer.json()["kind"], "APIGroupDiscoveryList");
    answer.body.contains(r#""freshness":"Stale""#)
}

#[test]
fn the_command_for_a_broken_api_service_mends_discovery() {
    let mut site = Site::new();
    site.start_cluster();
    let cluster = &site.cluster;
    cluster.must("create rolebinding hook -n kube-system --role extension-apiserver-authentication-reader --serviceaccount demo:hook");
    let proxy = site
        .launch_proxy(json!({"aggregator": {"group": AGGREGATOR_GROUP}}))
        .ready();
    let examine = || doctor(&["--kubeconfig", &cluster.kubeconfig()], "");
    let discovery_works = || !has_stale_group(cluster);

    // Why an untrusted bundle is `broken` even with no hook.
    cluster.register_api_service(site.port, Some(&Ca::new("another CA").unwrap()));
    eventually("discovery fails though the APIService is available", || {
        !discovery_works()
    });
    cluster.register_api_service(site.port, Some(&site.stage.ca));
    eventually("discovery works", discovery_works);
    assert_eq!(examine().states(), [""; 0]);

    drop(proxy);
    // A change to the Service makes the server check at once.
    let patch = r#"{"spec":{"externalName":"127.0.0.1"}}"#;
    cluster.must(&format!("patch service hook -n demo -p {patch}"));
    eventually("it is unavailable", || {
        examine().ids() == ["api_service_unavailable"]
    });
    cluster.must("delete service hook -n demo");
    let report = examine();
    assert_eq!(report.states(), ["broken"]);
    eventually("discovery fails", || !discovery_works());

    cluster.apply(configuration(
        "Validating",
        "demo",
        aggregated_client_config("/validate"),
        json!({}),
    ));
    assert_eq!(examine().states(), ["broken", "broken"]);
    cluster.must("create clusterrole hooks --verb list --resource validatingwebhookconfigurations");
    cluster.must("create clusterrolebinding hooks --clusterrole hooks --serviceaccount demo:hook");
    let limited = cluster.kubeconfig_for("hook", &cluster.ordinary_token("hook -n demo"));
    let not_seen = || doctor(&["--kubeconfig", &limited], "").0["notSeen"].to_string();
    eventually("the hook is not judged", || {
        not_seen().contains("what is behind validating/demo")
    });
    assert_contains(&not_seen(), &["apiservices: you may not list them"]);

    let fix = report.finding("api_service_orphaned");
    let command = fix
        .split_once("`kubectl ")
        .unwrap()
        .1
        .split('`')
        .next()
        .unwrap();
    cluster.must(command);
    eventually("discovery works again", discovery_works);
    assert_eq!(examine().ids()[0], "no_api_service");
}

#[test]
fn with_no_rights_it_says_what_it_could_not_see_and_exits_1() {
    let mut cluster = Cluster::default();
    cluster.start(&[]);
    cluster.must("create serviceaccount nobody");
    let exit_code = |kubeconfig: &str| cli(&["doctor", "--kubeconfig", kubeconfig], "").code;
    assert_eq!(exit_code(&cluster.kubeconfig()), 0);

    let limited = cluster.kubeconfig_for("nobody", &cluster.ordinary_token("nobody"));
    assert_eq!(exit_code(&limited), 1);
    let report = doctor(&["--kubeconfig", &limited], "");
    assert_eq!(report.states(), [""; 0]);
    assert_contains(
        &report.0["notSeen"].to_string(),
        &["validatingwebhookconfigurations: you may not list them"],
    );
}
