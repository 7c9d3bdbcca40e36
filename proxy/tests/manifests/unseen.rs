//! What charts do not show: paths and hooks that are written at run time, and a pod's other ports.

use integration::*;

use crate::{assert_risk, conversion, fixed, has_risk, ids_in, object, product, risks};

pub(crate) fn case(name: &str) -> Manifests {
    Manifests::parse(&read(&format!("proxy/tests/fixtures/cases/{name}.yaml")))
}

fn named<'a>(manifests: &'a Manifests, kind: &str, name: &str) -> &'a Value {
    let mut all = manifests.0.iter();
    all.find(|one| one["kind"] == kind && one["metadata"]["name"] == name)
        .unwrap()
}

fn config_in(manifests: &Manifests, name: &str) -> Value {
    let text = named(manifests, "ConfigMap", name)["data"]["config.yaml"].as_str();
    Manifests::parse(text.unwrap()).0.remove(0)
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|one| one[key].clone())
        .collect()
}

fn bound(role: &str, account: &str) -> Value {
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": "orchard"}]);
    json!({"kind": "ClusterRoleBinding", "metadata": {"name": role}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects})
}

#[test]
fn the_baseline_is_taken_over_with_no_risk() {
    let baseline = case("00-baseline");
    assert_eq!(baseline.inject(&[]).config()["listen"], "pod:7443");
    assert_eq!(risks(&baseline, &[]), [""; 0]);
}

#[test]
fn a_path_that_the_pod_may_write_gets_a_prefix() {
    let original = case("05-path-filled-at-run-time");
    assert_eq!(
        original.inject(&[]).config()["routes"],
        json!([{"prefix": "/", "binding": "validating", "configurations": ["validating/sorter"]}])
    );
    assert_risk(&original, &[], "paths_guessed", &["has no path yet"]);
    let route_with =
        |binding| original.clone().with(binding).inject(&[]).config()["routes"][0].clone();
    assert_eq!(route_with(bound("sorter", "default"))["prefix"], "/");
    assert_eq!(route_with(bound("sorter", "certificate-job"))["path"], "/");
    let opa = original.container(json!({"image": "opa"})).inject(&[]);
    assert_eq!(
        opa.config()["routes"][0]["path"],
        "/",
        "its other paths are its policy API"
    );
}

#[test]
fn one_route_takes_a_hook_and_a_conversion() {
    assert_eq!(
        case("06-pathless-conversion-and-hook").inject(&[]).config()["routes"],
        json!([{"prefix": "/", "binding": "validating", "configurations": ["validating/sorter"], "alsoConversion": true}])
    );
    let shared = product()
        .with(conversion())
        .hook(json!({"clientConfig": {"service": {"path": "/convert"}}}));
    let route = |flags| shared.inject(flags).config()["routes"][0].clone();
    assert_eq!(route(&[])["alsoConversion"], true);
    assert_eq!(route(&["--aggregator", "on"])["requireCredential"], true);
}

#[test]
fn a_conversion_inside_a_config_map_gets_its_route_and_stays_where_it_is() {
    let data = json!({"data": {"content": conversion().to_string()}});
    let original = product().with(object("v1", "ConfigMap", "crds", data));
    for flags in [&[][..], &["--aggregator", "on"]] {
        let routes = &original.inject(flags).config()["routes"];
        assert_eq!(routes[0], json!({"path": "/convert", "type": "conversion"}));
    }
}

#[test]
fn a_plain_port_is_named_and_can_be_closed() {
    let probe = json!({"httpGet": {"path": "/health", "port": "http"}});
    let original = case("08-plain-http-twin").container(json!({"livenessProbe": probe}));
    assert_risk(
        &original,
        &["--close-bypass", "redirect"],
        "plain_port",
        &["--close-port 7080"],
    );
    let closed = original.inject(&["--close-port", "7080"]);
    assert!(!has_risk(&closed, &[], "plain_port"));
    assert_contains(
        &closed.pod_spec()["initContainers"][1].to_string(),
        &["tcp dport 7080 drop"],
    );
    assert_eq!(
        closed.pod_spec()["containers"][0]["livenessProbe"]["httpGet"],
        json!({"path": "/health", "port": 7443, "scheme": "HTTPS"})
    );
    assert_eq!(
        closed.config()["routes"][1],
        json!({"path": "/health", "type": "probe"})
    );

    let fenced = original.inject(&["--close-port", "7080", "--close-bypass", "network-policy"]);
    let open = &fenced.get("NetworkPolicy")["spec"]["ingress"][0]["ports"];
    assert_eq!(each(open, "port"), json!([9790, 10250]));
    assert_risk(
        &original,
        &["--close-port", "1"],
        "check_input",
        &["--close-port 1"],
    );
}

