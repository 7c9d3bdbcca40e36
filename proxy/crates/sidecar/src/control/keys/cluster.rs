//! The API server of the pod's own cluster: the only place that the pod's token is sent to.

use std::{env, path::Path, time::Duration};

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use super::http;
use crate::{files, files::causes};
use webhook_auth_proxy_auth::unverified_claims;

pub struct ApiServer {
    client: Client,
    base_url: String,
    token: String,
}

impl ApiServer {
    /// Reads the token and the CA anew, since the kubelet rotates them.
    pub async fn connect(service_account_dir: &Path) -> Result<Self, String> {
        // The address, not the DNS name: cluster DNS may itself be waiting for this webhook.
        let host = env::var("KUBERNETES_SERVICE_HOST").or(Err(
            "KUBERNETES_SERVICE_HOST is not set. Outside a pod, list `issuers` and use certificate files",
        ))?;
        let host = if host.contains(':') {
            format!("[{}]", host.trim_matches(['[', ']']))
        } else {
            host
        };
        let port = env::var("KUBERNETES_SERVICE_PORT").unwrap_or("443".into());
        Ok(Self {
            token: files::read_word(&service_account_dir.join("token"))?,
            client: http::client(
                Some(files::read(&service_account_dir.join("ca.crt"))?),
                false,
            )
            .await?,
            base_url: format!("https://{host}:{port}"),
        })
    }

    /// The `iss` of the pod's own token.
    pub fn pod_issuer(&self) -> Option<String> {
        issuer_of(&self.token)
    }

    pub async fn get(&self, path: &str) -> Result<Vec<u8>, String> {
        http::document(self.request(path)).await
    }

    /// Hands each event of a watch to `on_event`, until the server ends it or `duration` is over.
    pub async fn watch(
        &self,
        query: &str,
        duration: Duration,
        mut on_event: impl FnMut(Value),
    ) -> Result<(), String> {
        let request = self.request(&format!(
            "{query}&watch=1&timeoutSeconds={}",
            duration.as_secs()
        ));
        let mut response = http::send(request.timeout(duration + http::TIMEOUT)).await?;
        let mut pending = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| causes(&error))? {
            pending.extend_from_slice(&chunk);
            while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
                on_event(
                    serde_json::from_slice(&pending[..end]).or(Err("a watch event is not JSON"))?,
                );
                pending.drain(..=end);
            }
            if pending.len() > http::MAX_DOCUMENT_SIZE {
                return Err("a watch event is too large".into());
            }
        }
        Ok(())
    }

    /// It keeps reqwest's `Accept: */*`, because the JWKS answers 406 to `application/json`.
    fn request(&self, path: &str) -> RequestBuilder {
        self.client
            .get(format!("{}{path}", self.base_url))
            .bearer_auth(&self.token)
    }
}

fn issuer_of(token: &str) -> Option<String> {
    Some(unverified_claims(token)?["iss"].as_str()?.to_owned())
}

/// The token's `iss`, if it is on one of EKS's OIDC hosts.
pub fn eks_issuer(pod_token: &str) -> Option<String> {
    issuer_of(pod_token).filter(|issuer| is_eks(issuer))
}

fn is_eks(issuer: &str) -> bool {
    const HOSTS: [(&str, &str); 4] = [
        ("oidc.eks.", ".amazonaws.com"),
        ("oidc.eks.", ".amazonaws.com.cn"),
        ("oidc-eks.", ".api.aws"),
        ("oidc-eks.", ".api.amazonwebservices.com.cn"),
    ];
    let Some((host, _)) = issuer
        .strip_prefix("https://")
        .and_then(|rest| rest.split_once("/id/"))
    else {
        return false;
    };
    // A loose match would take in S3 buckets, which anyone can name `oidc.eks`.
    let is_region = |label: &str| {
        let words: Vec<_> = label.split('-').collect();
        matches!(words.split_last(), Some((number, words)) if words.len() >= 2
            && number.parse::<u8>().is_ok()
            && words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())))
    };
    HOSTS
        .iter()
        .filter_map(|(start, end)| host.strip_prefix(start)?.strip_suffix(end))
        .any(is_region)
}

#[cfg(test)]
mod tests {
    use super::is_eks;

    #[test]
    fn only_eks_oidc_hosts_count_as_eks() {
        for host in [
            "oidc.eks.us-east-1.amazonaws.com",
            "oidc.eks.cn-north-1.amazonaws.com.cn",
            "oidc-eks.us-gov-west-1.api.aws",
        ] {
            assert!(is_eks(&format!("https://{host}/id/ABC")), "{host}");
            assert!(!is_eks(&format!("http://{host}/id/ABC")), "{host}");
        }
        for host in [
            "oidc.eks.s3.amazonaws.com",
            "oidc.eks.s3-us-west-2.amazonaws.com",
            "oidc.eks.us-east-1.amazonaws.com.example",
            "oidc.eks.us-east-1.amazonaws.com@example",
            "example/oidc.eks.us-east-1.amazonaws.com",
        ] {
            assert!(!is_eks(&format!("https://{host}/id/ABC")), "{host}");
        }
    }
}
