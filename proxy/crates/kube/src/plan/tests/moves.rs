//! How hooks move to the aggregator, as data.

use super::*;

#[test]
fn preparing_adds_the_api_service_and_moves_nothing() {
    let injection = planned(&Product::new(), at_stage(Stage::Prepare));
    assert_has(
        &injection.changes,
        Change::ApiService {
            group: GROUP.into(),
            is_only_prepared: true,
        },
    );
    assert_eq!(
        generated_kinds(&injection),
        ["ConfigMap", "RoleBinding", "APIService"]
    );
    assert_eq!(injection.moves, []);
}

#[test]
fn hooks_that_nothing_rewrites_move_without_a_policy() {
    let product = Product::new();
    let injection = planned(&product, at_stage(Stage::On));
    let hook = MovedHook {
        owner: product.reference(CONFIGURATION),
        name: HOOK.into(),
        path: "/validate".into(),
        exempts_api_services: false,
    };
    let expected = Move {
        group: GROUP.into(),
        service: ServiceRef {
            namespace: "demo".into(),
            name: "hook".into(),
            port: 443,
        },
        ports: [443].into(),
        origins: Vec::new(),
        hooks: vec![hook],
        drops_bundle: false,
        hold: None,
    };
    assert_eq!(injection.moves, [expected]);
    assert_has(&injection.changes, Change::Moved { count: 1 });
}

#[test]
fn only_a_hook_that_fails_closed_on_api_services_exempts_them() {
    for (group, resource, policy, exempts) in [
        ("*", "*", "Fail", true),
        ("apiregistration.k8s.io", "apiservices/status", "Fail", true),
        ("*", "*", "Ignore", false),
        ("apps", "*", "Fail", false),
    ] {
        let rule = json!({"apiGroups": [group], "operations": ["*"], "resources": [resource]});
        let product = Product::new().hook(json!({"rules": [rule], "failurePolicy": policy}));
        let moves = planned(&product, at_stage(Stage::On)).moves;
        assert_eq!(
            moves[0].hooks[0].exempts_api_services, exempts,
            "{rule} {policy}"
        );
    }
}

#[test]
fn a_policy_holds_hooks_that_their_webhook_may_write() {
    let rbac = "rbac.authorization.k8s.io/v1";
    let rule = json!({"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "verbs": ["update"]});
    let product = Product::new()
        .with(json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": "hook"}, "rules": [rule]}))
        .with(json!({
            "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": "hook"},
            "roleRef": {"kind": "ClusterRole", "name": "hook"},
            "subjects": [{"kind": "ServiceAccount", "name": "hook", "namespace": "demo"}],
        }));
    let held = planned(&product, at_stage(Stage::On));
    let hold = Hold {
        version: PolicyVersion::V1,
        restores_for: vec!["system:serviceaccount:demo:hook".into()],
    };
    assert_eq!(held.moves[0].hold, Some(hold));
    assert_has(&held.changes, Change::Held(PolicyVersion::V1));

    let loose = planned(
        &product,
        Settings {
            policy_version: Some(PolicyVersion::None),
            ..at_stage(Stage::On)
        },
    );
    assert_eq!(loose.moves[0].hold, None);
    assert_has(
        &notes(&loose),
        Problem::HooksNotHeld {
            writer: "Deployment demo/hook".into(),
        },
    );
}

#[test]
fn a_hook_for_an_aggregated_server_loses_its_bundle_and_that_server_may_call() {
    let product = Product::new().with_aggregated_server();
    let injection = planned(&product, at_stage(Stage::On));
    assert_eq!(
        (injection.moves[0].drops_bundle, &injection.moves[0].hold),
        (true, &None)
    );
    let generated = Product(injection.generated);
    assert_eq!(
        generated.get("ClusterRole")["rules"],
        json!([{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["create"]}])
    );
    assert_eq!(
        generated.get("ClusterRoleBinding")["subjects"][0]["name"],
        "system:serviceaccount:demo:server"
    );

    // A bundle that is written later has to be taken off then.
    let filled_later = product.hook(json!({"clientConfig": {"caBundle": null}}));
    let hold = Hold {
        version: PolicyVersion::V1,
        restores_for: Vec::new(),
    };
    assert_eq!(
        planned(&filled_later, at_stage(Stage::On)).moves[0].hold,
        Some(hold)
    );
}

#[test]
fn workloads_behind_one_service_each_get_a_sidecar_and_share_one_move() {
    let product = Product::new().with_workload("canary", json!({"app": "hook", "track": "canary"}));
    let all = try_plan(&product, at_stage(Stage::On)).unwrap();
    let shares: Vec<_> = all
        .iter()
        .map(|one| {
            (
                one.workload.name.as_str(),
                one.moves.len(),
                generated_kinds(one).contains(&"APIService"),
            )
        })
        .collect();
    assert_eq!(shares, [("hook", 1, true), ("canary", 0, false)]);
}
