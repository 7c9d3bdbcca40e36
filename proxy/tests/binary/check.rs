use integration::*;

#[test]
fn a_valid_file_is_summed_up_and_files_of_the_pod_are_warnings() {
    let stage = Stage::default();
    let ran = cli(&["check", "--config", &stage.configure(json!({}))], "");
    assert_eq!(ran.stderr, "");
    assert_contains(
        &ran.succeeds(),
        &["enforce", "admission   /validate", "probe       /healthz"],
    );

    let ran = cli(
        &[
            "check",
            "--config",
            &stage.configure(json!({"tls": {"certFile": "/only/in/the/pod.crt"}})),
        ],
        "",
    );
    assert_contains(
        &ran.stderr,
        &["warning: /only/in/the/pod.crt is missing or empty here"],
    );
    ran.succeeds();
}

#[test]
fn check_and_serve_give_the_same_error() {
    let stage = Stage::default();
    let config = stage.configure(json!({"mode": null, "routes": [{"path": "/a", "subjects": []}]}));
    let (check, serve) = (
        cli(&["check", "--config", &config], ""),
        cli(&["serve", "--config", &config], ""),
    );
    assert_eq!(check.stderr, serve.stderr);
    check.fails_with(&[
        "mode: this is required",
        "routes[0].subjects: an allow-list cannot be empty",
    ]);
    serve.fails_with(&["config.yaml is not valid"]);
    cli(&["check", "--config", "/no/such.yaml"], "").fails_with(&["cannot read /no/such.yaml"]);
}

#[test]
fn a_key_file_that_is_here_is_checked() {
    let stage = Stage::default();
    stage.files.put("keys.json", r#"{"keys": []}"#);
    let config = stage.configure(json!({"issuers": [{"issuer": "x", "jwksFile": "keys.json"}]}));
    cli(&["check", "--config", &config], "").fails_with(&["keys.json: the JWKS is empty"]);
}
