//! A configuration, an issuer and a CA, for driving the stages in unit tests.

use std::{sync::Arc, time::SystemTime};

use http::{Request, request::Parts};
use serde_json::{Value, json};
use webhook_auth_proxy_config::Config;
use webhook_auth_proxy_pki as pki;
use webhook_auth_proxy_sandbox::{Algorithm, Ca, SigningKey, webhook_claims};

use crate::{
    Authenticated, ClientCa, FrontProxy, Jwks, KeySet, PeerCertificate, Reason, Routed, Trail,
    Trust,
};

const ISSUER: &str = "https://issuer.example";

pub(crate) struct World {
    pub config: Config,
    pub ca: Ca,
    pub peer: PeerCertificate,
    pub now: SystemTime,
    key: SigningKey,
    key_sets: [Arc<KeySet>; 1],
    client_ca: Arc<ClientCa>,
}

impl World {
    /// `settings` replace the top-level keys of a small configuration.
    pub(crate) fn new(settings: Value) -> Self {
        let mut file = json!({
            "apiVersion": "webhook-auth-proxy/v1",
            "mode": "enforce",
            "listen": ":8443",
            "tls": {"secret": "tls"},
            "upstream": {"url": "http://127.0.0.1:8080"},
            "origins": ["https://hook.demo.svc"],
            "routes": [
                {"path": "/validate"},
                {"path": "/convert", "type": "conversion"},
                {"path": "/healthz", "type": "probe"},
            ],
        });
        for (key, value) in settings.as_object().unwrap() {
            file[key] = value.clone();
        }
        let (key, ca) = (
            SigningKey::new(Algorithm::ES256).unwrap(),
            Ca::new("test").unwrap(),
        );
        let jwks = Jwks::parse(json!({"keys": [key.jwk()]}).to_string().as_bytes()).unwrap();
        let now = SystemTime::now();
        Self {
            config: Config::parse(file.to_string().as_bytes(), "/".as_ref()).unwrap(),
            key_sets: [Arc::new(KeySet::new(vec![ISSUER.into()], jwks.keys, now))],
            client_ca: Arc::new(ClientCa::new(ca.pem().as_bytes()).unwrap()),
            peer: PeerCertificate::default(),
            now,
            key,
            ca,
        }
    }

    pub(crate) fn present(&mut self, certificate: &str) {
        self.peer = PeerCertificate::new(pki::certificates(certificate.as_bytes()).unwrap());
    }

    /// A POST to `/validate`, with a token that attests `group`.
    pub(crate) fn call_with_token(&self, group: &str, edit: impl FnOnce(&mut Value)) -> Parts {
        let mut claims = webhook_claims(ISSUER, "https://hook.demo.svc:443/validate", group);
        edit(&mut claims);
        let authorization = format!("Bearer {}", self.key.sign(&claims).unwrap());
        request("POST", "/validate", &[("authorization", &authorization)])
    }

    pub(crate) fn authenticate<'a>(&'a self, head: &'a Parts) -> Result<Authenticated<'a>, Reason> {
        let front_proxy = FrontProxy {
            ca: Arc::clone(&self.client_ca),
            names: Vec::new(),
        };
        let trust = Trust {
            key_sets: &self.key_sets,
            client_ca: Some(&self.client_ca),
            front_proxy: Some(&front_proxy),
            now: self.now,
        };
        let trail = &mut Trail::default();
        let routed = Routed::new(&self.config, head, trail).map_err(|refusal| refusal.reason)?;
        routed
            .authenticate(&self.peer, &trust, trail)
            .map_err(|refusal| refusal.reason)
    }

    pub(crate) fn refusal(&self, head: &Parts) -> Option<Reason> {
        self.authenticate(head).err()
    }
}

pub(crate) fn request(method: &str, path: &str, headers: &[(&str, &str)]) -> Parts {
    let mut request = Request::builder().method(method).uri(path);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    request.body(()).unwrap().into_parts().0
}
