//! The API server starts with the files of `admission-config`, exactly as they were written.

use std::fs;

use integration::*;

use crate::site::Site;

#[test]
fn the_generated_files_give_verified_calls_at_a_service_and_at_a_url() {
    let (mut site, directory) = (Site::new(), Volume::default());
    let make_certificate = &manual::client_certificate_script();
    run(&mut manual::shell(make_certificate, &directory), "").succeeds();
    site.stage
        .files
        .put("callers.crt", fs::read(directory.path("ca.crt")).unwrap());
    let served = site
        .stage
        .ca
        .issue(&["hook.demo.svc", "127.0.0.1"])
        .unwrap();
    site.stage.files.put_pair("tls", &served);
    site.start_cluster();
    site.register("Validating", "/validate", json!({}));
    let by_url = json!({"url": format!("https://127.0.0.1:{}/mutate", site.port), "caBundle": base64(&site.stage.ca.pem())});
    site.cluster
        .apply(configuration("Mutating", "demo", by_url, json!({})));
    let clients =
        json!({"clientCertificates": {"caFile": "callers.crt", "names": ["kube-apiserver"]}});
    let proxy = site.launch_proxy(clients).ready();
    site.cluster.eventually_says("missing_token");

    // The sidecar runs outside the cluster here, where only --all finds it.
    let (path, kubeconfig) = (directory.arg(""), site.cluster.kubeconfig());
    let flags = [
        "admission-config",
        "--all",
        "--output-dir",
        &path,
        "--server-dir",
        &path,
    ];
    let generate =
        |kubeconfig: &str| cli(&[&flags[..], &["--kubeconfig", kubeconfig]].concat(), "");
    let token = site.cluster.ordinary_token("hook -n demo");
    generate(&site.cluster.kubeconfig_for("hook", &token)).fails_with(&["may not list"]);
    generate(&kubeconfig).succeeds();

    let file = directory.arg("admission.yaml");
    site.cluster
        .start(&[&format!("--admission-control-config-file={file}")]);
    eventually("both hooks are called and verified", || {
        let is_admitted = site.cluster.try_write("probe").code == 0;
        let status = proxy.status();
        is_admitted && (0..2).all(|route| status["routes"][route]["accepted"] != 0)
    });
}
