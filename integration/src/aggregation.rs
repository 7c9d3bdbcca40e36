//! What an API server needs for its aggregation layer, and the objects that send a hook through it.

use serde_json::{Value, json};

use crate::{Ca, Cluster, base64, eventually};

pub const AGGREGATOR_GROUP: &str = "hook.demo.webhook-auth-proxy.internal";

impl Cluster {
    /// Writes a front-proxy certificate from `ca`, for the server's next start.
    pub fn use_front_proxy(&self, ca: &Ca) {
        self.files.put("front-proxy-ca.crt", ca.pem());
        self.files
            .put_pair("front-proxy", &ca.issue(&["front-proxy-client"]).unwrap());
    }

    pub(crate) fn front_proxy_flags(&self) -> [(&str, String); 6] {
        [
            (
                "requestheader-client-ca-file",
                self.files.arg("front-proxy-ca.crt"),
            ),
            ("requestheader-allowed-names", "front-proxy-client".into()),
            ("requestheader-username-headers", "X-Remote-User".into()),
            ("requestheader-group-headers", "X-Remote-Group".into()),
            ("proxy-client-cert-file", self.files.arg("front-proxy.crt")),
            ("proxy-client-key-file", self.files.arg("front-proxy.key")),
        ]
    }

    /// An APIService for the Service `hook.demo`. It waits until that is available.
    pub fn register_api_service(&self, port: u16, ca: Option<&Ca>) {
        self.apply(json!({
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": format!("v1.{AGGREGATOR_GROUP}")},
            "spec": {
                "group": AGGREGATOR_GROUP,
                "version": "v1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": {"name": "hook", "namespace": "demo", "port": port},
                "caBundle": ca.map(|ca| base64(&ca.pem())),
            },
        }));
        eventually("the APIService is available", || {
            self.get(&format!("apiservice v1.{AGGREGATOR_GROUP}"))["status"]["conditions"][0]["status"]
                == "True"
        });
    }
}

/// The `clientConfig` of a hook that goes through the aggregator.
pub fn aggregated_client_config(path: &str) -> Value {
    let path = format!("/apis/{AGGREGATOR_GROUP}/v1{path}");
    json!({"service": {"name": "kubernetes", "namespace": "default", "port": 443, "path": path}})
}
