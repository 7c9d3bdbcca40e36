//! Marking an APIService available is a write that passes admission, and so may meet a hook that waits for it.

use integration::*;

const NAMESPACES: [&str; 2] = ["apples", "pears"];

fn api_service(namespace: &str) -> String {
    format!("v1.hook.{namespace}.webhook-auth-proxy.internal")
}

/// A product whose hook fails closed on APIServices. An ExternalName Service stands in for its own.
struct Product {
    namespace: &'static str,
    stage: Stage,
    port: u16,
    injected: Manifests,
}

impl Product {
    fn new(namespace: &'static str) -> Self {
        let (stage, port) = (Stage::default(), free_port());
        let pair = stage.ca.issue(&[&format!("hook.{namespace}.svc")]).unwrap();
        stage.files.put_pair("tls", &pair);
        let rule = json!({"apiGroups": ["apiregistration.k8s.io"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
        let client = json!({"service": {"port": port}, "caBundle": base64(&stage.ca.pem())});
        let injected = Manifests::product(namespace)
            .edit("Service", "/spec/ports/0", json!({"port": port}))
            .edit("ValidatingWebhookConfiguration", "/metadata", json!({"name": namespace}))
            .hook(json!({"name": format!("{namespace}.example.com"), "rules": [rule], "clientConfig": client}))
            .inject(&["--aggregator", "on"]);
        Self {
            namespace,
            stage,
            port,
            injected,
        }
    }

    fn start(&self, cluster: &Cluster) -> Proxy {
        let front_proxy = json!({"caFile": cluster.files.arg("front-proxy-ca.crt"), "names": ["front-proxy-client"]});
        self.stage.start(json!({
            "listen": format!("127.0.0.1:{}", self.port),
            "origins": self.injected.config()["origins"],
            "aggregator": merged(self.injected.config()["aggregator"].take(), front_proxy),
        }))
    }

    /// A change to its Service makes the server check at once.
    fn is_available(&self, cluster: &Cluster) -> bool {
        cluster.must(&format!(
            "annotate service hook -n {} --overwrite poke={}",
            self.namespace,
            free_port()
        ));
        let stored = cluster.get(&format!("apiservice {}", api_service(self.namespace)));
        stored["status"]["conditions"][0]["status"] == "True"
    }
}

#[test]
fn two_products_that_review_api_services_do_not_block_each_others_recovery() {
    let mut cluster = Cluster::default();
    cluster.start(&[]);
    let products = NAMESPACES.map(Product::new);
    for Product {
        namespace,
        injected,
        ..
    } in &products
    {
        cluster.must(&format!("create namespace {namespace}"));
        cluster.must(&format!(
            "create service externalname hook -n {namespace} --external-name localhost"
        ));
        cluster.apply(injected.get("APIService"));
    }
    let availability = || products.each_ref().map(|one| one.is_available(&cluster));
    let write =
        |name: &str| cluster.kubectl(&format!("label apiservice {name} a=b --dry-run=server"), "");

    // Both are down, and each hook exempts only its own APIService.
    for Product {
        namespace,
        injected,
        ..
    } in &products
    {
        let own = json!({"name": "own", "expression": format!("request.name != '{}'", api_service(namespace))});
        let narrow = injected.clone().hook(json!({"matchConditions": [own]}));
        cluster.apply(narrow.get("ValidatingWebhookConfiguration"));
    }
    eventually("both hooks are called", || {
        NAMESPACES
            .iter()
            .all(|namespace| write(&api_service(namespace)).code == 1)
    });
    let _sidecars = products.each_ref().map(|one| one.start(&cluster));
    let seen = cluster.log().len();
    eventually("each blocks the other", || {
        assert_eq!(availability(), [false; 2]);
        let log = cluster.log();
        let blocks = |hook: &str, other: &str| {
            let parts = [
                api_service(other),
                "failed calling webhook".into(),
                format!("{hook}.example.com"),
            ];
            log[seen..]
                .lines()
                .any(|line| parts.iter().all(|part| line.contains(part)))
        };
        blocks("apples", "pears") && blocks("pears", "apples")
    });

    for product in &products {
        cluster.apply(product.injected.get("ValidatingWebhookConfiguration"));
    }
    eventually("both recover", || availability() == [true; 2]);
    eventually("both still review any other APIService", || {
        write("v1.apps").code == 0
            && products
                .iter()
                .all(|one| !one.stage.webhook.take_requests().is_empty())
    });
}
