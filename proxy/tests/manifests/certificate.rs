//! Which Secret the sidecar serves, and which of its keys.

use integration::*;

use crate::{assert_risk, case, has_risk, object, product, risks, said};

/// For each workload: the Secret, and its two keys or `*` for all.
fn served(injected: &Manifests) -> Vec<String> {
    let volumes = injected.0.iter();
    let volumes = volumes.filter_map(|one| one["spec"]["template"]["spec"]["volumes"].as_array());
    let describe = |volume: &Value| {
        let secret = &volume["secret"];
        assert_eq!(secret["optional"], true);
        let key = |index: usize| secret["items"][index]["key"].as_str();
        let keys = key(0)
            .zip(key(1))
            .map(|(cert, key)| format!("{cert} {key}"));
        let name = secret["secretName"].as_str().unwrap();
        format!("{name} {}", keys.as_deref().unwrap_or("*"))
    };
    let own = volumes
        .flatten()
        .filter(|volume| volume["name"] == "webhook-auth-proxy-tls");
    own.map(describe).collect()
}

#[track_caller]
fn assert_sure(manifests: &Manifests, expected: &str, grounds: &str) {
    assert_eq!(served(&manifests.inject(&[])), [expected]);
    assert_contains(&said(manifests, &[]), &[grounds]);
    assert!(!has_risk(manifests, &[], "secret_guessed"));
}

fn mounting(secrets: &[&str]) -> Manifests {
    let mount = |name: &&str| json!({"name": name, "mountPath": format!("/{name}")});
    let volume =
        |name: &&str| json!({"name": name, "projected": {"sources": [{"secret": {"name": name}}]}});
    product()
        .container(json!({"volumeMounts": Vec::from_iter(secrets.iter().map(mount))}))
        .pod(json!({"volumes": Vec::from_iter(secrets.iter().map(volume))}))
}

fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"data": data}))
}

fn certificate(secret: &str, host: &str) -> Value {
    let spec = json!({"spec": {"secretName": secret, "dnsNames": [host]}});
    object("cert-manager.io/v1", "Certificate", secret, spec)
}

/// With a role that is aggregated into the one that is bound.
fn allowed(manifests: Manifests, rule: Value) -> Manifests {
    let rbac = |kind, name, content| object("rbac.authorization.k8s.io/v1", kind, name, content);
    let rule = merged(json!({"apiGroups": [""], "resources": ["secrets"]}), rule);
    let labels = json!({"part": "yes"});
    let subject = json!({"kind": "ServiceAccount", "name": "default", "namespace": "demo"});
    let whole = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}});
    let binding =
        json!({"subjects": [subject], "roleRef": {"kind": "ClusterRole", "name": "whole"}});
    manifests
        .with(rbac(
            "ClusterRole",
            "part",
            json!({"metadata": {"labels": labels}, "rules": [rule]}),
        ))
        .with(rbac("ClusterRole", "whole", whole))
        .with(rbac("RoleBinding", "whole", binding))
}

#[test]
fn the_only_mounted_secret_is_called_a_guess_and_its_pair_is_found_by_content() {
    let injected = product().inject(&[]);
    assert_eq!(served(&injected), ["hook-tls *"]);
    assert_eq!(
        injected.config()["tls"],
        json!({"directory": "/var/run/webhook-auth-proxy/tls"})
    );
    assert_contains(
        &product().try_inject(&[]).stderr,
        &["Secret hook-tls is chosen since"],
    );

    let unrelated = case("01-unrelated-optional-secret");
    assert_risk(
        &unrelated,
        &["--close-bypass", "redirect"],
        "secret_guessed",
        &["Secret peer-link"],
    );
}

#[test]
fn equally_likely_secrets_are_a_question() {
    let two = mounting(&["a", "b"]);
    two.try_inject(&[]).fails_with(&["--tls-secret"]);
    assert_eq!(served(&two.inject(&["--tls-secret", "b"])), ["b *"]);
}

#[test]
fn evidence_picks_one_of_several_secrets() {
    let two = || mounting(&["a", "b"]);
    let standard = "b tls.crt tls.key";
    let issued = two()
        .with(certificate("a", "other.demo.svc"))
        .with(certificate("b", "*.demo.svc"));
    assert_sure(&issued, standard, "Certificate demo/b");

    let annotations =
        json!({"annotations": {"service.beta.openshift.io/serving-cert-secret-name": "b"}});
    assert_sure(
        &two().edit("Service", "/metadata", annotations),
        standard,
        "Service demo/hook fills it",
    );

    let read = two().args(&["--listen=:9443", "--client-cert-dir=/a", "--cert-dir=/b"]);
    assert_sure(&read, "b *", "cert-dir reads from it");
    let named = two().args(&["--listen=:9443", "--webhook-cert-secret=c"]);
    assert_sure(&named, "c *", "webhook-cert-secret names it");

    let args = ["create", "--host=hook,hook.demo.svc", "--secret-name=b"];
    let job =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "create", "args": args}]}}}});
    assert_sure(
        &two().with(object("batch/v1", "Job", "make", job)),
        "b *",
        "Job demo/make",
    );

    let ca = Ca::new("hook").unwrap();
    let holding = |name, host| {
        secret(
            name,
            json!({"leaf": base64(&ca.issue(&[host]).unwrap().cert)}),
        )
    };
    let held = two()
        .with(holding("a", "other.demo.svc"))
        .with(holding("b", "hook.demo.svc"))
        .hook(json!({"clientConfig": {"caBundle": base64(&ca.pem())}}));
    assert_sure(&held, "b *", "fits the caBundle");
}

