//! What `protect` makes stays while the webhook is installed, and no longer.

use integration::{assert_contains, configuration, eventually, merged};
use serde_json::json;

use crate::{
    node::NODE,
    protect::{CONFIGURATION, next_version, without_address_flag},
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

/// The chart has no ClusterRoleBinding, so its Service and its configuration are the owners.
#[test]
fn either_owner_may_be_deleted_and_made_again() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "made-again", 1, |chart| chart);
    for (object, owner) in [
        ("validatingwebhookconfiguration/made-again", CONFIGURATION),
        ("service/hook", "IPAddress"),
    ] {
        release.run("protect", &[]).succeeds();
        let made = release.leftovers();
        let is_owner = || {
            let name = "apiservice v1.hook.made-again.webhook-auth-proxy.internal";
            let owners = &node.cluster.get(name)["metadata"]["ownerReferences"];
            owners.to_string().contains(owner)
        };
        assert!(is_owner());
        let is_warned = || release.install.doctor(&[]).ids().contains(&"owner_lost");
        assert!(!is_warned());

        release.install.must(&format!("delete {object}"));
        eventually("the garbage collector has seen it go", || !is_owner());
        release.helm_with(&release.chart, "upgrade");
        release.install.eventually_reviews();
        release.under_writes(|writes| {
            release.helm_with(&next_version(&release.chart, owner), "upgrade");
            release.assert_protected(writes);
        });
        assert_eq!(release.leftovers(), made);
        assert!(is_warned());
    }

    release.helm("uninstall hook");
    eventually("all that was made for it is gone", || {
        release.leftovers().is_empty()
    });
}

/// A finalizer makes the garbage collector as slow as it may be on a busy cluster.
/// Without NET_ADMIN and an address flag, there are policies for the pods, the Service and the hooks.
#[test]
fn policies_that_await_deletion_leave_a_reinstall_alone() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "reinstalled", 1, without_address_flag);
    let before = release.state();
    release
        .run("protect", &["--close-bypass=network-policy"])
        .succeeds();
    let kinds = "mutatingadmissionpolicies,mutatingadmissionpolicybindings";
    let all = node.cluster.must(&format!("get {kinds} -o name"));
    let own: Vec<_> = all
        .lines()
        .filter(|name| name.contains("hook.reinstalled."))
        .collect();
    let set_finalizers = |finalizers| {
        let (names, patch) = (
            own.join(" "),
            json!({"metadata": {"finalizers": finalizers}}),
        );
        node.cluster
            .must(&format!("patch {names} --type=merge -p {patch}"));
    };
    set_finalizers(json!(["example.com/slow"]));

    release.helm("uninstall hook");
    release.helm_with(&release.chart, "install");
    release.install.wait_for_rollout();
    release.install.eventually_reviews();
    let after = release.state();
    assert_eq!(
        (&after[1][0]["ports"], &after[2][1]),
        (&before[1][0]["ports"], &before[2][1])
    );

    set_finalizers(json!(null));
    eventually("all that was made for it is gone", || {
        release.leftovers().is_empty()
    });
    release.assert_no_trace();
}

/// A restore is simulated as Velero leaves things: with other uids, a label, and no owner references.
#[test]
fn restored_policies_go_on_acting_until_protect_gives_them_owners_again() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "restored", 1, |chart| chart);
    release.run("protect", &[]).succeeds();
    for mut object in release.made() {
        object["metadata"] = merged(
            object["metadata"].take(),
            json!({"ownerReferences": null, "resourceVersion": null}),
        );
        node.cluster
            .kubectl("replace -f -", object.to_string())
            .succeeds();
    }
    let name = "validatingwebhookconfiguration/restored";
    let label = json!({"metadata": {"labels": {"velero.io/restore-name": "one"}}});
    let backup = merged(node.cluster.get(name), label);
    node.cluster
        .kubectl("replace --force -f -", backup.to_string())
        .succeeds();
    release.install.must("delete service/hook");
    // Velero would have restored the field managers too.
    release.helm_with(&release.chart, "upgrade --force-conflicts");
    release.install.eventually_reviews();

    let is_warned = || release.install.doctor(&[]).ids().contains(&"owner_lost");
    release.under_writes(|writes| {
        release.helm_with(&next_version(&release.chart, "2"), "upgrade");
        release.assert_protected(writes);
        assert!(is_warned());
        release.run("protect", &[]).succeeds();
        assert!(!is_warned());
    });
}

#[test]
fn an_upgrade_that_finds_only_one_owner_says_so_and_keeps_no_spare() {
    let node = NODE.read().unwrap();
    let release = Release::install(&node.cluster, "one-owner", 1, |chart| chart);
    let has_spare = || release.leftovers().concat().contains(".spare");
    assert!(!release.run("protect", &[]).succeeds().contains("one_owner"));
    assert!(has_spare());

    release
        .install
        .must("annotate service/hook helm.sh/resource-policy=keep");
    release.under_writes(|writes| {
        let upgrade = release.run("protect", &["--image", "localhost/webhook-auth-proxy:test"]);
        assert_contains(&upgrade.succeeds(), &["one_owner", CONFIGURATION]);
        release.assert_protected(writes);
    });
    assert!(!has_spare());
}
