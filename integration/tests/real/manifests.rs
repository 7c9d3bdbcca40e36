//! What `inject` writes, as Kubernetes reads it.

use std::{fs, path::PathBuf, process::Command};

use integration::*;

pub(crate) const FLAGS: [&str; 4] = ["--image", "proxy:1", "--mode", "observe"];
/// The server here has policies only in beta.
pub(crate) const AGGREGATOR: [&str; 4] = ["--aggregator", "on", "--policy-version", "v1beta1"];
pub(crate) const WITH_POLICIES: [&str; 2] = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

fn fixture() -> String {
    read("proxy/tests/fixtures/product.yaml")
}

fn inject(text: &str, flags: &[&str]) -> Ran {
    cli(&[&["inject"], &FLAGS[..], flags].concat(), text)
}

/// The objects as kubectl's own YAML reader sees them.
fn as_kubectl_reads(text: &str) -> Manifests {
    let mut kubectl = Command::new("kubectl");
    Manifests::parse(
        &run(
            kubectl.args(["label", "--local", "-o", "json", "-f", "-", "absent-"]),
            text,
        )
        .succeeds(),
    )
}

/// Injects, checks the configurations, undoes it, and has the server validate the result strictly.
fn validated(cluster: &Cluster, text: &str, flags: &[&str]) -> String {
    let output = inject(text, flags).succeeds();
    let (injected, files) = (Manifests::parse(&output), Volume::default());
    assert!(!injected.config_files().is_empty());
    for config in injected.config_files() {
        cli(
            &["check", "--config", &files.put("config.yaml", config)],
            "",
        )
        .succeeds();
    }
    assert!(
        inject(&output, flags).succeeds() == output,
        "injecting twice"
    );
    assert!(
        as_kubectl_reads(&cli(&["uninject"], &output).succeeds()) == as_kubectl_reads(text),
        "the round trip"
    );

    for namespace in injected
        .0
        .iter()
        .filter_map(|object| object["metadata"]["namespace"].as_str())
        .collect::<std::collections::BTreeSet<_>>()
    {
        cluster.kubectl(&format!("create namespace {namespace}"), "");
    }
    let ran = cluster.kubectl(
        "apply --server-side --dry-run=server --validate=strict -o name -f -",
        &output,
    );
    // Custom resources of products that are not installed, such as cert-manager's, cannot be judged.
    let is_about_foreign_kinds = |line: &&str| {
        line.contains("no matches for kind") || line.contains("ensure CRDs are installed")
    };
    let complaints: Vec<_> = ran
        .stderr
        .lines()
        .filter(|line| !is_about_foreign_kinds(line) && !line.starts_with("Warning: "))
        .collect();
    assert_eq!(complaints, [""; 0]);
    assert_contains(&ran.stdout, &["deployment.apps/", "-webhook-auth-proxy"]);
    output
}

fn assert_survives(cluster: &Cluster, text: &str, flags: &[&str]) {
    let output = validated(cluster, text, flags);
    let states = doctor(&["-f", "-"], &output);
    assert!(
        flags.contains(&"none") || states.states().iter().all(|state| *state == "observing"),
        "{:#}",
        states.0
    );
}

pub(crate) fn started() -> Cluster {
    let mut cluster = Cluster::default();
    cluster.start(&WITH_POLICIES);
    cluster
}

#[test]
fn every_way_of_injecting_is_accepted_and_means_to_kubectl_what_it_means_to_us() {
    let cluster = started();
    for how in ["redirect", "network-policy", "none"] {
        assert_survives(&cluster, &fixture(), &["--close-bypass", how]);
    }
    assert_survives(
        &cluster,
        &fixture(),
        &["--bind-arg", "--host=127.0.0.1", "--plain-container"],
    );
    assert_survives(
        &cluster,
        &fixture(),
        &[&["--close-bypass", "redirect"], &AGGREGATOR[..]].concat(),
    );
    assert_eq!(
        Manifests::parse(&fixture()).pod_spec(),
        as_kubectl_reads(&fixture()).pod_spec()
    );
}

