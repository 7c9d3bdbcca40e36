//! kubectl -> kube-apiserver -> the proxy -> a webhook, all on loopback.

use std::process::Command;

use integration::*;

/// The Service `hook.demo` leads to the proxy, which has no `issuers` and finds the cluster's keys as a pod would.
pub(crate) struct Site {
    pub cluster: Cluster,
    pub stage: Stage,
    pub port: u16,
}

impl Site {
    pub(crate) fn new() -> Self {
        Self {
            cluster: Cluster::default(),
            stage: Stage::default(),
            port: free_port(),
        }
    }

    pub(crate) fn host(&self) -> String {
        format!("hook.demo.svc:{}", self.port)
    }

    /// The `tokenFile` recipe, for a validating and a mutating hook at these paths.
    pub(crate) fn present_tokens(&self, group: &str, [validate, mutate]: [&str; 2]) {
        let user = |kind: &str, path: &str| {
            let token = self.cluster.attested_token(
                &format!("https://{}{path}", self.host()),
                group,
                &format!("{kind}/demo"),
            );
            json!({self.host(): {"tokenFile": self.cluster.files.put(&format!("{kind}.token"), token)}})
        };
        self.cluster
            .present_credentials(user("validating", validate), user("mutating", mutate));
    }

    pub(crate) fn start_cluster(&mut self) {
        self.start_cluster_with(&[]);
    }

    pub(crate) fn start_cluster_with(&mut self, flags: &[&str]) {
        self.cluster.start(flags);
        for command in [
            "namespace demo",
            "serviceaccount hook -n demo",
            "service externalname hook -n demo --external-name localhost",
        ] {
            self.cluster.must(&format!("create {command}"));
        }
        self.stage
            .files
            .put("token", self.cluster.ordinary_token("hook -n demo"));
        self.stage.files.put("ca.crt", self.cluster.ca.pem());
        self.stage.files.put("namespace", "demo");
    }

    pub(crate) fn settings(&self, patch: Value) -> Value {
        let own = json!({
            "listen": format!("127.0.0.1:{}", self.port),
            "origins": [format!("https://{}", self.host())],
            "routes": [{"path": "/validate", "binding": "validating"}, {"path": "/mutate", "binding": "mutating"}],
            "serviceAccountDir": ".",
        });
        let mut settings = merged(own, patch);
        settings["issuers"] = Value::Null;
        settings
    }

    pub(crate) fn pod_env(&self) -> [(&str, String); 2] {
        [
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1".into()),
            ("KUBERNETES_SERVICE_PORT", self.cluster.port.to_string()),
        ]
    }

    pub(crate) fn launch_proxy(&self, patch: Value) -> Proxy {
        self.stage.launch(self.settings(patch), &self.pod_env())
    }

    /// The controller-runtime webhook, and the settings that lead to it.
    pub(crate) fn go_webhook(&self) -> (Daemon, Value) {
        let port = free_port();
        let mut command = Command::new("webhook");
        command.args([
            "--webhook-port",
            &port.to_string(),
            "--webhook-cert-path",
            &self.stage.files.arg(""),
        ]);
        let webhook = Daemon::start(command.env("TEST_HOST", "127.0.0.1")).listening_on(port);
        (
            webhook,
            json!({"upstream": {"url": format!("https://127.0.0.1:{port}"), "verify": "none"}}),
        )
    }

    pub(crate) fn client_config(&self, path: &str) -> Value {
        let service = json!({"name": "hook", "namespace": "demo", "port": self.port, "path": path});
        json!({"service": service, "caBundle": base64(&self.stage.ca.pem())})
    }

    pub(crate) fn register(&self, kind: &str, path: &str, patch: Value) {
        self.cluster
            .apply(configuration(kind, "demo", self.client_config(path), patch));
    }

    /// Registers both hooks, and checks that the webhook's denial and its mutation come through.
    pub(crate) fn assert_validates_and_mutates(
        &self,
        [validate, mutate]: [&str; 2],
        warning: &str,
        annotation: &str,
    ) {
        self.register("Mutating", mutate, json!({}));
        self.register("Validating", validate, json!({}));
        self.cluster.eventually_says(warning).succeeds();
        self.cluster
            .try_write("forbidden")
            .fails_with(&["denied the request", "that name is forbidden"]);
        self.cluster.must("create configmap kept");
        assert_eq!(
            self.cluster.get("configmap kept")["metadata"]["annotations"]["mutated-through"],
            annotation
        );
    }
}
