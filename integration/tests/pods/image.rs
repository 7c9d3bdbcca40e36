use std::process::Command;

use integration::*;

use crate::{
    install::Install,
    node::{NODE, work},
};

#[test]
fn the_image_is_small_and_holds_a_binary_and_ca_roots_and_no_shell() {
    let listing = run(
        Command::new("find")
            .arg(work("rootfs"))
            .args(["-not", "-type", "d", "-printf", "%P\n"]),
        "",
    )
    .succeeds();
    let mut files: Vec<_> = listing.lines().collect();
    files.sort_unstable();
    assert_eq!(
        files,
        [
            "LICENSE",
            "etc/ssl/certs/ca-certificates.crt",
            "webhook-auth-proxy"
        ]
    );
    let size = work("images/localhost-webhook-auth-proxy-test.tar")
        .metadata()
        .unwrap()
        .len();
    println!("the image is {size} bytes, uncompressed");
    assert!(size <= 15_000_000);
    assert!(
        certificates(&std::fs::read(work("rootfs/etc/ssl/certs/ca-certificates.crt")).unwrap())
            .unwrap()
            .len()
            > 50
    );
}

/// It runs under the restricted Pod Security level, as a user that the image does not know, on a read-only root.
#[test]
fn the_example_deployment_works_as_written() {
    let node = NODE.read().unwrap();
    let install = Install::new(&node.cluster, "demo");
    let example = read("docker/example.yaml")
        .replace(
            "webhook-auth-proxy:0.1.0",
            "localhost/webhook-auth-proxy:test",
        )
        .replace("openpolicyagent/opa:1.17.0", "localhost/opa:test")
        .replace(
            "caBundle: \"\"",
            &format!("caBundle: {}", base64(&install.ca.pem())),
        );
    install.roll_out(&Manifests::parse(&example));
    install.eventually_reviews();
    install.write("fine").succeeds();

    // This API server has no credential for it, like any stock one.
    let report = install.doctor(&[]);
    assert_eq!(
        (report.states(), report.verdicts()),
        (vec!["observing"], vec!["unsafe"])
    );
    let caller = &report.0["enforcement"][0]["wouldRefuse"][0];
    assert_eq!(
        [&caller["reason"], &caller["peer"]],
        ["missing_token", "10.88.0.1"]
    );
    assert_eq!(report.ids(), ["skipped_namespaces"]);
    install.must("delete deployment hook");
}
