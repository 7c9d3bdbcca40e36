use serde_json::{Value, json};

use crate::{
    Algorithm, Ca, Call, Client, OidcIssuer, Proxy, Seen, SigningKey, Volume, Webhook, block_on,
    client::SERVER_NAME, merged, review, webhook_claims,
};

pub const ORIGIN: &str = "https://hook.demo.svc:443";

/// All that stands around the proxy in a test: a CA, an issuer, a webhook and the mounted files.
pub struct Stage {
    pub files: Volume,
    pub ca: Ca,
    pub key: SigningKey,
    pub issuer: OidcIssuer,
    pub webhook: Webhook,
}

impl Default for Stage {
    fn default() -> Self {
        Self::signing_with(Algorithm::ES256)
    }
}

impl Stage {
    pub fn signing_with(algorithm: Algorithm) -> Self {
        let (files, ca, key) = (
            Volume::default(),
            Ca::new("test CA").unwrap(),
            SigningKey::new(algorithm).unwrap(),
        );
        files.put("ca.crt", ca.pem());
        files.put_pair("tls", &ca.issue(&[SERVER_NAME]).unwrap());
        let issuer = block_on(OidcIssuer::start(&ca, &[], &key)).unwrap();
        let webhook = block_on(Webhook::start("127.0.0.1:0", None)).unwrap();
        Self {
            files,
            ca,
            key,
            issuer,
            webhook,
        }
    }

    /// Writes a working configuration with `patch` merged in, and returns its path.
    pub fn configure(&self, patch: Value) -> String {
        let base = json!({
            "apiVersion": "webhook-auth-proxy/v1",
            "mode": "enforce",
            "listen": "127.0.0.1:0",
            "tls": {"certFile": "tls.crt", "keyFile": "tls.key"},
            "upstream": {"url": format!("http://127.0.0.1:{}", self.webhook.server.port)},
            "origins": [ORIGIN],
            "routes": [{"path": "/validate"}, {"path": "/convert", "type": "conversion"}, {"path": "/healthz", "type": "probe"}],
            "issuers": [{"issuer": self.issuer.url, "caFile": "ca.crt"}],
            "admin": {"listen": "127.0.0.1:0"},
            "log": {"format": "json"},
        });
        self.files
            .put("config.yaml", format!("{:#}", merged(base, patch)))
    }

    /// Does not wait for readiness.
    pub fn launch(&self, patch: Value, env: &[(&str, String)]) -> Proxy {
        Proxy::start(
            self.configure(patch).as_ref(),
            env,
            Client::new(&self.ca.pem()),
        )
    }

    pub fn start(&self, patch: Value) -> Proxy {
        self.launch(patch, &[]).ready()
    }

    pub fn claims(&self, path: &str, group: &str) -> Value {
        webhook_claims(&self.issuer.url, &format!("{ORIGIN}{path}"), group)
    }

    /// A `*` token for `/validate`, with `patch` merged into its claims.
    pub fn token(&self, patch: Value) -> String {
        self.key
            .sign(&merged(self.claims("/validate", "*"), patch))
            .unwrap()
    }

    /// A Deployment's review for `/validate`, with no credential.
    pub fn anonymous(&self) -> Call {
        Call::post("/validate", review("apps", "Deployment"))
    }

    /// The API server's call.
    pub fn call(&self) -> Call {
        self.call_as("/validate", "*")
    }

    pub fn call_as(&self, path: &str, group: &str) -> Call {
        self.anonymous()
            .target(path)
            .token(&self.key.sign(&self.claims(path, group)).unwrap())
    }

    pub fn call_signed_by(&self, key: &SigningKey) -> Call {
        self.anonymous()
            .token(&key.sign(&self.claims("/validate", "*")).unwrap())
    }

    /// The one request that the webhook has had since the last look.
    #[track_caller]
    pub fn seen(&self) -> Seen {
        let mut seen = self.webhook.take_requests();
        assert_eq!(seen.len(), 1, "requests at the webhook");
        seen.remove(0)
    }

    #[track_caller]
    pub fn assert_refused(&self, proxy: &Proxy, call: &Call, reason: &str) {
        self.webhook.take_requests();
        assert_eq!(proxy.verdict(call), reason);
        assert!(
            self.webhook.take_requests().is_empty(),
            "the webhook saw a call refused as {reason}"
        );
    }
}

/// A Deployment's review of about this size, grown by containers so that it has the texture of a real one.
pub fn review_of_size(bytes: usize) -> String {
    let container = json!({
        "name": "app",
        "image": "registry.example/team/app:1.2.3",
        "args": ["--port=8080", "--greeting=\"hello\""],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
    });
    let template = merged(
        review("apps", "Deployment"),
        json!({"request": {"object": {"spec": {"containers": "HERE"}}}}),
    );
    let (container, template) = (container.to_string(), template.to_string());
    let count = bytes
        .saturating_sub(template.len())
        .div_ceil(container.len() + 1);
    template.replace(
        "\"HERE\"",
        &format!("[{}]", vec![container.as_str(); count].join(",")),
    )
}

pub fn conversion_review(objects: Value) -> Value {
    json!({
        "kind": "ConversionReview",
        "apiVersion": "apiextensions.k8s.io/v1",
        "request": {"uid": "1", "desiredAPIVersion": "example.com/v2", "objects": objects},
    })
}
