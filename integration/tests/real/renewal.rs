//! The year of a client certificate, on the real API server: warned, broken, renewed.
//!
//! Time passes by swapping the certificate for an older one. No kubelet runs here, so the Pod is only an object,
//! and a relay before the API server fetches its `/status` from the sidecar on loopback.

use std::{
    fs,
    io::{BufReader, Write},
    net::TcpStream,
    time::{Duration, SystemTime},
};

use integration::{
    manual::{client_certificate_script, scripts_under, shell},
    *,
};

use crate::site::Site;

const DAY: Duration = Duration::from_secs(86_400);

fn clients() -> Value {
    json!({"clientCertificates": {"caFile": "callers.crt", "names": ["kube-apiserver"]}})
}

/// The objects that stand for the sidecar on loopback.
fn describe_to_cluster(site: &Site) {
    let manifests = Manifests::product("demo")
        .inject(&["--mode", "enforce"])
        .configure(merged(
            clients(),
            json!({"origins": [ORIGIN, format!("https://localhost:{}", site.port)]}),
        ));
    let template = manifests.get("Deployment")["spec"]["template"].clone();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hook-0", "namespace": "demo"}, "spec": {"serviceAccountName": "hook"}});
    // The API server calls a url. This hook is never called, and only leads doctor to the namespace.
    let signpost = json!({"rules": [], "clientConfig": {"caBundle": base64(&site.stage.ca.pem())}});
    let manifests = manifests.hook(signpost).with(merged(template, pod));
    site.cluster.must("delete service hook -n demo");
    site.cluster.apply(manifests);
    site.cluster
        .must(r#"patch pod hook-0 -n demo --subresource status -p {"status":{"phase":"Running"}}"#);
}

/// Passes each read on to the API server, but for a Pod's `/status`, which it takes from the sidecar.
fn relay(cluster: &Cluster, proxy: &Proxy) -> ScriptedWebhook {
    let (client, admin) = (Client::new(&cluster.ca.pem()), proxy.admin);
    let server = ([127, 0, 0, 1], cluster.port).into();
    ScriptedWebhook::start(move |exchange| {
        let Answer { status, body, .. } = if exchange.head.path().ends_with("/proxy/status") {
            let mut stream = TcpStream::connect(admin)?;
            stream.write_all(&Call::new("GET", "/status").bytes())?;
            Answer::read(&mut BufReader::new(stream))?
        } else {
            let call = Call::new("GET", &exchange.head.target).token("admin-token");
            client.try_connect(server).unwrap().send(&call)
        };
        exchange.write(Exchange::ok(&body).replacen("200", &status.to_string(), 1))
    })
}

fn kubeconfig_for(relay: &ScriptedWebhook) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{}", relay.address)}}],
        "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "current-context": "relay",
    })
}

fn verdict(site: &Site, proxy: &Proxy, files: &Volume) -> String {
    let text = |name| fs::read_to_string(files.path(name)).unwrap();
    let pair = Pair {
        cert: text("client.crt"),
        key: text("client.key"),
    };
    let client = Client::with(&site.stage.ca.pem(), Some(&pair), rustls::ALL_VERSIONS);
    client
        .try_connect(proxy.address())
        .unwrap()
        .send(&site.stage.anonymous())
        .verdict()
}

