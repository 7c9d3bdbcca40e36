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

/// Those that start with `cargo` are run by `.ci/run` and `integration/package`. The rollout needs pods, so
/// `integration/pods` runs its commands, from the page that has the same ones. It also builds the images.
#[test]
fn the_readmes_commands_work_against_a_cluster() {
    let (mut cluster, directory) = (Cluster::default(), with_chart());
    cluster.start(&[]);
    let rollout = scripts("docs/rollout.md");
    let scripts = scripts("README.md").into_iter().filter(|script| {
        !script.starts_with("cargo") && !script.starts_with("docker") && !rollout.contains(script)
    });
    let output: String = scripts
        .map(|script| {
            run(
                shell(&script, &directory).env("KUBECONFIG", cluster.kubeconfig()),
                "",
            )
            .succeeds()
        })
        .collect();
    assert_contains(
        &output,
        &[
            "deployment.apps/hook created",
            "observing",
            "Safe to enforce Deployment default/hook? unknown",
        ],
    );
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
