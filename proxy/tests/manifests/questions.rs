//! `inject` asks once, and remembers which workloads it was told to take.

use integration::*;

use crate::{assert_risk, has_risk, product, twin, unseen::case};

#[test]
fn the_one_stop_ends_with_a_command_that_works() {
    let original = case("12-three-rounds");
    let stderr = original.try_inject(&[]).stderr;
    let command: Vec<_> = stderr.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        command[command.len() - 2..],
        ["--ignore-flag", "client-ca-file"]
    );
    let injected = Manifests::parse(&cli(&command[1..], original.to_string()).succeeds());
    assert_contains(
        &injected.pod_spec()["volumes"].to_string(),
        &[r#""key":"leaf""#, r#""key":"private""#],
    );
}

#[test]
fn every_workload_and_hook_is_asked_about_at_once() {
    let outside = configuration(
        "Validating",
        "outside",
        json!({"url": "https://hooks.example/x"}),
        json!({}),
    );
    let demanding = json!({"args": ["--listen=:9443", "--client-ca=/x"], "volumeMounts": null});
    product()
        .with(twin("canary", demanding))
        .with(outside)
        .try_inject(&["--image", "it's"])
        .fails_with(&[
            "3 things need an answer",
            r"--image 'it'\''s' --workload canary --skip outside --ignore-flag client-ca --tls-secret NAME |",
            "--workload hook --skip outside",
        ]);
}

#[test]
fn an_update_leaves_out_what_workload_left_out() {
    let both = product().with(twin("canary", json!({})));
    let one = both.inject(&["--workload", "canary"]);
    assert_eq!(one.inject(&[]), one);
    assert_risk(&one, &[], "no_sidecar", &["Deployment demo/hook"]);
    assert_eq!(one.uninject().inject(&[]).config_files().len(), 2);
}

#[test]
fn after_a_flag_for_one_workload_the_rest_follows_if_it_can() {
    let flags = ["--workload", "hook", "--tls-secret", "x"];
    let injected_of = |other| {
        product()
            .with(twin("other", other))
            .inject(&flags)
            .inject(&[])
            .config_files()
            .len()
    };
    assert_eq!(injected_of(json!({})), 2);
    assert_eq!(injected_of(json!({"volumeMounts": null})), 1);
}

#[test]
fn a_skip_that_matches_nothing_is_a_risk() {
    assert_risk(
        &product(),
        &["--skip", "typo"],
        "check_input",
        &["--skip typo"],
    );
}

#[test]
fn a_workload_that_workload_left_out_is_named_only_if_it_shares_a_hook() {
    let apart = case("14-two-on-host-network");
    assert!(!has_risk(&apart, &["--workload", "sorter"], "no_sidecar"));
    let canary = case("34-canary-without-a-sidecar");
    assert_risk(
        &canary,
        &["--workload", "sorter"],
        "no_sidecar",
        &["Deployment orchard/sorter-canary"],
    );
}