#[test]
fn a_client_certificate_is_warned_of_then_breaks_the_hook_and_is_renewed() {
    let (mut site, files, ca) = (Site::new(), Volume::default(), Ca::new("callers").unwrap());
    let kubeconfig = site.cluster.kubeconfig();
    let sh = |script: &str| run(shell(script, &files).env("KUBECONFIG", &kubeconfig), "");
    let examine = || {
        let ran = sh("webhook-auth-proxy doctor --kubeconfig relay.kubeconfig -o json");
        (ran.code, Report(serde_json::from_str(&ran.stdout).unwrap()))
    };
    let issue_until = |end: SystemTime| {
        let pair = ca.issue_with(
            &["kube-apiserver"],
            rcgen::KeyPair::generate().unwrap(),
            |params| {
                (params.not_before, params.not_after) = ((end - 365 * DAY).into(), end.into());
            },
        );
        pair.unwrap().write(&files.path("client")).unwrap();
    };
    ca.pair().write(&files.path("ca")).unwrap();
    issue_until(SystemTime::now() + 10 * DAY);
    let user = json!({format!("localhost:{}", site.port): {"client-certificate": files.arg("client.crt"), "client-key": files.arg("client.key")}});
    site.cluster.present_credentials(user, json!({}));
    site.start_cluster();
    site.stage.files.put("callers.crt", ca.pem());
    let serving = site
        .stage
        .ca
        .issue(&["localhost", "hook.demo.svc"])
        .unwrap();
    site.stage.files.put_pair("tls", &serving);
    let proxy = site.launch_proxy(clients()).ready();
    describe_to_cluster(&site);
    let relay = relay(&site.cluster, &proxy);
    files.put("relay.kubeconfig", kubeconfig_for(&relay).to_string());
    let url = format!("https://localhost:{}/validate", site.port);
    let target = json!({"url": url, "caBundle": base64(&site.stage.ca.pem())});
    site.cluster.apply(configuration(
        "Validating",
        "by-url",
        target,
        json!({"failurePolicy": "Ignore"}),
    ));
    let write_until_called = |site: &Site, outcome| {
        let before = proxy.metric("requests_total", &[outcome]);
        eventually(outcome, || {
            site.cluster.try_write("probe").succeeds();
            proxy.metric("requests_total", &[outcome]) > before
        });
    };

    write_until_called(&site, "verified");
    let (code, report) = examine();
    assert_eq!(
        (code, report.states()),
        (0, vec!["protected"; 2]),
        "{:#}",
        report.0
    );
    assert_contains(
        &report.finding("caller_certificate_expiring"),
        &["expires at"],
    );

    // The hook fails open, so no write shows that its policy is off.
    issue_until(SystemTime::now() - DAY);
    site.cluster.start(&[]);
    write_until_called(&site, "refused");
    let (code, report) = examine();
    assert_eq!((code, report.states()), (1, vec!["broken"; 2]));
    assert_contains(
        &report.finding("caller_locked_out"),
        &["CN=kube-apiserver, issued by CN=callers", "expired at"],
    );
    assert_eq!(report.0["notSeen"], json!([]));

    let [renew, replace_ca] = scripts_under("docs/self-managed.md", "## Renew it")
        .try_into()
        .unwrap();
    sh(&renew).succeeds();
    site.cluster.start(&[]);
    write_until_called(&site, "verified");
    let (code, report) = examine();
    assert_eq!((code, report.states()), (0, vec!["protected"; 2]));
    assert!(!report.ids().iter().any(|id| id.starts_with("caller_")));

    site.cluster.must("create namespace hooks");
    sh(&replace_ca).succeeds();
    let old = fs::read(files.path("client.crt")).unwrap();
    sh(&renew).succeeds();
    assert_eq!(verdict(&site, &proxy, &files), "untrusted_certificate");
    let both = site.cluster.get("configmap callers -n hooks");
    site.stage
        .files
        .put("callers.crt", both["data"]["ca.crt"].as_str().unwrap());
    eventually("the new CA counts", || {
        verdict(&site, &proxy, &files) == "ok"
    });
    fs::write(files.path("client.crt"), old).unwrap();
    assert_eq!(verdict(&site, &proxy, &files), "ok");
}

#[test]
fn what_openssl_makes_by_default_passes_or_gets_a_command_that_mends_it() {
    let (site, files) = (Site::new(), Volume::default());
    let sh = |script: &str| run(&mut shell(script, &files), "").succeeds();
    sh(&client_certificate_script());
    site.stage
        .files
        .put("callers.crt", fs::read(files.path("ca.crt")).unwrap());
    let proxy = site.stage.start(clients());
    let request = "openssl req -key client.key -subj /CN=kube-apiserver";
    for make in [
        format!("{request} -x509"),
        format!("{request} -x509 -CA ca.crt -CAkey ca.key"),
        // A v1 before OpenSSL 3.2.
        format!("{request} -new | openssl x509 -req -CA ca.crt -CAkey ca.key"),
    ] {
        sh(&format!("{make} -out client.crt"));
        if verdict(&site, &proxy, &files) != "ok" {
            let received = proxy.status()["routes"][0]["wouldRefuse"][0]["received"].to_string();
            sh(&received
                .rsplit('`')
                .nth(1)
                .unwrap()
                .replace("NAME", "kube-apiserver"));
        }
        assert_eq!(verdict(&site, &proxy, &files), "ok", "{make}");
    }
}
