//! What `protect` makes stays while the webhook is installed, and no longer.

use integration::{assert_contains, configuration, eventually};
use serde_json::json;

use crate::{
    node::NODE,
    protect::{CONFIGURATION, next_version},
    release::Release,
};

#[test]
fn an_uninstall_leaves_nothing_and_namespaces_finish_deleting() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "uninstalled", 1, |chart| chart);
    let other = configuration(
        "Validating",
        "unrelated",
        json!({"url": "https://127.0.0.1:1/"}),
        json!({"rules": []}),
    );
    node.cluster.apply(&other);
    assert_contains(
        &release.run("protect", &["--dry-run"]).succeeds(),
        &["APIService"],
    );
    assert_eq!(release.leftovers(), [""; 0]);
    assert_contains(
        &release.run("protect", &["--mode", "observe"]).succeeds(),
        &["is observing."],
    );
    let listed =
        integration::cli(&["protect", "--kubeconfig", &node.cluster.kubeconfig()], "").succeeds();
    assert_contains(
        &listed,
        &[
            "uninstalled/hook is observing\n  + sidecar",
            "validating/unrelated unrelated.example.com leads to no workload",
        ],
    );
    node.cluster
        .must("delete validatingwebhookconfiguration unrelated");
    release.run("protect", &[]).succeeds();
    assert!(release.leftovers().len() > 5);

    release.helm("uninstall hook");
    eventually("all that was made for it is gone", || {
        release.leftovers().is_empty()
    });
    node.cluster
        .must("delete namespace uninstalled uninstalled-writes --timeout=300s");
}

/// The chart has nothing else that is cluster-wide.
#[test]
fn a_configuration_that_is_deleted_and_made_again_is_still_held() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "made-again", 1, |chart| chart);
    release.run("protect", &[]).succeeds();
    let made = release.leftovers();

    node.cluster
        .must("delete validatingwebhookconfiguration made-again");
    eventually("the garbage collector has seen it go", || {
        let api_service = node
            .cluster
            .get("apiservice v1.hook.made-again.webhook-auth-proxy.internal");
        let owners = api_service["metadata"]["ownerReferences"].to_string();
        !owners.contains(CONFIGURATION)
    });
    release.helm_with(&release.chart, "upgrade");
    release.install.eventually_reviews();
    release.under_writes(|writes| {
        release.assert_protected(writes);
        release.helm_with(&next_version(&release.chart, "2"), "upgrade");
        release.assert_protected(writes);
    });
    assert_eq!(release.leftovers(), made);

    release.helm("uninstall hook");
    eventually("all that was made for it is gone", || {
        release.leftovers().is_empty()
    });
}