#[test]
fn a_secret_for_another_name_is_a_risk() {
    let other = product().with(certificate("hook-tls", "other.demo.svc"));
    assert_risk(&other, &[], "secret_guessed", &["Secret hook-tls"]);
}

#[test]
fn a_secret_that_the_webhook_fills_is_followed_where_it_may_be_watched() {
    let unmounted = || mounting(&[]).with(secret("hook-certs", json!({})));
    let watching = allowed(unmounted(), json!({"verbs": ["get", "watch", "update"]}));
    assert_eq!(
        watching.inject(&[]).config()["tls"],
        json!({"secret": "hook-certs"})
    );
    assert_risk(&watching, &[], "secret_guessed", &["Secret hook-certs"]);
    assert_contains(&said(&watching, &[]), &["may fill it"]);

    let writing = allowed(
        mounting(&[]),
        json!({"verbs": ["update"], "resourceNames": ["own-tls"]}),
    );
    assert_eq!(served(&writing.inject(&[])), ["own-tls *"]);

    let named = case("02-secret-filled-at-run-time").inject(&["--tls-secret", "sorter-pki"]);
    assert_eq!(served(&named), ["sorter-pki *"]);
    assert!(named.config()["tls"]["directory"].is_string());
}

#[test]
fn without_a_secret_it_stops_and_says_what_to_change() {
    let in_memory = case("03-certificate-in-memory");
    in_memory.try_inject(&[]).fails_with(&[
        "only in memory",
        "chart's values",
        "--tls-secret",
        "--ca-secret",
    ]);
    assert_risk(
        &in_memory,
        &["--tls-secret", "no-such-secret"],
        "secret_guessed",
        &["nothing in the input makes or names Secret no-such-secret"],
    );
    assert_eq!(
        mounting(&[]).inject(&["--ca-secret", "ca"]).config()["tls"],
        json!({"secret": "ca", "issueFor": ["hook.demo.svc"]})
    );

    let volumes =
        json!([{"name": "certs", "secret": {"secretName": "grpc-tls", "optional": true}}]);
    allowed(
        product().pod(json!({"volumes": volumes})),
        json!({"verbs": ["*"]}),
    )
    .try_inject(&[])
    .fails_with(&["kubectl get secrets", "--tls-secret"]);
    product()
        .args(&["--listen=:9443", "--tls-cert-file=/csi/tls.crt"])
        .try_inject(&[])
        .fails_with(&["/csi/tls.crt is not from Secret hook-tls"]);
}

#[test]
fn each_workload_gets_its_own_keys() {
    let spread = case("04-tls-keys-spread");
    let expected = ["sorter-tls leaf private", "packer-tls tls.crt tls.key"];
    let flags = ["--tls-keys", "leaf,private"];
    assert_eq!(served(&spread.inject(&[])), expected);
    assert_eq!(served(&spread.inject(&flags)), expected);
    assert_eq!(risks(&spread, &[]), [""; 0]);
    assert_risk(
        &spread,
        &flags,
        "secret_guessed",
        &["--tls-keys", "packer-tls"],
    );
}

#[test]
fn keys_are_named_only_where_they_are_known() {
    let by_flag = product().args(&["--listen=:9443", "--cert", "/certs/cert.pem"]);
    let by_secret = product().with(secret("hook-tls", json!({"cert.pem": "", "key.pem": ""})));
    for other_keys in [&by_flag, &by_secret] {
        assert_eq!(served(&other_keys.inject(&[])), ["hook-tls *"]);
        let named = other_keys.inject(&["--tls-keys", "cert.pem,key.pem"]);
        assert_eq!(served(&named), ["hook-tls cert.pem key.pem"]);
    }
    by_secret
        .try_inject(&["--tls-keys", "a,b"])
        .fails_with(&["cert.pem", "--tls-keys"]);

    let items = json!([{"key": "cert", "path": "tls.crt"}, {"key": "key", "path": "tls.key"}]);
    let renamed = product().edit(
        "Deployment",
        "/spec/template/spec/volumes/0/secret",
        json!({"items": items}),
    );
    assert_eq!(served(&renamed.inject(&[])), ["hook-tls cert key"]);
}

#[test]
fn a_patch_that_replaces_the_files_needs_no_word_of_the_directory() {
    let files = Volume::default();
    let patch = files.put(
        "patch.yaml",
        "tls: {certFile: null, keyFile: null, secret: own}",
    );
    let injected = product().inject(&["--config-patch", &patch]);
    assert_eq!(injected.config()["tls"], json!({"secret": "own"}));
}

#[test]
fn kubebuilders_flags_rename_the_files() {
    let scaffold = |flags: &[&str]| {
        let always = [
            "--listen=:9443",
            "--webhook-cert-path=/certs",
            "--metrics-cert-name=m.pem",
        ];
        served(&product().args(&[&always, flags].concat()).inject(&[]))
    };
    let (cert, key) = ("--webhook-cert-name=a.pem", "--webhook-cert-key=b.pem");
    assert_eq!(scaffold(&[]), ["hook-tls tls.crt tls.key"]);
    assert_eq!(scaffold(&[cert, key]), ["hook-tls a.pem b.pem"]);
    assert_eq!(scaffold(&[cert]), ["hook-tls *"]);
}

#[test]
fn a_keystore_needs_pem_beside_it() {
    let keystore = case("13-keystore-beside-pem");
    assert_sure(
        &keystore,
        "sorter-tls tls.crt tls.key",
        "Certificate orchard/sorter",
    );
    keystore
        .without("Certificate")
        .try_inject(&[])
        .fails_with(&["bundle.p12", "PEM"]);
}
