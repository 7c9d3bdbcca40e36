//! Follows one Secret through the API, without the minute or so by which a mounted copy lags.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc::Sender},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::task::AbortHandle;

use super::{keys::ApiServer, reload::Contents};
use crate::files;
use webhook_auth_proxy_auth::lock::Lock;

/// A watch that died silently is noticed after this long.
const WATCH_DURATION: Duration = Duration::from_secs(60);
/// Where the Role allows `get` but not `watch`, this makes it a poll.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct FollowedSecret {
    target: (String, PathBuf),
    latest: Arc<Lock<Option<Contents>>>,
    task: AbortHandle,
}

impl FollowedSecret {
    /// Sends to `wake` after every read.
    pub(crate) fn start(name: &str, service_account_dir: &Path, wake: Sender<()>) -> Self {
        let target = (name.to_owned(), service_account_dir.to_owned());
        let latest = Arc::new(Lock::new(None));
        let ((name, directory), slot) = (target.clone(), Arc::clone(&latest));
        let publish = move |contents: Contents| {
            *slot.lock() = Some(contents);
            let _ = wake.send(());
        };
        let task = tokio::spawn(async move {
            loop {
                if let Err(error) = follow(&name, &directory, &publish).await {
                    let fix =
                        "If it exists, the pod's service account needs `get` and `watch` on it";
                    publish(Err(format!("cannot read Secret {name}: {error}. {fix}")));
                }
                tokio::time::sleep(RETRY).await;
            }
        });
        Self {
            target,
            latest,
            task: task.abort_handle(),
        }
    }

    pub(crate) fn is_for(&self, name: &str, service_account_dir: &Path) -> bool {
        self.target.0 == name && self.target.1 == service_account_dir
    }

    /// `tls.crt` and `tls.key`, once the API server has answered.
    pub(crate) fn latest(&self) -> Option<Contents> {
        self.latest.lock().clone()
    }
}

impl Drop for FollowedSecret {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn follow(
    name: &str,
    service_account_dir: &Path,
    publish: &impl Fn(Contents),
) -> Result<(), String> {
    let server = ApiServer::connect(service_account_dir).await?;
    let secrets = format!(
        "/api/v1/namespaces/{}/secrets",
        files::read_word(&service_account_dir.join("namespace"))?
    );
    let secret = serde_json::from_slice(&server.get(&format!("{secrets}/{name}")).await?)
        .or(Err("it is not JSON"))?;
    publish(key_pair(name, &secret));
    // The selector is what lets a Role that names this one Secret allow the watch.
    let query = format!("{secrets}?fieldSelector=metadata.name%3D{name}");
    let watched = server.watch(&query, WATCH_DURATION, |event| {
        if matches!(event["type"].as_str(), Some("ADDED" | "MODIFIED")) {
            publish(key_pair(name, &event["object"]));
        }
    });
    if let Err(error) = watched.await {
        tracing::debug!(
            secret = name,
            error,
            "the watch ended; reading the Secret again"
        );
    }
    Ok(())
}

fn key_pair(name: &str, secret: &Value) -> Contents {
    let entry = |key: &str| {
        let bytes = secret["data"][key]
            .as_str()
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        bytes.ok_or_else(|| format!("Secret {name} has no {key} yet"))
    };
    Ok(vec![entry("tls.crt")?, entry("tls.key")?])
}
