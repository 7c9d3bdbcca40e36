//! Each built-in profile, on a fixture that has just what the product is recognised by.

use integration::*;

use crate::{fixed, product, said};

fn like(image: &str, args: &[&str]) -> Manifests {
    product().container(json!({"image": format!("mirror.example:5000/{image}"), "args": args}))
}

#[track_caller]
fn assert_recognised(
    manifests: &Manifests,
    flags: &[&str],
    profile: &str,
    last_arg: &str,
) -> Manifests {
    assert_contains(
        &said(manifests, flags),
        &[&format!("with the profile {profile}\n")],
    );
    let injected = manifests.inject(flags);
    assert_eq!(
        injected.pod_spec()["containers"][0]["args"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        last_arg
    );
    injected
}

#[test]
fn cert_manager_and_approver_policy_issue_from_their_ca() {
    let secret_flag = "--dynamic-serving-ca-secret-name=ca";
    let cert_manager = like("cert-manager-webhook:v1", &[secret_flag]);
    assert_eq!(
        cert_manager.inject(&[]).config()["upstream"]["guardedBy"],
        "redirect"
    );
    let approver = like(
        "cert-manager-approver-policy:v1",
        &["--webhook-ca-secret-name", "ca", "--webhook-host=0.0.0.0"],
    );
    for injected in [
        assert_recognised(
            &cert_manager,
            &["--close-bypass", "redirect"],
            "cert-manager",
            secret_flag,
        ),
        assert_recognised(
            &approver,
            &[],
            "approver-policy",
            "--webhook-host=127.0.0.1",
        ),
    ] {
        assert_eq!(
            injected.config()["tls"],
            json!({"secret": "ca", "issueFor": ["hook.demo.svc"]})
        );
    }
}

#[test]
fn kyverno_is_found_without_any_webhook_configuration() {
    let kyverno =
        |image| like(image, &["--tlsSecretName=pair"]).without("ValidatingWebhookConfiguration");
    let config = assert_recognised(
        &kyverno("kyverno/kyverno:v1.16.0"),
        &[],
        "kyverno-admission",
        "--webhookServerHost=127.0.0.1",
    )
    .config();
    assert_eq!(
        [
            &config["tls"]["secret"],
            &config["origins"][0],
            &config["routes"][0]["prefix"]
        ],
        ["pair", "https://hook.demo.svc:443", "/validate"]
    );
    assert_recognised(
        &kyverno("kyverno/cleanup-controller"),
        &[],
        "kyverno-cleanup",
        "--cleanupServerHost=127.0.0.1",
    );
    let too_old = kyverno("kyverno/kyverno:v1.15.2").inject(&[]);
    assert_eq!(too_old.config()["upstream"]["guardedBy"], "redirect");

    let nowhere = json!({"namespace": null});
    let unplaced = kyverno("kyverno/kyverno")
        .edit("Deployment", "/metadata", nowhere.clone())
        .edit("Service", "/metadata", nowhere);
    unplaced.try_inject(&[]).fails_with(&["--namespace"]);
    assert_eq!(
        unplaced.inject(&["-n", "policy"]).config()["origins"][0],
        "https://hook.policy.svc:443"
    );
    assert_eq!(unplaced.doctor().states(), ["unprotected"]);
}

#[test]
fn kyvernos_ignore_paths_fail_open_and_keep_a_patchs_rules() {
    let kyverno = like("kyverno/kyverno:v1.16.0", &["--tlsSecretName=pair"])
        .without("ValidatingWebhookConfiguration");
    let files = Volume::default();
    let patch =
        "routes: [{prefix: /validate, onRefusal: deny}, {prefix: /mutate, failsOpen: false}]";
    let flags = ["--config-patch", &files.put("patch.yaml", patch)];
    assert!(
        !kyverno
            .try_inject(&flags)
            .stderr
            .contains("the patch's route")
    );
    let open_routes = |flags: &[&str]| {
        let mut routes = kyverno.inject(flags).config()["routes"]
            .as_array()
            .unwrap()
            .clone();
        routes.retain(|route| route["failsOpen"] == true && route["prefix"].is_string());
        routes
    };
    let prefixes: Vec<_> = open_routes(&[])
        .iter()
        .map(|route| route["prefix"].clone())
        .collect();
    assert_eq!(
        prefixes,
        ["/gpol", "/ngpol", "/validate/ignore", "/mutate/ignore"]
    );
    assert_eq!(
        open_routes(&flags)[2..],
        [json!({
            "prefix": "/validate/ignore",
            "configurations": ["validating/kyverno-resource-validating-webhook-cfg"],
            "onRefusal": "deny",
            "failsOpen": true,
        })]
    );
}

#[test]
fn istiod_does_not_fail_open_though_its_chart_says_so() {
    let istiod = like("pilot", &[]).hook(json!({"failurePolicy": "Ignore"}));
    let injected = istiod.inject(&["--tls-secret", "istiod-tls"]);
    assert!(!injected.config_files()[0].contains("failsOpen"));
}

#[test]
fn gatekeeper_keeps_tls_1_3() {
    let injected = assert_recognised(
        &like("gatekeeper:v3", &["--port=9443"]),
        &[],
        "gatekeeper",
        "--host=127.0.0.1",
    );
    assert_eq!(injected.config()["tls"]["minVersion"], "1.3");
}

#[test]
fn ingress_nginx_has_its_own_keys_and_no_readiness_probe() {
    let args = [
        "--validating-webhook-certificate=/certs/cert",
        "--validating-webhook-key=/certs/key",
        "--validating-webhook=:9443",
    ];
    for flags in [&[][..], &["--tls-secret", "hook-tls"]] {
        let injected = assert_recognised(
            &like("controller", &args),
            flags,
            "ingress-nginx",
            "--validating-webhook=127.0.0.1:9443",
        );
        assert_eq!(
            injected.pod_spec()["volumes"][3]["secret"]["items"][0]["key"],
            "cert"
        );
        assert!(injected.sidecar()["readinessProbe"].is_null());
    }
}

#[test]
fn kubebuilder_and_patch_operator_need_a_choice() {
    let scaffolded = json!({"volumeMounts": [{"name": "certs", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}]});
    let flags = ["--close-bypass", "redirect"];
    assert_recognised(
        &fixed().container(scaffolded.clone()),
        &flags,
        "kubebuilder",
        "--port=9443",
    );
    let config = assert_recognised(
        &like("patch-operator", &["-v"]).container(scaffolded),
        &flags,
        "patch-operator",
        "-v",
    )
    .config();
    assert_eq!(
        [&config["routes"][0]["path"], &config["routes"][1]["path"]],
        ["/inject", "/validate"]
    );
}

#[test]
fn opa_has_its_address_replaced_and_not_added_to() {
    let opa = like(
        "opa:1",
        &["--addr=unix:///run/opa.sock", "--addr=0.0.0.0:9443"],
    );
    let injected = assert_recognised(&opa, &[], "opa", "--addr=127.0.0.1:9443");
    assert_eq!(
        injected.pod_spec()["containers"][0]["args"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn istiod_cannot_do_without_a_secret() {
    let istiod = like("pilot:1", &["discovery"]);
    istiod
        .try_inject(&[])
        .fails_with(&["root key", "--tls-secret"]);
    assert_recognised(
        &istiod,
        &["--tls-secret", "istiod-tls"],
        "istiod",
        "--httpsAddr=127.0.0.1:9443",
    );
}

/// The recipe for kopf, as the manual has it.
#[test]
fn a_users_profile_describes_a_webhook_that_registers_a_url() {
    let page = read("docs/products.md");
    let recipe = page
        .split("```yaml\n")
        .find(|block| block.starts_with("apiVersion"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let files = Volume::default();
    let operator = like("my-operator:1", &["run"]).without("ValidatingWebhookConfiguration");
    let injected = operator.inject(&["--profile", &files.put("kopf.yaml", recipe)]);
    assert_eq!(
        injected.pod_spec()["containers"][0]["env"],
        json!([{"name": "WEBHOOK_ADDR", "value": "127.0.0.1"}])
    );
    assert_eq!(injected.config()["routes"], json!([{"prefix": "/"}]));
    assert_eq!(
        injected.inject(&["--mode", "enforce"]).config()["origins"],
        injected.config()["origins"]
    );

    operator
        .try_inject(&[
            "--profile",
            &files.put("typo.yaml", recipe.replace("bindArg", "bindArgs")),
        ])
        .fails_with(&["typo.yaml", "bindArgs"]);
}

#[test]
fn a_product_that_no_profile_knows_is_not_said_to_have_one() {
    assert_contains(&said(&product(), &[]), &["  + container hook\n"]);
}
