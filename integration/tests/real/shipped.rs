//! Files that the project ships for other programs, checked by those programs.

use std::process::Command;

use integration::*;

#[test]
fn the_alert_rules_pass_their_promtool_tests() {
    run(
        Command::new("promtool")
            .args(["check", "rules"])
            .arg(repository("docker/alerts.yaml")),
        "",
    )
    .succeeds();
    run(
        Command::new("promtool")
            .args(["test", "rules"])
            .arg(repository("integration/alerts-test.yaml")),
        "",
    )
    .succeeds();
}

#[test]
fn prometheus_takes_the_metrics() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"mode": "observe"}));
    proxy.send(&stage.anonymous());
    run(
        Command::new("promtool").args(["check", "metrics"]),
        proxy.admin("/metrics").body,
    )
    .succeeds();
}

#[test]
fn the_schema_takes_the_examples_and_refuses_a_typo() {
    let check = |file: &std::path::Path| {
        run(
            Command::new("check-jsonschema")
                .arg("--schemafile")
                .arg(repository("config/schema.json"))
                .arg(file),
            "",
        )
    };
    for example in std::fs::read_dir(repository("config/examples")).unwrap() {
        check(&example.unwrap().path()).succeeds();
    }
    let files = Volume::default();
    let typo = files.put(
        "typo.yaml",
        read("config/examples/minimal.yaml").replace("- path", "- pth"),
    );
    assert_contains(&check(typo.as_ref()).stdout, &["'pth' was unexpected"]);
}
