//! Commands that people will paste, run as they are written.

use std::{fs, process::Command};

use integration::{
    manual::{scripts, shell},
    *,
};

/// A directory with the project's test product in `./chart`.
pub(crate) fn with_chart() -> Volume {
    let directory = Volume::default();
    fs::create_dir_all(directory.path("chart/templates")).unwrap();
    fs::write(
        directory.path("chart/Chart.yaml"),
        "apiVersion: v2\nname: hook\nversion: 1.0.0\n",
    )
    .unwrap();
    fs::write(
        directory.path("chart/templates/all.yaml"),
        Manifests::product("default").to_string(),
    )
    .unwrap();
    directory
}

#[test]
fn the_commands_for_inject_work() {
    let (mut cluster, directory) = (Cluster::default(), with_chart());
    cluster.start(&[]);
    std::os::unix::fs::symlink(repository("docker"), directory.path("docker")).unwrap();
    let paste = |script: &String| {
        let mut shell = shell(script, &directory);
        run(
            shell
                .env("KUBECONFIG", cluster.kubeconfig())
                .env("HOME", directory.path(""))
                .env("IMAGE", "proxy:1"),
            "",
        )
        .succeeds()
    };
    // The command that touches each configuration needs one.
    cluster.apply(configuration(
        "Validating",
        "other",
        serde_json::json!({"url": "https://127.0.0.1:1"}),
        serde_json::json!({"rules": []}),
    ));
    let output: String = scripts("docs/inject.md").iter().map(paste).collect();
    assert_contains(
        &output,
        &["observing", "patched (no change)", "STATUS: deployed"],
    );
    assert_contains(
        &cluster.must("get deployment hook -o yaml"),
        &["image: proxy:1-slim"],
    );
    // Helm sorts the documents by kind.
    let original = Manifests::parse(&fs::read_to_string(directory.path("original.yaml")).unwrap());
    let Manifests(chart) = Manifests::product("default");
    assert_eq!(original.0.len(), chart.len());
    assert!(chart.iter().all(|object| original.0.contains(object)));
    assert!(directory.path("sidecar/kustomization.yaml").exists());
}

/// `integration/pods` runs the pages that need pods, each to its last block.
#[test]
fn no_other_page_has_a_command_unless_it_says_that_no_test_runs_it() {
    let tested = [
        "inject.md",
        "protect.md",
        "self-managed.md",
        "troubleshooting.md",
    ];
    for entry in fs::read_dir(repository("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let mut blocks = scripts(&format!("docs/{name}")).into_iter();
        assert!(
            tested.contains(&name.as_str())
                || blocks.all(|block| block.starts_with("# No test runs")),
            "{name}"
        );
    }
}

#[test]
fn without_admission_policies_protect_writes_nothing_and_names_the_way() {
    let mut cluster = Cluster::default();
    cluster.start(&[]);
    let release = serde_json::json!({"annotations": {"meta.helm.sh/release-name": "shop"}});
    cluster.apply(
        Manifests::product("default")
            .edit("Deployment", "/metadata", release)
            .hook(serde_json::json!({"rules": []})),
    );
    let objects =
        || cluster.must("get -A -o name configmaps,rolebindings,clusterroles,apiservices");
    let protect = |workload| {
        cli(
            &[
                "protect",
                workload,
                "--image",
                "proxy:1",
                "--yes",
                "--kubeconfig",
                &cluster.kubeconfig(),
            ],
            "",
        )
    };
    protect("default/hook").fails_with(&[
        "Kubernetes 1.36",
        "The Helm release shop owns it",
        "post-renderer",
    ]);
    protect("default/typo")
        .fails_with(&["there is no Deployment, StatefulSet or DaemonSet default/typo"]);
    let kubeconfig = cluster.kubeconfig();
    cli(
        &[
            "unprotect",
            "hook",
            "-n",
            "default",
            "--kubeconfig",
            &kubeconfig,
        ],
        "",
    )
    .succeeds();
    for unclear in ["hook", "default/svc/hook", "default/"] {
        protect(unclear).fails_with(&["NAMESPACE/NAME, or as NAME with -n NAMESPACE"]);
    }
    cli(&["doctor", "default/hook"], "").fails_with(&["-n NAMESPACE"]);
    assert!(!objects().contains("webhook-auth-proxy"));
}

#[test]
fn the_curl_commands_of_the_demo_work_when_pasted() {
    let mut demo = Daemon::start(Command::new(binary()).args(["demo", "--serve"]));
    let commands = || {
        demo.output()
            .lines()
            .filter(|line| line.starts_with("curl "))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    eventually("it prints them", || commands().len() == 8);
    let expected = [
        "\"allowed\":true",
        "missing_token",
        "wrong_audience",
        "group_not_attested",
        SUBJECT,
        "system:apiserver",
        "missing_token",
        "subject_not_allowed",
    ];
    for (command, expected) in commands().iter().zip(expected) {
        assert_contains(
            &run(&mut shell(command, &Volume::default()), "").succeeds(),
            &[expected],
        );
    }
    demo.terminate();
    assert_eq!(demo.exit_code(), Some(0));
}