#[test]
#[ignore = "needs WEBHOOK_MANIFESTS, a directory of real products' install manifests"]
fn real_products_survive() {
    let directory = PathBuf::from(std::env::var_os("WEBHOOK_MANIFESTS").unwrap());
    let (cluster, mut count) = (started(), 0);
    for path in fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let text = fs::read_to_string(&path).unwrap();
        // Nothing is passed that `inject` did not ask for.
        let asked = inject(&text, &[]).stderr;
        let answers = [
            ["--close-bypass", "redirect"],
            ["--tls-secret", "istiod-tls"],
        ];
        let flags: Vec<_> = answers
            .into_iter()
            .filter(|[flag, _]| asked.starts_with("error") && asked.contains(flag))
            .flatten()
            .collect();
        println!("{} {flags:?}", path.file_name().unwrap().display());
        let verbose = inject(&text, &[&flags[..], &["--verbose"]].concat());
        assert_contains(&verbose.stderr, &["with the profile "]);
        assert_survives(&cluster, &text, &flags);
        assert_survives(&cluster, &text, &[&flags[..], &AGGREGATOR].concat());
        count += 1;
    }
    assert!(count > 0);
}

#[test]
#[ignore = "needs WEBHOOK_CHARTS, a directory of rendered charts that no profile knows"]
fn charts_without_a_profile_survive() {
    let directory = PathBuf::from(std::env::var_os("WEBHOOK_CHARTS").unwrap());
    let cluster = started();
    let (mut injected, mut stopped) = (0, 0);
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|ending| ending != "yaml") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let ran = inject(&text, &[]);
        println!("{}: exit {}", path.file_name().unwrap().display(), ran.code);
        if ran.code == 0 {
            validated(&cluster, &text, &[]);
            injected += 1;
        } else {
            // A stop names a flag that leads on.
            ran.fails_with(&[" --"]);
            stopped += 1;
        }
    }
    assert!(
        injected > 2 * stopped,
        "{injected} injected, {stopped} stopped"
    );
}

#[test]
fn the_sidecar_meets_the_restricted_pod_security_level() {
    let cluster = started();
    cluster.must("create serviceaccount default");
    cluster.must("label namespace default pod-security.kubernetes.io/enforce=restricted");
    let injected = Manifests::product("default").inject(&[]);
    let create = |container: &Value| {
        let spec = json!({"containers": [merged(container.clone(), json!({"restartPolicy": null}))], "volumes": injected.pod_spec()["volumes"]});
        cluster.kubectl(
            "create --dry-run=server -f -",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
                .to_string(),
        )
    };
    eventually("the level is enforced", || {
        create(&injected.pod_spec()["containers"][0])
            .stderr
            .contains("violates PodSecurity")
    });
    create(injected.sidecar()).succeeds();
}

#[test]
fn the_match_condition_that_doctor_suggests_spares_token_requests() {
    let cluster = started();
    cluster.must("create serviceaccount default");
    let rules = json!({"rules": [{"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]});
    let injected = Manifests::product("demo")
        .hook(rules)
        .inject(&["--mode", "enforce"]);
    let expression = injected
        .doctor()
        .finding("blocks_token_request")
        .split('`')
        .nth(1)
        .unwrap()
        .to_owned();
    cluster.apply(injected.get("ValidatingWebhookConfiguration"));
    eventually("tokens are blocked", || {
        cluster.kubectl("create token default", "").code == 1
    });
    let mended = injected
        .hook(json!({"matchConditions": [{"name": "not-tokens", "expression": expression}]}));
    cluster.apply(mended.get("ValidatingWebhookConfiguration"));
    eventually("tokens pass", || {
        cluster.kubectl("create token default", "").code == 0
    });
    cluster
        .try_write("still-reviewed")
        .fails_with(&["failed calling webhook"]);
    // What is left is that manifests show no token.
    assert_eq!(mended.doctor().ids(), ["no_credential"]);
}
