//! The API server of the pod's own cluster: the only place that the pod's token is sent to.

mod follow;

use std::{env, path::Path, time::Duration};

use reqwest::{Client, Method, RequestBuilder, header::CONTENT_TYPE};
use serde_json::Value;

pub(crate) use self::follow::{Collection, Follower, NamedObject};
use super::http;
use crate::files;
use webhook_auth_proxy_auth::unverified_claims;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "KUBERNETES_SERVICE_HOST is not set. Outside a pod, list `issuers` and use certificate files"
    )]
    NotInPod,
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error("it is not JSON")]
    ObjectNotJson,
    #[error("a watch event is not JSON")]
    EventNotJson,
    #[error("a watch event is too large")]
    EventTooLarge,
}

pub(crate) struct ApiServer {
    client: Client,
    base_url: String,
    token: String,
}

impl ApiServer {
    /// Reads the token and the CA anew, since the kubelet rotates them.
    pub(crate) async fn connect(service_account_dir: &Path) -> Result<Self, Error> {
        // The address, not the DNS name: cluster DNS may itself be waiting for this webhook.
        let host = env::var("KUBERNETES_SERVICE_HOST").or(Err(Error::NotInPod))?;
        let host = if host.contains(':') {
            format!("[{}]", host.trim_matches(['[', ']']))
        } else {
            host
        };
        let port = env::var("KUBERNETES_SERVICE_PORT").unwrap_or("443".into());
        Ok(Self {
            token: read_word(&service_account_dir.join("token")).await?,
            client: http::client(
                Some(files::read_in_background(&service_account_dir.join("ca.crt")).await?),
                false,
            )
            .await?,
            base_url: format!("https://{host}:{port}"),
        })
    }

    /// The `iss` of the pod's own token.
    pub(crate) fn pod_issuer(&self) -> Option<String> {
        issuer_of(&self.token)
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Vec<u8>, Error> {
        Ok(http::document(self.request(Method::GET, path)).await?)
    }

    pub(crate) async fn merge_patch(&self, path: &str, patch: &Value) -> Result<(), Error> {
        let request = self
            .request(Method::PATCH, path)
            .header(CONTENT_TYPE, "application/merge-patch+json");
        http::document(request.body(patch.to_string())).await?;
        Ok(())
    }

    /// Hands each event of a watch to `on_event`, until the server ends it or `duration` is over.
    pub(crate) async fn watch(
        &self,
        query: &str,
        duration: Duration,
        mut on_event: impl FnMut(Value),
    ) -> Result<(), Error> {
        let request = self.request(
            Method::GET,
            &format!("{query}&watch=1&timeoutSeconds={}", duration.as_secs()),
        );
        let mut response = http::send(request.timeout(duration + http::TIMEOUT)).await?;
        let mut pending = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(http::Error::Transport)? {
            pending.extend_from_slice(&chunk);
            while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                on_event(serde_json::from_slice(&pending[..end]).or(Err(Error::EventNotJson))?);
                pending.drain(..=end);
            }
            if pending.len() > http::MAX_DOCUMENT_SIZE {
                return Err(Error::EventTooLarge);
            }
        }
        Ok(())
    }

    /// It keeps reqwest's `Accept: */*`, because the JWKS answers 406 to `application/json`.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.base_url))
            .bearer_auth(&self.token)
    }
}

async fn read_word(path: &Path) -> Result<String, files::Error> {
    files::word(path, &files::read_in_background(path).await?)
}

/// The `iss` of a token, unverified.
pub(crate) fn issuer_of(token: &str) -> Option<String> {
    Some(unverified_claims(token)?["iss"].as_str()?.to_owned())
}
