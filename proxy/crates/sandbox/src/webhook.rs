use std::{io, sync::Arc};

use http::{HeaderValue, header::CONTENT_TYPE};
use rustls::ServerConfig;
use serde_json::{Value, json};
use webhook_auth_proxy_auth::lock::Lock;
use webhook_auth_proxy_review::peek;

use crate::{Reply, Seen, TestServer};

/// A webhook that allows everything, and remembers what it was sent.
pub struct Webhook {
    pub server: TestServer,
    seen: Arc<Lock<Vec<Seen>>>,
}

impl Webhook {
    pub async fn start(address: &str, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let seen = Arc::new(Lock::<Vec<Seen>>::default());
        let shared = Arc::clone(&seen);
        let handler = move |request: Seen| {
            let reply = allow(&request);
            shared.lock().push(request);
            std::future::ready(reply)
        };
        Ok(Self {
            server: TestServer::tcp(address, tls, handler).await?,
            seen,
        })
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Seen> {
        std::mem::take(&mut self.seen.lock())
    }
}

/// Allows the review. For the curious, the answer's audit annotations repeat the identity headers.
pub fn allow(request: &Seen) -> Reply {
    let start = request.body().get(..4096).unwrap_or(request.body());
    let (api_version, uid) = peek(start).unwrap_or_default();
    let identity = request
        .headers()
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("x-webhook-auth-"));
    let identity: Value = identity
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
        .collect();
    let response = json!({"uid": uid, "allowed": true, "auditAnnotations": identity});
    let review =
        json!({"apiVersion": api_version, "kind": "AdmissionReview", "response": response});
    let mut reply = Reply::new(format!("{review}\n").into());
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

/// The review for creating an object of this kind, with its keys in the API server's order.
pub fn review(group: &str, kind: &str) -> Value {
    let api_version = if group.is_empty() {
        "v1".to_owned()
    } else {
        format!("{group}/v1")
    };
    let resource =
        json!({"group": group, "version": "v1", "resource": format!("{}s", kind.to_lowercase())});
    let group_version_kind = json!({"group": group, "version": "v1", "kind": kind});
    json!({
        "kind": "AdmissionReview",
        "apiVersion": "admission.k8s.io/v1",
        "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": group_version_kind,
            "resource": resource,
            "requestKind": group_version_kind,
            "requestResource": resource,
            "name": "web",
            "namespace": "demo",
            "operation": "CREATE",
            "userInfo": {"username": "system:serviceaccount:demo:deployer", "groups": ["system:authenticated"]},
            "object": {"kind": kind, "apiVersion": api_version, "metadata": {"name": "web", "namespace": "demo"}},
            "oldObject": null,
            "dryRun": false,
        },
    })
}
