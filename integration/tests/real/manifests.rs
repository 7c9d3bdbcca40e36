//! What `inject` writes, as Kubernetes, Helm and kustomize read it.

use std::{fs, path::PathBuf, process::Command};

use integration::*;

const FLAGS: [&str; 4] = ["--image", "proxy:1", "--mode", "observe"];
/// The server here has policies only in beta.
const AGGREGATOR: [&str; 4] = ["--aggregator", "on", "--policy-version", "v1beta1"];

fn fixture() -> String {
    read("proxy/tests/fixtures/product.yaml")
}

fn inject(text: &str, flags: &[&str]) -> Ran {
    cli(&[&["inject"], &FLAGS[..], flags].concat(), text)
}

fn sorted(mut manifests: Manifests) -> Manifests {
    manifests
        .0
        .sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]["name"]));
    manifests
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

fn started() -> Cluster {
    let mut cluster = Cluster::default();
    cluster.start(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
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
        assert_contains(&inject(&text, &flags).stderr, &["(profile "]);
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
fn it_is_a_post_renderer_for_helm_3_and_4() {
    let home = crate::manual::with_chart();
    let path = format!(
        "{}:{}",
        binary().parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let helm = |program: &str, args: &[&str]| {
        run(
            Command::new(program)
                .args(args)
                .env("HOME", home.path(""))
                .env("PATH", &path),
            "",
        )
        .succeeds()
    };
    let expected = sorted(Manifests::product("default").inject(&FLAGS));

    helm(
        "helm",
        &[
            "plugin",
            "install",
            repository("docker/helm-plugin").to_str().unwrap(),
        ],
    );
    let template = [
        "template",
        "hook",
        &home.arg("chart"),
        "--post-renderer",
        "webhook-auth-proxy",
    ];
    let args = [
        "--post-renderer-args=--image=proxy:1",
        "--post-renderer-args=--mode=observe",
    ];
    let by_helm_4 = sorted(Manifests::parse(&helm(
        "helm",
        &[&template[..], &args].concat(),
    )));
    assert_eq!(
        (by_helm_4.pod_spec(), by_helm_4.config()),
        (expected.pod_spec(), expected.config())
    );
    assert_eq!(
        by_helm_4.uninject().pod_spec(),
        Manifests::product("default").pod_spec()
    );

    let by_helm_3 = helm(
        &std::env::var("HELM3").unwrap(),
        &[&template[..], &["--post-renderer-args=inject"], &args].concat(),
    );
    assert_eq!(sorted(Manifests::parse(&by_helm_3)), expected);

    let helm_3 = std::env::var("HELM3").unwrap();
    for (program, first) in [
        ("helm", &[][..]),
        (&helm_3, &["--post-renderer-args=inject"]),
    ] {
        let heard = |flag: &str| {
            let mut command = Command::new(program);
            command
                .args(template)
                .args(first)
                .args(args)
                .arg(format!("--post-renderer-args={flag}"));
            run(command.env("HOME", home.path("")).env("PATH", &path), "").stderr
        };
        assert_contains(&heard("--skip=typo"), &["risk: --skip typo"]);
        assert_contains(
            &heard("--container=typo"),
            &[
                "its containers are",
                "--post-renderer-args=--container=NAME",
            ],
        );
        assert_contains(&heard("--typo"), &["unexpected argument"]);
    }
}

#[test]
fn kustomize_builds_the_same_from_the_patches_and_fails_once_they_no_longer_fit() {
    let (files, product) = (Volume::default(), Manifests::product("demo"));
    let build = |base: &Manifests| {
        fs::write(files.path("base.yaml"), base.to_string()).unwrap();
        fs::write(
            files.path("kustomization.yaml"),
            "resources: [base.yaml]\ncomponents: [sidecar]\n",
        )
        .unwrap();
        run(
            Command::new("kustomize").args(["build", &files.arg("")]),
            "",
        )
    };
    for (base, how) in [
        (product.clone().args(&["--port=9443"]), "network-policy"),
        (product.clone(), "none"),
    ] {
        base.try_inject(&["--close-bypass", how, "--kustomize", &files.arg("sidecar")])
            .succeeds();
        let mut expected = base.inject(&["--close-bypass", how]);
        for kind in ["Deployment", "Service"] {
            expected = expected.edit(kind, "/metadata", json!({"annotations": null}));
        }
        assert_eq!(
            sorted(Manifests::parse(&build(&base).succeeds())),
            sorted(expected)
        );
    }
    let converting = product.clone().with(widget_definition(
        json!({"service": {"name": "hook", "namespace": "demo", "path": "/convert"}}),
    ));
    let moved = converting.inject(&AGGREGATOR);
    converting
        .try_inject(&[&AGGREGATOR[..], &["--kustomize", &files.arg("sidecar")]].concat())
        .succeeds();
    let built = Manifests::parse(&build(&converting).succeeds());
    let changed = [
        "Deployment",
        "ValidatingWebhookConfiguration",
        "CustomResourceDefinition",
    ];
    let expected = changed.iter().fold(moved, |all, kind| {
        all.edit(kind, "/metadata", json!({"annotations": null}))
    });
    assert_eq!(sorted(built), sorted(expected));

    product
        .try_inject(&["--kustomize", &files.arg("sidecar")])
        .succeeds();
    build(&product.clone().args(&["--new", "--listen=:9443"])).fails_with(&["test"]);
    build(&product.pod(json!({"initContainers": [{"name": "new", "image": "x"}]})))
        .fails_with(&["test"]);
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
    assert_eq!(mended.doctor().ids(), [""; 0]);
}

#[test]
fn the_generated_policy_moves_only_its_own_hooks_and_settles() {
    const PROFILE: &str = "
        apiVersion: webhook-auth-proxy/v1
        name: own
        match: [{image: hook}]
        routes: [{prefix: /}]
        registersItself: {port: {default: '9443'}, origins: ['https://hook.demo.svc:443'], configuration: validating/own}";
    let (cluster, files) = (started(), Volume::default());
    let service = |name: &str, port: u16, path: Option<&str>| {
        let service = merged(
            json!({"name": name, "namespace": "demo", "port": port}),
            json!({"path": path}),
        );
        json!({"service": service, "caBundle": base64("CA")})
    };
    let url = |url: &str| json!({"url": url, "caBundle": base64("CA")});
    let moved = |path: &str| {
        let path = format!("/apis/hook.demo.webhook-auth-proxy.internal/v1{path}");
        merged(
            service("kubernetes", 443, Some(&path)),
            json!({"service": {"namespace": "default"}}),
        )
    };
    let cases = [
        (
            service("hook", 443, Some("/validate/fail")),
            Some(moved("/validate/fail")),
        ),
        (service("hook", 443, None), Some(moved(""))),
        (
            url("https://hook.demo.svc/check-size"),
            Some(moved("/check-size")),
        ),
        (service("hook", 8000, None), None),
        (service("other", 443, None), None),
        (url("https://hook.demo.svc/no_service_path"), None),
        (url("https://hook.demo.svc:4430/check-size"), None),
    ];
    // Without rules, none of them is ever called.
    let hook = |(index, (client, _)): (usize, &(Value, _))| {
        configuration(
            "Validating",
            &format!("hook{index}"),
            client.clone(),
            json!({"rules": null}),
        )["webhooks"][0]
            .take()
    };
    let hooks: Vec<_> = cases.iter().enumerate().map(hook).collect();
    let own = configuration("Validating", "own", json!({}), json!({}));
    let own = merged(own, json!({"webhooks": hooks}));
    let expected: Vec<_> = cases
        .iter()
        .map(|(before, after)| after.as_ref().unwrap_or(before).clone())
        .collect();
    let clients = |object: Value| -> Vec<_> {
        object["webhooks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hook| hook["clientConfig"].clone())
            .collect()
    };
    let stored = || cluster.get("validatingwebhookconfiguration own");
    cluster.kubectl("create -f -", own.to_string()).succeeds();

    let profile = files.put("profile.yaml", PROFILE);
    let product = Manifests::product("demo").without("ValidatingWebhookConfiguration");
    let ran = product.try_inject(&[&AGGREGATOR[..], &["--profile", &profile]].concat());
    let touch = ran
        .stderr
        .lines()
        .find_map(|line| Some(line.split_once("run: ")?.1))
        .unwrap();
    let injected = Manifests::parse(&ran.stdout);
    cluster.apply(injected.get("MutatingAdmissionPolicy"));
    cluster.apply(injected.get("MutatingAdmissionPolicyBinding"));
    eventually("the printed command moves the hooks", || {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", touch])
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("HOME", files.path(""));
        run(&mut shell, "").succeeds();
        clients(stored())[0] == expected[0]
    });
    assert_eq!(clients(stored()), expected);

    // A reconciler writes its own hooks again on each change, so a write that changed anything would never end.
    let reconcile = || {
        cluster
            .kubectl(
                "replace -f -",
                merged(stored(), json!({"webhooks": hooks})).to_string(),
            )
            .succeeds();
        pause(1.1);
        stored()
    };
    assert_eq!(reconcile(), reconcile());
    assert_eq!(clients(stored()), expected);

    let mutating = merged(own, json!({"kind": "MutatingWebhookConfiguration"}));
    cluster
        .kubectl("create -f -", mutating.to_string())
        .succeeds();
    assert_eq!(
        clients(cluster.get("mutatingwebhookconfiguration own")),
        expected
    );
}
