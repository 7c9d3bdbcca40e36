//! `inject` inside Helm and kustomize.

use std::{fs, process::Command};

use integration::*;

use crate::manifests::{AGGREGATOR, FLAGS};

fn sorted(mut manifests: Manifests) -> Manifests {
    manifests
        .0
        .sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]["name"]));
    manifests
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
        assert_contains(&heard("--skip=typo"), &["! check_input  --skip typo"]);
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