#[test]
fn a_sidecar_for_conversions_alone_says_so_and_so_does_doctor() {
    let original = case("09-only-conversion-visible");
    assert_risk(&original, &[], "nothing_protected", &[]);
    assert_risk(&original, &[], "port_unfronted", &["port 7444"]);
    assert_eq!(
        ids_in(&original.inject(&[]).doctor(), "findings"),
        ["nothing_protected"]
    );
}

#[test]
fn a_product_that_registers_itself_is_injected_as_a_guess_or_else_named() {
    let original = case("10-self-registering-in-stream");
    let config = config_in(&original.inject(&[]), "packer-webhook-auth-proxy");
    assert_eq!(config["routes"], json!([{"prefix": "/"}]));
    assert_eq!(
        config["origins"],
        json!(["https://packer-webhook.orchard.svc:443"])
    );
    assert_risk(
        &original,
        &[],
        "paths_guessed",
        &["registers its own hooks"],
    );

    let without_rights = original.clone().without("ClusterRole");
    for (input, flags) in [
        (&without_rights, &[][..]),
        (&original, &["--tls-secret", "sorter-tls"]),
        (&original, &["--aggregator", "prepare"]),
    ] {
        assert_eq!(input.inject(flags).config_files().len(), 1);
        assert_risk(
            input,
            flags,
            "port_unfronted",
            &["orchard/packer", "port 7443"],
        );
    }
}

#[test]
fn two_ports_of_one_pod_get_a_sidecar_each() {
    let original = case("11-two-webhook-ports");
    let injected = original.inject(&[]);
    let sidecars = &injected.pod_spec()["initContainers"];
    assert_eq!(
        each(sidecars, "name"),
        json!(["webhook-auth-proxy", "webhook-auth-proxy-2"])
    );
    let configs = ["sorter-webhook-auth-proxy", "sorter-webhook-auth-proxy-2"]
        .map(|name| config_in(&injected, name));
    assert_eq!(
        each(&json!(configs), "listen"),
        json!(["pod:7443", "pod:7444"])
    );
    assert_ne!(configs[0]["admin"], configs[1]["admin"]);
    assert_eq!(
        configs[1]["origins"],
        json!(["https://second.orchard.svc:443"])
    );

    let redirected = original.inject(&["--bind-arg", "none"]);
    assert_contains(
        &redirected.pod_spec()["initContainers"].to_string(),
        &[
            "7443 redirect to :9791",
            "7444 redirect to :9793",
            "table inet webhook_auth_proxy_2",
        ],
    );
    let fenced = original.inject(&["--bind-arg", "none", "--close-bypass", "network-policy"]);
    let policies: Vec<_> = fenced
        .0
        .iter()
        .filter(|one| one["kind"] == "NetworkPolicy")
        .collect();
    assert_eq!(policies.len(), 1);
    assert_eq!(
        each(&policies[0]["spec"]["ingress"][0]["ports"], "port"),
        json!([9790, 9791, 9792, 10250])
    );
    original
        .try_inject(&["--tls-secret", "x"])
        .fails_with(&["which one --tls-secret is for"]);
}

#[test]
fn a_namespace_that_forbids_redirect_gets_a_network_policy() {
    let metadata =
        json!({"name": "demo", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    let original =
        fixed().with(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    assert_eq!(
        original.inject(&[]).config()["upstream"]["guardedBy"],
        "network-policy"
    );
    assert_eq!(risks(&original, &[]), ["policy_unproved", "rollout_order"]);
}
