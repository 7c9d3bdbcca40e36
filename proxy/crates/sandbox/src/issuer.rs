use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

use crate::{Ca, Fallible, Reply, Seen, SigningKey, TestServer};
use webhook_auth_proxy_auth::lock::Lock;

/// OIDC discovery and a JWKS over HTTPS, at the API server's own paths.
pub struct OidcIssuer {
    pub url: String,
    state: Arc<Lock<State>>,
    server: TestServer,
}

#[derive(Default)]
struct State {
    discovery: Value,
    jwks: (StatusCode, String),
    requests: Vec<Seen>,
}

impl OidcIssuer {
    /// `names` go into its certificate, beside 127.0.0.1.
    pub async fn start(ca: &Ca, names: &[&str], key: &SigningKey) -> Fallible<Self> {
        let state = Arc::new(Lock::<State>::default());
        let shared = Arc::clone(&state);
        let tls = ca
            .issue(&[&["127.0.0.1"], names].concat())?
            .server_config(None)?;
        let handler = move |request| std::future::ready(shared.lock().answer(request));
        let server = TestServer::tcp("127.0.0.1:0", Some(tls), handler).await?;
        let issuer = Self {
            url: format!("https://127.0.0.1:{}", server.port),
            state,
            server,
        };
        issuer.advertise(&issuer.url, &format!("{}/openid/v1/jwks", issuer.url));
        issuer.publish(&[key]);
        Ok(issuer)
    }

    pub fn port(&self) -> u16 {
        self.server.port
    }

    pub fn advertise(&self, issuer: &str, jwks_uri: &str) {
        self.state.lock().discovery = json!({"issuer": issuer, "jwks_uri": jwks_uri});
    }

    pub fn publish(&self, keys: &[&SigningKey]) {
        let keys: Vec<_> = keys.iter().map(|key| key.jwk()).collect();
        self.answer_jwks_with(StatusCode::OK, &json!({"keys": keys}).to_string());
    }

    pub fn answer_jwks_with(&self, status: StatusCode, body: &str) {
        self.state.lock().jwks = (status, body.to_owned());
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state.lock().requests)
    }
}

impl State {
    fn answer(&mut self, request: Seen) -> Reply {
        let (status, body) = match request.uri().path() {
            path if path.ends_with("/.well-known/openid-configuration") => {
                (StatusCode::OK, self.discovery.to_string())
            }
            "/openid/v1/jwks" => self.jwks.clone(),
            _ => (StatusCode::NOT_FOUND, String::new()),
        };
        self.requests.push(request);
        let mut reply = Reply::new(body.into());
        *reply.status_mut() = status;
        reply
    }
}
